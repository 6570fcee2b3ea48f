"""Models of DRAM as the units see it, and of what a transfer moves."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from types import SimpleNamespace
from typing import Any

import cocotb
from cocotb.queue import Queue

from cnp.microcode.commands import OFFSET_BITS, Element, Region
from cnp.microcode.datapath import BURST_BEATS
from cnp.microcode.machine import Machine
from cnp.microcode.registers import REGION_ALIGNMENT
from cnp.sim.benches.ports import Port, chance, receive, send, tick

REGION_BYTES = 3 * 4096
# Out of order and apart, and none on a 4 KB boundary.
BASES = {Region.PROGRAM: 0x8F00, Region.INPUT: 0x0500, Region.WORK: 0xD100, Region.OUTPUT: 0x4A00}
ELEMENT_BYTES = {Element.BYTE: 1, Element.WORD: 2, Element.TABLE: 4}

Transfer = dict[str, int]


def beat_offsets(machine: Machine, burst: Any) -> range:
    """Checks that the burst stays in one aligned block."""
    first = burst.address % (1 << OFFSET_BITS) // machine.beat_bytes
    assert first % BURST_BEATS + burst.extra_beats < BURST_BEATS
    return range(
        first * machine.beat_bytes, (first + burst.extra_beats + 1) * machine.beat_bytes, machine.beat_bytes
    )


def place_regions(port: Port) -> None:
    port.set(
        [
            {"base": BASES[region] // REGION_ALIGNMENT, "size": REGION_BYTES // REGION_ALIGNMENT}
            for region in Region
        ]
    )


def random_burst(machine: Machine, regions: Sequence[Region]) -> dict[str, int]:
    offset = random.choice([0, REGION_BYTES - 1, *random.sample(range(REGION_BYTES), 4)])
    room = BURST_BEATS - offset // machine.beat_bytes % BURST_BEATS
    return {
        "address": random.choice(regions) << OFFSET_BITS | offset,
        "extra_beats": random.choice([room - 1, random.randrange(room)]),
    }


def bus_offsets(machine: Machine, burst: dict[str, int]) -> range:
    """Where on the bus a burst's beats go."""
    base, offsets = (
        BASES[Region(burst["address"] >> OFFSET_BITS)],
        beat_offsets(machine, SimpleNamespace(**burst)),
    )
    return range(base + offsets.start, base + offsets.stop, offsets.step)


def beats_of(contents: bytes, offsets: range) -> list[dict[str, int]]:
    return [
        {
            "data": int.from_bytes(contents[offset : offset + offsets.step], "little"),
            "last": offset == offsets[-1],
        }
        for offset in offsets
    ]


def serve_reads(machine: Machine, dram: Any, contents: bytes, idle: float = 0.3) -> list[range]:
    """Answers a unit's bursts in order. The list that it gives gains each of them."""
    asked: list[range] = []
    waiting: Queue[range] = Queue(maxsize=8)

    async def take() -> None:
        while True:
            [burst] = await receive(dram.burst, 1, idle)
            asked.append(beat_offsets(machine, burst))
            await waiting.put(asked[-1])

    async def answer() -> None:
        while True:
            offsets = await waiting.get()
            await tick()
            await send(dram.beat, beats_of(contents, offsets), idle)

    cocotb.start_soon(take())
    cocotb.start_soon(answer())
    return asked


def write_beat(contents: bytearray, offset: int, data: int, strobes: int) -> None:
    for byte in range(strobes.bit_length()):
        if strobes >> byte & 1:
            contents[offset + byte] = data >> 8 * byte & 0xFF


def random_transfer(element: Element, region: Region = Region.WORK) -> Transfer:
    """Often starts or ends near a 4 KB boundary. Its rows never overlap, in DRAM or on chip."""
    size = ELEMENT_BYTES[element]
    count = random.choice([1, 2, 3, random.randint(4, 40), random.randint(60, 140)])
    rows, slices = random.choice([1, 1, 2, 3]), random.choice([1, 1, 2])
    near = 4096 - random.choice([0, count * size]) + size * random.randint(-4, 4)
    start = near if chance(0.7) else size * random.randrange(4096 // size)
    dram_step, step = size * (count + random.randint(0, 9)), count + random.randint(0, 9)
    return {
        "dram": region << OFFSET_BITS | start,
        "scratchpad": random.randrange(1000),
        "length": count * size,
        "element": element,
        "runs": rows,
        "dram_run_step": dram_step,
        "run_step": step,
        "sheets": slices,
        "dram_sheet_step": rows * dram_step + size * random.randint(0, 9),
        "sheet_step": rows * step + random.randint(0, 9),
    }


def elements_of(transfer: Transfer) -> Iterator[tuple[slice, int]]:
    """The bytes of each element in its region, and its address on chip."""
    transfer = defaultdict(int, transfer)
    size = ELEMENT_BYTES[Element(transfer["element"])]
    for slice_, row in product(range(transfer["sheets"]), range(transfer["runs"])):
        offset = transfer["dram"] % (1 << OFFSET_BITS)
        offset += slice_ * transfer["dram_sheet_step"] + row * transfer["dram_run_step"]
        address = transfer["scratchpad"] + slice_ * transfer["sheet_step"] + row * transfer["run_step"]
        for index in range(transfer["length"] // size):
            yield slice(offset + index * size, offset + (index + 1) * size), address + index
