"""Random commands, which no scheduler would write, against the blocks' models joined together."""

import random
from collections import defaultdict
from operator import mul

import cocotb

from cnp.hdl.engine import Engine
from cnp.microcode.arithmetic import Function, Reduction, average_shift
from cnp.microcode.commands import CHANNEL, PASS
from cnp.microcode.datapath import TABLES, TAPS, WEIGHT_BUFFER_DEPTH, WIDE_READ
from cnp.microcode.machine import Machine
from cnp.sim.benches.address_generator import Fields, random_command, steps_of
from cnp.sim.benches.arithmetic import Segment, merged
from cnp.sim.benches.function import fill_tables
from cnp.sim.benches.ports import any_value, attach, chance, collect, send, test, tick
from cnp.sim.benches.postprocess import DIVIDING, Channel, finish, random_channel
from cnp.sim.benches.scratchpad import play_scratchpad
from cnp.sim.benches.window import filled_taps, shift_in

KernelSet = list[tuple[list[int], Channel]]  # for each lane, its weights and constants


def random_settings(layer: Fields) -> Fields:
    function, by_max = random.choice(list(Function)), chance(0.5)
    return {
        "wide": layer["reduction"] == Reduction.MAX or chance(0.5),
        "function": function,
        "table": random.randrange(TABLES),
        "use_operand": function in (Function.PRODUCT, Function.QUOTIENT) or chance(0.5),
        "subsample_max": by_max,
        "subsample_shift": 0
        if by_max
        else average_shift(layer["subsample_rows"] * layer["subsample_columns"]),
        "target_group_step": random.randrange(50),
    }


class Model:
    """Makes commands and their streams, and works out what they write."""

    def __init__(self, machine: Machine, tables: list[list[Segment]]) -> None:
        self.machine, self.tables = machine, tables
        self.words = [any_value(16) for _ in range(machine.scratchpad_words)]
        self.commands: list[dict[str, Fields]] = []
        self.stream = b""
        self.writes: list[tuple[int, tuple[int, ...]]] = []
        self.saturated = 0
        self._window = [0] * TAPS
        self._totals: dict[tuple[int, int], int] = {}
        self._blocks: dict[tuple[int, int], list[int]] = defaultdict(list)

    def add_commands(self) -> None:
        """One, and perhaps a second that finds its weights still in the weight buffer."""
        layer, tile, passes = random_command()
        layer |= random_settings(layer)
        tile |= {"width": random.randint(50, 200), "height": random.randint(50, 200)}
        divides = layer["function"] in DIVIDING
        kernel_sets = 1 if divides else random.choice([1, 2, 3, 7])
        lanes = 1 if divides else random.randint(1, self.machine.lanes)
        for header in passes:
            filled = filled_taps(
                layer["wide"], header["reads"] if layer["reduction"] == Reduction.CONVOLVE else 1
            )
            header |= {
                "groups": kernel_sets,
                "lanes": lanes,
                "taps": random.choice([filled, random.randint(1, filled)]),
            }
            header |= {"first": header is passes[0], "last": header is passes[-1]}
        entries = [[self._random_kernel_set(layer, header) for _ in range(kernel_sets)] for header in passes]

        tiles = [tile, tile | {"source": random.randrange(500)}][: random.randint(1, 2)]
        for tile in tiles:
            self.commands.append({"layer": layer, "tile": tile})
            for header, entry in zip(passes, entries, strict=True):
                rewinds = header["last"] and tile is not tiles[-1]
                header |= {"fresh": tile is tiles[0], "release": tile is tiles[-1]}
                header |= {"advance": kernel_sets * (1 - len(passes) * rewinds) % WEIGHT_BUFFER_DEPTH}
                self._add_to_stream(header, entry)
                self._run_pass(layer, tile, header, [*entry[:-1], entry[-1][:lanes]])

    def _random_kernel_set(self, layer: Fields, header: Fields) -> KernelSet:
        def random_lane() -> tuple[list[int], Channel]:
            gain = any_value(18) if layer["use_operand"] else 0
            constants = {"bias": any_value(34), "gain": gain, "shift": random.randint(14, 24)}
            return [any_value(16) for _ in range(header["taps"])], random_channel() | constants

        return [random_lane() for _ in range(self.machine.lanes)]

    def _add_to_stream(self, header: Fields, kernel_sets: list[KernelSet]) -> None:
        self.stream += PASS.encode(header).to_bytes(4 * PASS.words, "little")
        for kernel_set in kernel_sets if header["fresh"] else ():
            by_tap = (weights[tap] for tap in range(header["taps"]) for weights, _ in kernel_set)
            self.stream += b"".join(weight.to_bytes(2, "little", signed=True) for weight in by_tap)
            self.stream += random.randbytes(-len(self.stream) % self.machine.beat_bytes)
            for _, channel in kernel_set if header["last"] else ():
                self.stream += CHANNEL.encode(channel).to_bytes(4 * CHANNEL.words, "little")

    def _run_pass(self, layer: Fields, tile: Fields, header: Fields, kernel_sets: list[KernelSet]) -> None:
        read, opens = tile | {"wide": layer["wide"], "by_max": layer["reduction"] == Reduction.MAX}, True
        for (address, x, y), uop in steps_of(layer, tile, header):
            words = self.words[address : address + WIDE_READ]
            self._window = shift_in(self._window, read | {"x": x, "y": y, "opens": opens}, words)
            opens = uop is not None
            for index, kernel_set in enumerate(kernel_sets):
                if uop is not None:
                    self._issue(layer, uop, index, kernel_set)

    def _issue(self, layer: Fields, uop: Fields, index: int, kernel_set: KernelSet) -> None:
        activations = []
        for lane, (weights, channel) in enumerate(kernel_set):
            place = uop["accumulator"] + index, lane
            total = sum(map(mul, self._window, weights), 0 if uop["first"] else self._totals[place])
            self._totals[place] = total
            if uop["last"]:
                operand = self.words[uop["operand"] + index * self.machine.lanes + lane]
                total += channel["bias"] + channel["gain"] * operand
                function, table = Function(layer["function"]), self.tables[layer["table"]]
                activation, saturated = finish(function, total, operand, channel, table)
                self.saturated += saturated and not uop["halo"]
                block = self._blocks[uop["merge.index"] + index, lane]
                block[:] = [activation] if uop["merge.first"] else [*block, activation]
                activations.append(merged(block, bool(layer["subsample_max"]), layer["subsample_shift"]))
        if uop["last"] and uop["merge.last"]:
            self.writes.append((uop["target"] + index * layer["target_group_step"], tuple(activations)))


@test
@cocotb.parametrize(stall=[0, 0.3])
async def runs_any_stream_of_passes(_: object, stall: float) -> None:
    block = await attach(Engine)
    machine = block.machine
    model = Model(machine, await fill_tables(block.table))
    for _command in range(15):
        model.add_commands()
    beats = range(0, len(model.stream), machine.beat_bytes)
    stream = [int.from_bytes(model.stream[at : at + beats.step], "little") for at in beats]
    writes = collect(block.write, when=lambda write: write.mask)
    saturations, completions = collect(block.saturated), collect(block.done)
    cocotb.start_soon(play_scratchpad(block, [block.operand_read, block.window_read], model.words, stall))
    cocotb.start_soon(send(block.stream, stream, stall))
    await send(block.command, model.commands, stall)
    await tick(100)
    assert [(write.address, tuple(write.words)[: write.mask.bit_count()]) for write in writes] == model.writes
    assert (sum(saturations), len(completions)) == (model.saturated, len(model.commands))
