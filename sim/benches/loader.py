import random

import cocotb

from cnp.hdl.weights import WeightLoader
from cnp.microcode.commands import PASS
from cnp.microcode.datapath import TAPS, WEIGHT_BUFFER_DEPTH
from cnp.microcode.machine import Machine
from cnp.sim.benches.ports import attach, chance, collect, receive, send, test, tick

Entry = dict[int, int]  # the data, by beat


def random_pass(machine: Machine, fresh: bool) -> tuple[dict[str, int], list[Entry]]:
    kernel_sets, taps, last = (
        random.choice([1, 2, 5, 20, WEIGHT_BUFFER_DEPTH]),
        random.randint(1, TAPS),
        chance(0.5),
    )
    constants = machine.constant_beats if last else 0
    beats = [*range(machine.weight_beats(taps)), *(machine.weight_beats(TAPS) + n for n in range(constants))]
    entries = [
        {beat: random.getrandbits(machine.bus_bits) for beat in beats} for _ in range(kernel_sets * fresh)
    ]
    header = {
        "source": random.randrange(1000),
        "groups": kernel_sets,
        "taps": taps,
        "last": last,
        "fresh": fresh,
    }
    return header, entries


@test
async def fills_only_free_entries_before_offering_their_pass(_: object) -> None:
    block = await attach(WeightLoader)
    machine = block.machine
    passes = [random_pass(machine, fresh=chance(0.7)) for _ in range(25)]
    stream = []
    for header, entries in passes:
        stream += [PASS.encode(header) >> bit for bit in range(0, 32 * PASS.words, machine.bus_bits)]
        stream += [data for entry in entries for data in entry.values()]
    cocotb.start_soon(send(block.i, stream, idle=0.1))
    writes = collect(block.write, when=lambda write: write.enable)

    oldest = 0
    for header, entries in passes:
        [offered] = await receive(block.passes, 1)
        assert offered.as_bits() == PASS.encode(header)
        for pause in (1, random.choice([1, 200])):  # the entries are there at once, and stay until released
            await tick(pause)
            weight_buffer = {(write.slot, write.beat): write.data for write in writes}
            for slot, entry in enumerate(entries, oldest):
                assert {beat: weight_buffer[slot % WEIGHT_BUFFER_DEPTH, beat] for beat in entry} == entry
        if entries:
            block.release.set(1)
            await tick(len(entries))
            block.release.set(0)
            oldest += len(entries)
