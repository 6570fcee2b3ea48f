"""The LOAD unit: a DMA from DRAM to the scratchpad, or to the function tables."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cnp.hdl import bus
from cnp.hdl.bursts import BurstSplitter, byte_mask, placement
from cnp.hdl.function import TABLE_WRITE
from cnp.hdl.parts import Block, Queue, activations, layout, taken
from cnp.hdl.scratchpad import load_write
from cnp.microcode.commands import TRANSFER, Element
from cnp.microcode.datapath import OUTSTANDING_BURSTS
from cnp.microcode.machine import Machine


class LoadDma(Block):
    """A beat a clock of words, half that of bytes, and a table segment a clock."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            machine,
            command=In(stream.Signature(layout(TRANSFER))),  # held until its last burst
            dram=Out(bus.dram_reader(machine.bus_bits)),  # to the read port
            write=Out(stream.Signature(load_write(machine))),  # a command's last has `notify`
            table=Out(TABLE_WRITE),  # to the function units
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        machine, dram, lanes = self.machine, self.dram, self.machine.beat_words
        m.submodules.burst_splitter = bursts = BurstSplitter(machine)
        # Deeper than the bursts that can be on their way, so that it never refuses one.
        m.submodules.places = places = Queue(placement(machine), 2 * OUTSTANDING_BURSTS)
        m.submodules.writes = writes = Queue(load_write(machine), 16)
        wiring.connect(m, wiring.flipped(self.command), bursts.command)
        wiring.connect(m, writes.o, wiring.flipped(self.write))
        m.d.comb += [
            dram.burst.valid.eq(bursts.o.valid & places.i.ready),
            dram.burst.payload.eq(bursts.o.payload.burst),
            bursts.o.ready.eq(dram.burst.ready & places.i.ready),
            places.i.valid.eq(taken(dram.burst)),
            places.i.payload.eq(bursts.o.payload.placement),
        ]

        place, beat, write = places.o.payload, dram.beat.payload, writes.i.payload
        is_byte, is_table = place.element == Element.BYTE, place.element == Element.TABLE
        segments = machine.bus_bits // 32
        part = Signal(range(segments))
        first_beat = Signal(init=1)
        following = Signal.like(place.address)
        address = Mux(first_beat & (part == 0), place.address, following)
        last_part = Mux(is_table, part == segments - 1, ~is_byte | part[0])
        covered = byte_mask(place.first_byte, place.last_byte, first_beat, beat.last)
        widened = Signal(activations(lanes))
        half = data.ArrayLayout(8, lanes)(beat.data.word_select(part[0], 8 * lanes))
        m.d.comb += [word.eq(byte.as_signed()) for word, byte in zip(widened, half, strict=True)]
        m.d.comb += [
            writes.i.valid.eq(dram.beat.valid & places.o.valid),
            write.address.eq(address),
            write.words.eq(Mux(is_byte, widened.as_value(), beat.data)),
            write.mask.eq(Mux(is_table, 0, Mux(is_byte, covered.word_select(part[0], lanes), covered[::2]))),
            write.notify.eq(place.final & beat.last & last_part),
            dram.beat.ready.eq(places.o.valid & writes.i.ready & last_part),
            places.o.ready.eq(taken(dram.beat) & beat.last),
        ]
        m.d.sync += self.table.eq(
            Cat(taken(writes.i) & is_table, address[: len(self.table.index)], beat.data.word_select(part, 32))
        )
        with m.If(taken(writes.i)):
            m.d.sync += [
                following.eq(address + Mux(is_table, 1, lanes)),
                part.eq(Mux(last_part, 0, part + 1)),
            ]
            with m.If(last_part):
                m.d.sync += first_beat.eq(beat.last)
        return m
