"""Predicts the cycles of a run: the units, their queues and the bus, as a discrete-event model."""

from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np
import simpy

from cnp.compiler.codegen.commands import Command
from cnp.compiler.mapping import costs
from cnp.compiler.mapping.pieces import ceil_div, chunks
from cnp.microcode.commands import FARTHEST_WAIT, LAYER, UNITS, Element, Opcode, wait_field
from cnp.microcode.datapath import QUEUE_DEPTH, WEIGHT_BUFFER_DEPTH, WEIGHT_FIFO_BEATS, WIDE_READ
from cnp.microcode.header import COMMANDS
from cnp.microcode.machine import Machine

Process = Generator[simpy.Event, Any, None]

START = 70  # clocks until the first instruction rows, and from the last command to DONE
WORD = 15  # clocks for the sequencer to write a word of a command, with its cache misses
CODE = 2.5  # clocks of the bus that the instructions for such a word take
TURN = 96  # beats for which one user has the bus


class _Model:
    def __init__(self, commands: list[Command], machine: Machine, beat_interval: int) -> None:
        self.machine, self.beat_interval = machine, beat_interval
        self.env = env = simpy.Environment()
        self.bus_free = 0.0
        self.stolen = 0.0  # reads of the scratchpad by the STORE unit, so far
        self.writing = 0.0  # the share of clocks in which results are being written
        self.queues = {unit: simpy.Store(env, QUEUE_DEPTH) for unit in UNITS}
        self.streams, self.fetched, self.loaded = simpy.Store(env), simpy.Store(env), simpy.Store(env)
        self.fifo_room = simpy.Container(env, init=WEIGHT_FIFO_BEATS)
        self.in_fifo = simpy.Container(env)
        self.buffer_room = simpy.Container(env, init=WEIGHT_BUFFER_DEPTH)
        self.finished = env.process(self._sequencer(commands))
        for unit in UNITS:
            env.process(self._unit(unit))
        env.process(self._fetcher())
        env.process(self._loader())

    def _later(self, delay: float, action: Any) -> None:
        self.env.timeout(delay).callbacks.append(lambda _: action())

    def _bus(self, held: float) -> simpy.Event:
        self.bus_free = max(self.bus_free, self.env.now) + held * self.beat_interval
        return self.env.timeout(self.bus_free - self.env.now)

    def _sequencer(self, commands: list[Command]) -> Process:
        done: dict[Opcode, list[simpy.Event]] = {unit: [] for unit in UNITS}
        yield self.env.timeout(START)
        for command in commands:
            words = COMMANDS[command.opcode].words + 1 + LAYER.words * bool(command.settings)
            self._bus(CODE * words)
            yield self.env.timeout(WORD * words)
            distances = {unit: command.waits[wait_field(unit)] or FARTHEST_WAIT for unit in UNITS}
            waits = [done[unit][-n] for unit, n in distances.items() if n <= len(done[unit])]
            done[command.opcode].append(self.env.event())
            yield self.queues[command.opcode].put((command, waits, done[command.opcode][-1]))
            if command.encoded:
                self.streams.put(command.encoded)
        yield self.env.all_of([events[-1] for events in done.values() if events])

    def _unit(self, unit: Opcode) -> Process:
        while True:
            command, waits, done = yield self.queues[unit].get()
            for wait in waits:
                if not wait.processed:
                    yield wait
            yield from self._convolve(command) if command.passes else self._transfer(command)
            self._later(costs.DRAIN if command.passes else costs.TRANSFER_LATENCY, done.succeed)

    def _transfer(self, command: Command) -> Process:
        fields, machine = command.fields, self.machine
        steps = ("dram", "length", "dram_run_step", "dram_sheet_step")
        aligned = all(fields.get(name, 0) % machine.beat_bytes == 0 for name in steps)
        rows = fields["runs"] * fields["sheets"]
        held = costs.bus_clocks(rows, fields["length"], machine, aligned)
        if command.opcode == Opcode.LOAD:  # narrow elements leave the bus a part of a beat at a time
            parts = {Element.WORD: 1, Element.BYTE: 2, Element.TABLE: machine.bus_bits // 32}
            held *= parts[Element(fields["element"])]
        turns = ceil_div(int(held) + 1, TURN)
        # How often a beat finds one of its banks taken by a result.
        clashes = min((machine.lanes + machine.beat_words - 1) / machine.banks, 1)
        for _ in range(turns):
            yield self._bus(held / turns)
            if command.opcode == Opcode.STORE:
                self.stolen += rows * ceil_div(fields["length"] // 2 + 1, WIDE_READ) / turns
            elif self.writing:
                yield self.env.timeout(held / turns * self.writing * clashes)

    def _fetcher(self) -> Process:
        while True:
            stream = yield self.streams.get()
            self.fetched.put(stream)
            for turn in chunks(int(stream.beats.sum()), TURN):
                yield self.fifo_room.get(len(turn))
                yield self._bus(len(turn))
                self._later(costs.WEIGHT_LATENCY, partial(self.in_fifo.put, len(turn)))

    def _loader(self) -> Process:
        while True:
            stream = yield self.fetched.get()
            for beats, entries in zip(stream.beats.tolist(), stream.filled.tolist(), strict=True):
                turns = ceil_div(beats, TURN)
                for turn in range(turns):
                    part, share = (n * (turn + 1) // turns - n * turn // turns for n in (beats, entries))
                    if share:
                        yield self.buffer_room.get(share)
                    yield self.env.timeout(part + 2 * (turn == 0)) & self.in_fifo.get(part)
                    self.fifo_room.put(part)
                self.loaded.put(None)

    def _convolve(self, command: Command) -> Process:
        assert command.passes and command.encoded
        passes = np.stack([*command.passes, command.encoded.released], axis=1)
        for busy, reads, writes, released in passes.tolist():
            yield self.loaded.get()
            stolen, self.writing = self.stolen, writes / busy
            yield self.env.timeout(busy)
            if (crowded := reads + self.stolen - stolen - busy) > 0:
                yield self.env.timeout(crowded)
            self.writing = 0.0
            if released:
                self._later(costs.RELEASE, partial(self.buffer_room.put, released))
        yield self.env.timeout(costs.BETWEEN_COMMANDS)


def predict_cycles(commands: list[Command], machine: Machine, beat_interval: int = 1) -> int:
    model = _Model(commands, machine, beat_interval)
    model.env.run(model.finished)
    return round(model.env.now)
