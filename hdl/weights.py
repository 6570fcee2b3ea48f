"""Brings each CONVOLVE's stream from DRAM, and sorts it into pass headers and weight buffer entries."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cnp.hdl import bus
from cnp.hdl.dispatch import WEIGHT_STREAM
from cnp.hdl.parts import Block, Loop, Queue, layout, struct, taken
from cnp.microcode.commands import OFFSET_BITS, PASS
from cnp.microcode.datapath import BURST_BEATS, PASS_QUEUE_DEPTH, TAPS, WEIGHT_BUFFER_DEPTH, WEIGHT_FIFO_BEATS
from cnp.microcode.machine import Machine


def weight_write(machine: Machine) -> data.StructLayout:
    """One beat of an entry. The channels' constants start after the beats of all 49 taps."""
    beats = machine.weight_beats(TAPS) + machine.constant_beats
    return struct(enable=1, slot=range(WEIGHT_BUFFER_DEPTH), beat=range(beats), data=machine.bus_bits)


class WeightFetcher(Block):
    """Reads streams ahead into a FIFO. It asks only for what fits, so it never blocks the bus.

    A stream starts at a multiple of the longest burst.
    """

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            machine,
            command=In(stream.Signature(WEIGHT_STREAM)),  # where a stream lies
            dram=Out(bus.dram_reader(machine.bus_bits)),  # to the read port
            o=Out(stream.Signature(machine.bus_bits)),  # the streams, beat by beat
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        dram = self.dram
        m.submodules.prefetched = fifo = Queue(self.machine.bus_bits, WEIGHT_FIFO_BEATS)
        m.d.comb += [
            dram.beat.ready.eq(1),
            fifo.i.valid.eq(dram.beat.valid),
            fifo.i.payload.eq(dram.beat.payload.data),
            fifo.o.ready.eq(self.o.ready | ~self.o.valid),
        ]
        with m.If(fifo.o.ready):  # a block RAM's output is late in the clock
            m.d.sync += [self.o.valid.eq(fifo.o.valid), self.o.payload.eq(fifo.o.payload)]

        offset = Signal(OFFSET_BITS, reset_less=True)
        extra_beats = Signal.like(self.command.payload.beats, reset_less=True)
        promised = Signal(range(WEIGHT_FIFO_BEATS + 1))
        asked, drawn = Signal(range(BURST_BEATS + 1), name="asked"), Signal(name="drawn")
        last = Signal(reset_less=True)
        m.d.sync += [asked.eq(0), drawn.eq(taken(fifo.o)), promised.eq(promised + asked - drawn)]
        m.d.comb += dram.burst.payload.address.eq(offset)
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.command.ready.eq(1)
                m.d.sync += [
                    offset.eq(self.command.payload.weights),
                    extra_beats.eq(self.command.payload.beats - 1),
                ]
                with m.If(self.command.valid):
                    m.next = "measure"
            with m.State("measure"):
                ends = extra_beats < BURST_BEATS
                m.d.sync += [last.eq(ends), dram.burst.payload.extra_beats.eq(Mux(ends, extra_beats, -1))]
                # Room for two bursts, because the last one is not yet counted.
                with m.If(promised <= WEIGHT_FIFO_BEATS - 2 * BURST_BEATS):
                    m.next = "ask"
            with m.State("ask"):
                m.d.comb += dram.burst.valid.eq(1)
                with m.If(dram.burst.ready):
                    m.d.sync += [
                        asked.eq(dram.burst.payload.extra_beats + 1),
                        offset.eq(offset + self.machine.burst_bytes),
                        extra_beats.eq(extra_beats - BURST_BEATS),
                    ]
                    with m.If(last):
                        m.next = "idle"
                    with m.Else():
                        m.next = "measure"
        return m


class WeightLoader(Block):
    """Writes a beat a clock into the weight buffer, and offers a pass once all its entries are there."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            machine,
            i=In(stream.Signature(machine.bus_bits)),  # the streams, beat by beat
            write=Out(weight_write(machine)),  # to the weight buffer
            release=In(1),  # the oldest entry is free again
            passes=Out(stream.Signature(layout(PASS))),  # to the address generator
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        machine = self.machine
        m.submodules.passes = passes = Queue(layout(PASS), PASS_QUEUE_DEPTH)
        wiring.connect(m, passes.o, wiring.flipped(self.passes))
        header = Signal(layout(PASS), reset_less=True)
        header_beats = machine.beats(PASS)
        header_beat = Signal(range(header_beats))
        kernel_sets, beats = Loop(len(header.groups), "kernel_sets"), Loop(len(self.write.beat), "beats")
        slot = Signal.like(self.write.slot)
        beat = Signal.like(self.write.beat, reset_less=True)
        used = Signal(range(WEIGHT_BUFFER_DEPTH + 1))
        filled = Signal()
        in_constants = Signal(reset_less=True)

        with m.If(filled != self.release):
            m.d.sync += used.eq(used + Mux(filled, 1, -1))
        m.d.comb += passes.i.payload.eq(header)
        m.d.sync += self.write.eq(Cat(0, slot, beat, self.i.payload))
        weight_beats = Array(Const(machine.weight_beats(taps), len(beat)) for taps in range(TAPS + 1))
        next_entry = [beats.start(weight_beats[header.taps]), beat.eq(0), in_constants.eq(0)]
        with m.FSM():
            with m.State("header"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += [
                        header.eq(Cat(header.as_value()[machine.bus_bits :], self.i.payload)),
                        header_beat.eq(header_beat + 1),
                    ]
                    with m.If(header_beat == header_beats - 1):
                        m.next = "prepare"
            with m.State("prepare"):
                m.d.sync += [kernel_sets.start(header.groups), *next_entry]
                with m.If(~header.fresh):
                    m.next = "offer"
                with m.Else():
                    m.next = "entries"
            with m.State("entries"):
                m.d.comb += self.i.ready.eq(~used[-1])  # its top bit means full
                with m.If(taken(self.i)):
                    m.d.sync += [self.write.enable.eq(1), beat.eq(beat + 1), beats.step()]
                    with m.If(beats.last & header.last & ~in_constants):
                        m.d.sync += [
                            in_constants.eq(1),
                            beat.eq(machine.weight_beats(TAPS)),
                            beats.start(machine.constant_beats),
                        ]
                    with m.Elif(beats.last):
                        m.d.comb += filled.eq(1)
                        m.d.sync += [slot.eq(slot + 1), kernel_sets.step(), *next_entry]
                        with m.If(kernel_sets.last):
                            m.next = "offer"
            with m.State("offer"):
                m.d.comb += passes.i.valid.eq(1)
                with m.If(passes.i.ready):
                    m.next = "header"
        return m
