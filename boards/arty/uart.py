"""A serial port of 8 data bits, no parity and one stop bit."""

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from cnp.hdl.parts import taken

PHASE_BITS = 16
MIN_CLOCKS_PER_BIT = 8
CHARACTER_BITS = 10
BYTES = stream.Signature(8)
UNSTOPPABLE_BYTES = stream.Signature(8, always_ready=True)


def _bit_clock(m: Module, clocks_per_bit: float, running: Value, first_phase: float) -> Value:
    """Pulses once a bit. It adds up fractions, so the clock need not be a multiple of the baud rate."""
    phase = Signal(PHASE_BITS + 1)
    step = round((1 << PHASE_BITS) / clocks_per_bit)
    m.d.sync += phase.eq(phase[:PHASE_BITS] + step)
    with m.If(~running):
        m.d.sync += phase.eq(int(first_phase * (1 << PHASE_BITS)) + step)
    return phase[PHASE_BITS]


class Receiver(wiring.Component):
    """Samples each bit in its middle. A byte without its stop bit is dropped."""

    line: In(1, init=1)
    o: Out(UNSTOPPABLE_BYTES)

    def __init__(self, clocks_per_bit: float) -> None:
        self.clocks_per_bit = clocks_per_bit
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        level = Signal()
        running = Signal()
        bit = Signal(range(CHARACTER_BITS))
        m.submodules.synchroniser = FFSynchronizer(self.line, level, init=1)
        middle = _bit_clock(m, self.clocks_per_bit, running, 0.5)
        m.d.sync += self.o.valid.eq(0)
        with m.If(~running):
            m.d.sync += [running.eq(~level), bit.eq(0)]
        with m.Elif(middle):
            with m.If((bit == 0) & level):  # a glitch, not a start bit
                m.d.sync += running.eq(0)
            with m.Elif(bit == CHARACTER_BITS - 1):
                m.d.sync += [running.eq(0), self.o.valid.eq(level)]
            with m.Else():
                m.d.sync += [bit.eq(bit + 1), self.o.payload.eq(Cat(self.o.payload[1:], level))]
        return m


class Transmitter(wiring.Component):
    i: In(BYTES)
    line: Out(1, init=1)

    def __init__(self, clocks_per_bit: float) -> None:
        self.clocks_per_bit = clocks_per_bit
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        running, bits = Signal(name="running"), Signal(CHARACTER_BITS - 1, name="bits")
        end_of_bit = _bit_clock(m, self.clocks_per_bit, running, 0)
        m.d.comb += self.i.ready.eq(~running)
        with m.If(taken(self.i)):
            m.d.sync += [running.eq(1), self.line.eq(0), bits.eq(Cat(self.i.payload, Const(1)))]
        with m.Elif(end_of_bit & bits.any()):
            m.d.sync += Cat(self.line, bits).eq(bits)
        with m.Elif(end_of_bit):
            m.d.sync += running.eq(0)
        return m
