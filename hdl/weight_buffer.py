"""A circular buffer of weights and constants: small LUT RAMs, each beside the stage that reads it."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cnp.hdl.convolver import WEIGHTS
from cnp.hdl.parts import LUT_RAM, Block, Delays, layout, register
from cnp.hdl.weights import weight_write
from cnp.microcode.arithmetic import WEIGHT_BITS
from cnp.microcode.commands import CHANNEL
from cnp.microcode.datapath import SIDE, TAPS, WEIGHT_BUFFER_DEPTH
from cnp.microcode.machine import Machine
from cnp.microcode.record import WORD_BITS

SLOT = range(WEIGHT_BUFFER_DEPTH)

# The constants, by the pipeline stage that reads them.
STAGES = {
    "sum": ("bias", "gain"),
    "shift": ("shift",),
    "function": ("slope",),
    "clip": ("low", "high", "count_low", "count_high"),
}


def constants(machine: Machine) -> data.ArrayLayout:
    return data.ArrayLayout(layout(CHANNEL), machine.lanes)


class WeightBuffer(Block):
    """A write and a read a clock. The weights come with the skew of the convolvers' cascades."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            machine,
            write=In(weight_write(machine)),  # a beat of an entry
            slot=In(SLOT),  # stage 0: the entry whose weights are read
            weights=Out(WEIGHTS).array(machine.convolvers),  # tap t in stage 1 + t // 7
            stage_slots=In(data.StructLayout(dict.fromkeys(STAGES, SLOT))),  # an entry for each of STAGES
            constants=Out(constants(machine)),  # each stage's fields, a clock after its slot
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        machine, bus_bits = self.machine, self.machine.bus_bits
        s1_write = register(m, self.write, "s1_write")
        enables: dict[int, Signal] = {}

        def column(start: int, stop: int, slot: Value) -> Value:
            """Stores these bits of every entry, and reads them at `slot`."""
            parts = []
            for beat in range(start // bus_bits, -(-stop // bus_bits)):
                if beat not in enables:
                    chosen = self.write.enable & (self.write.beat == beat)
                    enables[beat] = register(m, chosen, f"s1_enable_{beat}")
                low, high = max(start - beat * bus_bits, 0), min(stop - beat * bus_bits, bus_bits)
                memory = Memory(shape=high - low, depth=WEIGHT_BUFFER_DEPTH, init=[], attrs=LUT_RAM)
                m.submodules[f"beat_{beat}_bit_{low}"] = memory
                writer, reader = memory.write_port(), memory.read_port()
                m.d.comb += [
                    writer.addr.eq(s1_write.slot),
                    writer.data.eq(s1_write.data[low:high]),
                    writer.en.eq(enables[beat]),
                    reader.addr.eq(slot),
                ]
                parts.append(reader.data)
            return Cat(parts)

        slots = Delays(m, self.slot, "slot")
        skew_bits = SIDE * machine.convolvers * WEIGHT_BITS
        entry = Cat(column(skew * skew_bits, (skew + 1) * skew_bits, slots[skew]) for skew in range(SIDE))
        for n, weights in enumerate(self.weights):
            taps = (entry.word_select(tap * machine.convolvers + n, WEIGHT_BITS) for tap in range(TAPS))
            m.d.comb += weights.eq(Cat(taps))

        for lane, channel in enumerate(self.constants):
            base = machine.weight_beats(TAPS) * bus_bits + lane * CHANNEL.words * WORD_BITS
            for stage, names in STAGES.items():
                start, stop = CHANNEL.offsets[names[0]], CHANNEL.offsets[names[-1]] + CHANNEL[names[-1]].bits
                stored = column(base + start, base + stop, self.stage_slots[stage])
                m.d.comb += channel.as_value()[start:stop].eq(stored)
        return m
