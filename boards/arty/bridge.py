"""Carries out the host's requests on the core's registers and on the memory, a 32-bit word at a time."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cnp.boards.arty.lines import LINE_BYTES, LINES, MEMORY_BYTES, OFFSET_BITS, beyond_memory, line_of
from cnp.boards.arty.packets import PACKETS
from cnp.boards.serial_protocol import DESCRIPTION, HEADER, SIGNATURE, Space, Trouble
from cnp.hdl import bus
from cnp.hdl.parts import struct, taken
from cnp.microcode.registers import ADDRESS_BITS

# `serial_protocol.HEADER`, bit by bit.
HEADER_FIELDS = struct(tag=16, space=7, write=1, extra_bytes=8, address=32)
WORD_BYTES = 4


class Bridge(wiring.Component):
    requests: In(PACKETS)
    replies: Out(PACKETS)
    registers: Out(bus.AXI_LITE)
    memory: Out(LINES)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        requests, replies, axi = self.requests, self.replies, self.registers
        header = Signal(HEADER_FIELDS)
        header_byte = Signal(range(HEADER.size))
        previous_tag = Signal(len(header.tag) + 1, init=1 << len(header.tag))  # at first, no tag's value
        repeated, failed, cut_short = Signal(name="repeated"), Signal(name="failed"), Signal(name="cut_short")
        restarted = Signal(init=1)
        word, strobes = Signal(8 * WORD_BYTES, name="word"), Signal(WORD_BYTES, name="strobes")
        address, last = header.address, header.extra_bytes == 0
        lane, word_in_line = address[:2], address[2:OFFSET_BITS]
        description = Const(int.from_bytes(DESCRIPTION.pack(SIGNATURE, MEMORY_BYTES), "little"), 64)

        line = self.memory.request
        m.d.comb += [
            *(port.eq(Cat(Const(0, 2), address[2:])) for port in (axi.awaddr, axi.araddr)),
            Cat(axi.wdata, axi.wstrb).eq(Cat(word, strobes)),
            Cat(axi.bready, axi.rready, self.memory.reply.ready).eq(0b111),
            line.payload.write.eq(header.write),
            line.payload.line.eq(line_of(address)),
            line.payload.data.eq(word.replicate(LINE_BYTES // WORD_BYTES)),
            line.payload.strobes.word_select(word_in_line, WORD_BYTES).eq(strobes),
        ]
        for valid, ready in (
            (axi.awvalid, axi.awready),
            (axi.wvalid, axi.wready),
            (axi.arvalid, axi.arready),
            (line.valid, line.ready),
            (replies.valid, replies.ready),
        ):
            with m.If(ready):
                m.d.sync += valid.eq(0)

        def send(byte: Any, end: bool = False) -> None:
            m.d.sync += [replies.valid.eq(1), replies.payload.byte.eq(byte), replies.payload.end.eq(end)]

        def step() -> None:
            m.d.sync += [address.eq(address + 1), header.extra_bytes.eq(header.extra_bytes - 1)]

        with m.FSM():
            with m.State("header"), m.If(requests.valid):
                m.d.comb += requests.ready.eq(1)
                m.d.sync += [
                    header.eq(Cat(header.as_value()[8:], requests.payload.byte)),
                    header_byte.eq(header_byte + 1),
                ]
                with m.If(requests.payload.end):
                    m.d.sync += header_byte.eq(0)
                with m.Elif(header_byte == HEADER.size - 1):
                    m.next = "tag_low"
            with m.State("tag_low"), m.If(~replies.valid):
                send(header.tag[:8])
                m.d.sync += [repeated.eq(header.tag == previous_tag), previous_tag.eq(header.tag)]
                m.next = "tag_high"
            with m.State("tag_high"), m.If(~replies.valid):
                send(header.tag[8:])
                m.d.sync += [failed.eq(failed & repeated), cut_short.eq(0), strobes.eq(0)]
                with m.If(~header.write):
                    m.next = "access"
                with m.Elif(repeated):
                    m.next = "status"
                with m.Else():
                    m.next = "gather"

            with m.State("gather"), m.If(requests.valid):
                m.d.comb += requests.ready.eq(1)
                m.d.sync += [
                    word.word_select(lane, 8).eq(requests.payload.byte),
                    strobes.bit_select(lane, 1).eq(1),
                ]
                with m.If(requests.payload.end):
                    m.d.sync += [failed.eq(1), cut_short.eq(1)]
                    m.next = "status"
                with m.Elif(last | lane.all()):
                    m.next = "access"
                with m.Else():
                    step()

            with m.State("access"):
                with m.If((header.space == Space.REGISTERS) & ~address[ADDRESS_BITS:].any()):
                    m.d.sync += [
                        Cat(axi.awvalid, axi.wvalid).eq(header.write.replicate(2)),
                        axi.arvalid.eq(~header.write),
                    ]
                    m.next = "register"
                with m.Elif((header.space == Space.MEMORY) & ~beyond_memory(address)):
                    m.d.sync += line.valid.eq(1)
                    m.next = "memory"
                with m.Else():
                    m.d.sync += word.eq(description.word_select(address[2], len(word)))
                    with m.If((header.space != Space.DESCRIPTION) | header.write):
                        m.d.sync += failed.eq(1)
                    with m.Else():
                        m.d.sync += restarted.eq(0)
                    m.next = "accessed"
            with m.State("register"):
                m.d.sync += failed.eq(failed | axi.bvalid & axi.bresp.any() | axi.rvalid & axi.rresp.any())
                with m.If(~header.write):
                    m.d.sync += word.eq(axi.rdata)
                with m.If(axi.bvalid | axi.rvalid):
                    m.next = "accessed"
            with m.State("memory"):
                with m.If(~header.write):
                    m.d.sync += word.eq(self.memory.reply.payload.word_select(word_in_line, len(word)))
                with m.If(header.write & ~line.valid | self.memory.reply.valid):
                    m.next = "accessed"
            with m.State("accessed"):
                m.d.sync += strobes.eq(0)
                with m.If(~header.write):
                    m.next = "scatter"
                with m.Elif(last):
                    m.next = "status"
                with m.Else():
                    step()
                    m.next = "gather"

            with m.State("scatter"), m.If(~replies.valid):
                send(word.word_select(lane, 8))
                step()
                with m.If(last):
                    m.next = "status"
                with m.Elif(lane.all()):
                    m.next = "access"

            with m.State("status"), m.If(~replies.valid):
                send(Mux(failed, Trouble.NO_SUCH_ADDRESS, 0) | Mux(restarted, Trouble.RESTARTED, 0))
                m.next = "end"
            with m.State("end"), m.If(~replies.valid):
                send(0, end=True)
                m.next = "skip"
            with m.State("skip"):
                m.d.comb += requests.ready.eq(~cut_short)
                with m.If(cut_short | taken(requests) & requests.payload.end):
                    m.next = "header"
        return m
