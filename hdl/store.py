"""The STORE unit: a DMA from the scratchpad to DRAM."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cnp.hdl import bus
from cnp.hdl.bursts import BurstSplitter, byte_mask, placement
from cnp.hdl.parts import Block, Delays, Queue, activations, layout, struct, taken
from cnp.hdl.scratchpad import read_request
from cnp.microcode.commands import TRANSFER, Element
from cnp.microcode.datapath import READ_LATENCY, WIDE_READ
from cnp.microcode.machine import Machine

READS_AHEAD = 8


class StoreDma(Block):
    """A beat a clock. It reads 16 words at a time, which leaves the read port mostly free."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            machine,
            command=In(stream.Signature(layout(TRANSFER))),  # held until its last burst
            dram=Out(bus.dram_writer(machine.bus_bits)),  # a command's last burst has `notify`
            read=Out(read_request(machine)),  # to the scratchpad
            words=In(activations(machine.banks)),  # READ_LATENCY after `read`
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        machine, dram = self.machine, self.dram
        word_beats, byte_beats = WIDE_READ // machine.beat_words, WIDE_READ // machine.beat_bytes
        cut = struct(
            extra_beats=range(word_beats),
            first_byte=range(machine.beat_bytes),
            last_byte=range(machine.beat_bytes),
            is_byte=1,
        )
        m.submodules.burst_splitter = bursts = BurstSplitter(machine)
        queued = struct(words=activations(WIDE_READ), cut=cut)
        m.submodules.lines = lines = Queue(queued, READS_AHEAD)
        wiring.connect(m, wiring.flipped(self.command), bursts.command)

        place = Signal(placement(machine), reset_less=True)
        extra_beats = Signal.like(dram.burst.payload.extra_beats, reset_less=True)
        reading, ahead = Signal(name="reading"), Signal(range(READS_AHEAD + 1), name="ahead")
        is_byte = place.element == Element.BYTE
        beats_a_read = Mux(is_byte, byte_beats, word_beats)
        last_read = extra_beats < beats_a_read
        m.d.comb += [
            bursts.o.ready.eq(~reading & ~dram.burst.valid),
            self.read.valid.eq(reading & ~ahead[-1]),  # its top bit means full
            self.read.payload.eq(place.address),
        ]
        with m.If(dram.burst.ready):
            m.d.sync += dram.burst.valid.eq(0)
        with m.If(taken(bursts.o)):
            m.d.sync += [
                reading.eq(1),
                place.eq(bursts.o.payload.placement),
                extra_beats.eq(bursts.o.payload.burst.extra_beats),
                dram.burst.valid.eq(1),
                dram.burst.payload.eq(bursts.o.payload.burst),
                dram.notify.eq(bursts.o.payload.placement.final),
            ]
        with m.If(taken(self.read)):
            m.d.sync += [
                reading.eq(~last_read),
                place.address.eq(place.address + WIDE_READ),
                place.first_byte.eq(0),
                extra_beats.eq(extra_beats - beats_a_read),
            ]
        with m.If(taken(self.read) != taken(lines.o)):
            m.d.sync += ahead.eq(ahead + Mux(taken(self.read), 1, -1))

        asked = Signal(cut)
        m.d.comb += [
            asked.extra_beats.eq(Mux(last_read, extra_beats, beats_a_read - 1)),
            asked.first_byte.eq(place.first_byte),
            asked.last_byte.eq(Mux(last_read, place.last_byte, -1)),
            asked.is_byte.eq(is_byte),
            lines.i.valid.eq(Delays(m, taken(self.read), "asked", reset=True)[READ_LATENCY]),
            lines.i.payload.words.eq(self.words),
            lines.i.payload.cut.eq(Delays(m, asked, "cut")[READ_LATENCY]),
        ]

        line = lines.o.payload
        position = Signal(range(word_beats))
        last_beat = position == line.cut.extra_beats
        as_bytes = Cat(word[:8] for word in line.words).word_select(position[:-1], machine.bus_bits)
        as_words = line.words.as_value().word_select(position, machine.bus_bits)
        strobes = byte_mask(line.cut.first_byte, line.cut.last_byte, position == 0, last_beat)
        m.d.comb += [
            dram.beat.valid.eq(lines.o.valid),
            dram.beat.payload.data.eq(Mux(line.cut.is_byte, as_bytes, as_words)),
            dram.beat.payload.strobes.eq(strobes),
            lines.o.ready.eq(dram.beat.ready & last_beat),
        ]
        with m.If(taken(dram.beat)):
            m.d.sync += position.eq(Mux(last_beat, 0, position + 1))
        return m
