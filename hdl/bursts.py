"""Cuts a LOAD or a STORE into bus bursts."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from cnp.hdl import bus
from cnp.hdl.parts import Block, Loop, layout, struct, taken
from cnp.microcode.commands import OFFSET_BITS, TRANSFER, Element
from cnp.microcode.machine import Machine


def placement(machine: Machine) -> data.StructLayout:
    """Where the bytes of a burst belong on chip."""
    return struct(
        address=machine.address_bits,  # of the first beat's byte 0, even if that is left out
        first_byte=range(machine.beat_bytes),  # in the first beat
        last_byte=range(machine.beat_bytes),  # in the last beat
        element=TRANSFER["element"].bits,
        final=1,  # of its command
    )


def byte_mask(first_byte: Value, last_byte: Value, is_first: Value, is_last: Value) -> Value:
    """The bytes of a beat that a burst covers."""
    return Cat(
        (~is_first | (first_byte <= byte)) & (~is_last | (last_byte >= byte))
        for byte in range(1 << len(first_byte))
    )


class BurstSplitter(Block):
    """A DMA's loops over slices and rows. A burst in 3 clocks; none crosses an aligned block."""

    def __init__(self, machine: Machine) -> None:
        piece = struct(burst=bus.BURST, placement=placement(machine))
        super().__init__(
            machine,
            command=In(stream.Signature(layout(TRANSFER))),  # held until its last burst
            o=Out(stream.Signature(piece)),  # each burst, and its place on chip
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        machine, command, out = self.machine, self.command.payload, self.o.payload
        beat_bits, block_bits = machine.beat_bytes.bit_length() - 1, machine.burst_bytes.bit_length() - 1
        place = struct(dram=OFFSET_BITS, chip=machine.address_bits)
        slice_, row, here = (Signal(place, name=name, reset_less=True) for name in ("slice", "row", "here"))
        rows, slices = Loop(len(command.runs), "rows"), Loop(len(command.sheets), "slices")
        left = Signal.like(command.length, reset_less=True)
        room = Signal(block_bits + 1, reset_less=True)
        ends_row = Signal(reset_less=True)

        def elements(size: Value) -> Value:
            wider = Mux(command.element == Element.WORD, size[1:], size[2:])
            return Mux(command.element == Element.BYTE, size, wider)

        with m.If(taken(self.o)):
            m.d.sync += self.o.valid.eq(0)
        with m.FSM():
            with m.State("idle"):
                start = Cat(command.dram[:OFFSET_BITS], command.scratchpad)
                m.d.sync += [slice_.eq(start), slices.start(command.sheets)]
                with m.If(self.command.valid):
                    m.next = "slice"
            with m.State("slice"):
                m.d.sync += [
                    row.eq(slice_),
                    rows.start(command.runs),
                    slice_.dram.eq(slice_.dram + command.dram_sheet_step),
                    slice_.chip.eq(slice_.chip + command.sheet_step),
                ]
                m.next = "row"
            with m.State("row"):
                m.d.sync += [
                    here.eq(row),
                    left.eq(command.length),
                    room.eq(machine.burst_bytes - row.dram[:block_bits]),
                    row.dram.eq(row.dram + command.dram_run_step),
                    row.chip.eq(row.chip + command.run_step),
                ]
                m.next = "measure"
            with m.State("measure"):
                m.d.sync += ends_row.eq(left <= room)
                m.next = "emit"
            with m.State("emit"), m.If(~self.o.valid):
                end = Mux(ends_row, here.dram[:block_bits] + left[:block_bits] - 1, -1)[:block_bits]
                m.d.sync += [
                    self.o.valid.eq(1),
                    out.burst.address.eq(Cat(here.dram, command.dram[OFFSET_BITS:])),
                    out.burst.extra_beats.eq(end[beat_bits:] - here.dram[beat_bits:block_bits]),
                    out.placement.address.eq(here.chip - elements(here.dram[:beat_bits])),
                    out.placement.first_byte.eq(here.dram),
                    out.placement.last_byte.eq(end),
                    out.placement.element.eq(command.element),
                    out.placement.final.eq(ends_row & rows.last & slices.last),
                    here.dram.eq((here.dram[block_bits:] + 1) << block_bits),
                    here.chip.eq(here.chip + elements(room)),
                    left.eq(left - room),
                    room.eq(machine.burst_bytes),
                ]
                with m.If(~ends_row):
                    m.next = "measure"
                with m.Elif(~rows.last):
                    m.d.sync += rows.step()
                    m.next = "row"
                with m.Elif(~slices.last):
                    m.d.sync += slices.step()
                    m.next = "slice"
                with m.Else():
                    m.next = "retire"
            with m.State("retire"):
                m.d.comb += self.command.ready.eq(1)
                m.next = "idle"
        return m
