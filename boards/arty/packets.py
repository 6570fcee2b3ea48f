"""Between the bytes on the line and the packets of `serial_protocol`."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cnp.boards.arty.uart import BYTES, UNSTOPPABLE_BYTES
from cnp.boards.serial_protocol import CHECKSUM_BYTES, ESCAPE, FLAG, FLIP
from cnp.hdl.parts import register, struct, taken

BUFFER_BYTES = 2048

# A packet's bytes, then one item with `end`.
ITEM = struct(byte=8, end=1)
PACKETS = stream.Signature(ITEM)


class PacketDecoder(wiring.Component):
    """Holds each packet back until its checksum has passed, and drops one that fails or finds no room.

    The checksum stays at the packet's end. Bytes must come at least 3 clocks apart.
    """

    i: In(UNSTOPPABLE_BYTES)
    o: Out(PACKETS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        m.submodules.fifo = fifo = Memory(shape=ITEM, depth=BUFFER_BYTES, init=[])
        write, read = fifo.write_port(), fifo.read_port()
        produce, passed, consume = (
            Signal(range(BUFFER_BYTES), name=name) for name in ("produce", "passed", "consume")
        )
        full = register(m, (produce + 1)[: len(produce)] == consume, "full")
        intact = register(m, crc.match_detected, "intact")
        escaped = Signal()
        overflowed = Signal()
        arrived = Signal()
        item = Signal(ITEM)

        m.d.sync += arrived.eq(self.i.valid & (self.i.payload != ESCAPE))
        with m.If(self.i.valid):
            m.d.sync += [
                escaped.eq(self.i.payload == ESCAPE),
                item.byte.eq(self.i.payload ^ Mux(escaped, FLIP, 0)),
                item.end.eq(self.i.payload == FLAG),
            ]

        m.d.comb += [
            write.addr.eq(produce),
            write.data.eq(item),
            write.en.eq(arrived),
            crc.data.eq(item.byte),
            crc.valid.eq(arrived & ~item.end),
            crc.start.eq(arrived & item.end),
        ]
        with m.If(arrived & item.end):
            m.d.sync += [overflowed.eq(0), produce.eq(passed)]
            with m.If(intact & ~overflowed & ~full):
                m.d.sync += [produce.eq(produce + 1), passed.eq(produce + 1)]
        with m.Elif(arrived & full):
            m.d.sync += overflowed.eq(1)
        with m.Elif(arrived):
            m.d.sync += produce.eq(produce + 1)

        fetched = Signal()
        m.d.comb += read.addr.eq(consume)
        m.d.sync += [fetched.eq(consume != passed), self.o.valid.eq(fetched), self.o.payload.eq(read.data)]
        with m.If(taken(self.o)):
            m.d.sync += [consume.eq(consume + 1), fetched.eq(0), self.o.valid.eq(0)]
        return m


class PacketEncoder(wiring.Component):
    """Adds the checksum, the escapes and the flags."""

    i: In(PACKETS)
    o: Out(BYTES)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        byte = Signal(8)
        holding = Signal()
        escaped = Signal()
        is_flag = Signal()
        checksum_byte = Signal(range(CHECKSUM_BYTES))

        special = ~is_flag & byte.matches(FLAG, ESCAPE)
        m.d.comb += [
            self.o.valid.eq(holding),
            self.o.payload.eq(Mux(special, Mux(escaped, byte ^ FLIP, ESCAPE), byte)),
            crc.data.eq(self.i.payload.byte),
        ]
        with m.If(taken(self.o)):
            m.d.sync += Cat(holding, escaped).eq((special & ~escaped).replicate(2))

        def hold(value: Any, flag: bool = False) -> None:
            m.d.sync += [byte.eq(value), holding.eq(1), is_flag.eq(flag)]

        with m.FSM():
            with m.State("open"), m.If(~holding & self.i.valid):
                m.d.comb += crc.start.eq(1)
                hold(FLAG, flag=True)
                m.next = "content"
            with m.State("content"):
                m.d.comb += self.i.ready.eq(~holding)
                with m.If(taken(self.i) & self.i.payload.end):
                    m.next = "checksum"
                with m.Elif(taken(self.i)):
                    m.d.comb += crc.valid.eq(1)
                    hold(self.i.payload.byte)
            with m.State("checksum"), m.If(~holding):
                hold(crc.crc.word_select(checksum_byte, 8))
                m.d.sync += checksum_byte.eq(checksum_byte + 1)
                with m.If(checksum_byte == CHECKSUM_BYTES - 1):
                    m.next = "close"
            with m.State("close"), m.If(~holding):
                hold(FLAG, flag=True)
                m.next = "open"
        return m
