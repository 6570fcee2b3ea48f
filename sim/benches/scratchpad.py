import random
from collections import deque
from typing import Any

import cocotb

from cnp.hdl.scratchpad import STORE_PATIENCE, Scratchpad
from cnp.microcode.datapath import READ_LATENCY, WRITE_LATENCY
from cnp.microcode.machine import Machine
from cnp.sim.benches.ports import any_value, attach, chance, collect, send, test, tick, until


async def play_scratchpad(block: Any, ports: list[Any], words: list[int], stall: float) -> None:
    """Stands in for the read side in other benches. Of two ports, the first is never refused."""
    answers: deque[Any] = deque([0] * (READ_LATENCY - 1))
    *urgent, patient = ports
    for port in urgent:
        port.ready.set(1)
    while True:
        await block.clk.falling_edge  # the requests of this clock have settled
        patient.ready.set(not chance(stall) and not any(port.valid for port in urgent))
        await tick()
        starts = [port.payload.get() for port in ports if port.valid and port.ready]
        answers.append(
            [words[(start + n) % len(words)] for start in starts for n in range(block.machine.banks)]
        )
        block.words.set(answers.popleft())


class Model:
    """Makes writes for the block, and keeps what it should then hold."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.words: dict[int, int] = {}

    def write(self, address: int, lanes: int, step: int, mask: int) -> dict[str, Any]:
        words = [any_value(16) for _ in range(lanes)]
        for lane, word in enumerate(words):
            if mask >> lane & 1:
                self.words[(address + lane * step) % self.machine.scratchpad_words] = word
        return {"address": address, "words": words, "mask": mask}

    def load(self, address: int) -> dict[str, Any]:
        lanes = self.machine.beat_words
        return self.write(address, lanes, 1, random.getrandbits(lanes) | 1)

    def result(self, address: int) -> dict[str, Any]:
        lanes, skip = self.machine.lanes, random.randrange(3)
        return self.write(address, lanes, 1 + self.machine.banks * skip, random.getrandbits(lanes) | 1) | {
            "skip": skip
        }

    def check(self, address: int, line: Any) -> None:
        for lane, word in enumerate(line):
            assert self.words.get((address + lane) % self.machine.scratchpad_words, word) == word, (
                address,
                lane,
            )


async def read_all(block: Any, model: Model, addresses: list[int]) -> None:
    """Shares the reads among the three ports, and checks who is served first."""
    ports = {"operand": block.operand, "window": block.window, "store": block.store}
    cocotb.start_soon(send(block.operand, addresses[0::8], idle=0.85))
    cocotb.start_soon(send(block.window, [at for n, at in enumerate(addresses) if n % 8 > 1], idle=0.1))
    cocotb.start_soon(send(block.store, addresses[1::8], idle=0.8))
    flying: deque[int | None] = deque([None] * READ_LATENCY)
    answered = overtaken = 0
    while answered < len(addresses):
        await tick()
        served = [name for name, port in ports.items() if port.valid and port.ready]
        assert len(served) <= 1 and (served == ["operand"] or not block.operand.valid)
        overtaken = overtaken + (served == ["window"]) if block.store.valid and served != ["store"] else 0
        assert overtaken <= STORE_PATIENCE + 1
        flying.append(ports[served[0]].payload.get() if served else None)
        if (address := flying.popleft()) is not None:
            model.check(address, block.words.get())
            answered += 1


@test
async def loses_nothing_when_loads_and_results_collide(_: object) -> None:
    block = await attach(Scratchpad)
    model, size = Model(block.machine), block.machine.scratchpad_words
    loaded = collect(block.loaded)
    # The loads lie around the end of the memory, and the results clear of them.
    loads = [model.load(random.randint(-200, 200) % size) | {"notify": chance(0.2)} for _ in range(400)]
    loading = cocotb.start_soon(send(block.load, loads, idle=0.1))
    while not loading.done():
        block.result.set(model.result(random.randint(300, 700)) if chance(0.7) else 0)
        await tick()
    block.result.set(0)
    await tick(10)
    assert len(loaded) == sum(load["notify"] for load in loads)
    await read_all(block, model, random.sample(sorted(model.words), 500))


@test
async def a_read_sees_a_write_as_soon_as_promised(_: object) -> None:
    block = await attach(Scratchpad)
    model = Model(block.machine)
    for address in random.sample(range(block.machine.scratchpad_words), 40):
        if chance(0.5):
            block.result.set(model.result(address))
            await tick()
            block.result.set(0)
            await tick(WRITE_LATENCY - 1)
        else:
            await send(block.load, [model.load(address) | {"notify": 1}])
            await until(block.loaded)
        await send(block.operand, [address], idle=0)
        await tick(READ_LATENCY)
        model.check(address, block.words.get())
