"""From the core's AXI bursts to lines of the DDR3. An address beyond the memory gets DECERR."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cnp.boards.arty.lines import LINE_BITS, LINES, OFFSET_BITS, beyond_memory, line_of
from cnp.hdl import bus
from cnp.hdl.host import DECODE_ERROR
from cnp.hdl.parts import Queue, struct, taken
from cnp.microcode.datapath import BURST_BEATS, OUTSTANDING_BURSTS


def _lane_of(address: Value, bits: int) -> Value:
    """Which of its line's beats an address is. No bits wide if a beat is a whole line."""
    return address[(bits // 8).bit_length() - 1 : OFFSET_BITS]


class BurstReader(wiring.Component):
    """A beat a clock, with a clock between bursts."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__({"axi": In(bus.axi_read(bits)), "lines": Out(LINES)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        axi, request, reply = self.axi, self.lines.request, self.lines.reply
        first_lane = _lane_of(axi.araddr, self.bits)
        burst = struct(lane=len(first_lane), extra_beats=range(BURST_BEATS), outside=1)
        beat = struct(data=self.bits, last=1, outside=1)
        m.submodules.bursts = bursts = Queue(burst, OUTSTANDING_BURSTS)
        m.submodules.beats = beats = Queue(beat, 4)

        extra_lines = Signal(range(BURST_BEATS))
        m.d.comb += [
            axi.arready.eq(~request.valid & bursts.i.ready),
            bursts.i.valid.eq(axi.arvalid & ~request.valid),
            bursts.i.payload.lane.eq(first_lane),
            bursts.i.payload.extra_beats.eq(axi.arlen),
            bursts.i.payload.outside.eq(beyond_memory(axi.araddr)),
        ]
        with m.If(~request.valid):
            m.d.sync += [
                request.valid.eq(taken(bursts.i)),
                request.payload.line.eq(line_of(axi.araddr)),
                extra_lines.eq((first_lane + axi.arlen) >> len(first_lane)),
            ]
        with m.Elif(request.ready):
            m.d.sync += [
                request.valid.eq(extra_lines != 0),
                request.payload.line.eq(request.payload.line + 1),
                extra_lines.eq(extra_lines - 1),
            ]

        answering = Signal()
        last = Signal()
        current = Signal(burst)
        m.d.comb += [
            bursts.o.ready.eq(~answering),
            beats.i.valid.eq(answering & reply.valid),
            beats.i.payload.data.eq(reply.payload.word_select(current.lane, self.bits)),
            beats.i.payload.last.eq(last),
            beats.i.payload.outside.eq(current.outside),
            reply.ready.eq(answering & beats.i.ready & (last | current.lane.all())),
        ]
        with m.If(~answering):
            m.d.sync += [
                answering.eq(bursts.o.valid),
                current.eq(bursts.o.payload),
                last.eq(bursts.o.payload.extra_beats == 0),
            ]
        with m.Elif(taken(beats.i)):
            m.d.sync += [
                answering.eq(~last),
                current.lane.eq(current.lane + 1),
                current.extra_beats.eq(current.extra_beats - 1),
                last.eq(current.extra_beats == 1),
            ]

        m.d.comb += [
            axi.rvalid.eq(beats.o.valid),
            axi.rdata.eq(beats.o.payload.data),
            axi.rlast.eq(beats.o.payload.last),
            axi.rresp.eq(Mux(beats.o.payload.outside, DECODE_ERROR, 0)),
            beats.o.ready.eq(axi.rready),
        ]
        return m


class BurstWriter(wiring.Component):
    """One burst at a time. It is answered when its last line has its place in the memory's order."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__({"axi": In(bus.axi_write(bits)), "lines": Out(LINES)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        axi, request = self.axi, self.lines.request
        first_lane = _lane_of(axi.awaddr, self.bits)
        lane, line = Signal(len(first_lane), name="lane"), Signal.like(request.payload.line, name="line")
        outside, receiving, closing = Signal(name="outside"), Signal(name="receiving"), Signal(name="closing")

        m.d.comb += axi.awready.eq(~receiving & ~closing & ~axi.bvalid)
        with m.If(axi.awready):
            m.d.sync += [
                receiving.eq(axi.awvalid),
                lane.eq(first_lane),
                line.eq(line_of(axi.awaddr)),
                outside.eq(beyond_memory(axi.awaddr)),
            ]

        # A beat that does not end its line waits here, while the line before it leaves.
        early = Signal.like(axi.wdata, reset_less=True)
        early_strobes = Signal.like(axi.wstrb)
        ends_line = axi.wlast | lane.all()
        m.d.comb += axi.wready.eq(receiving & ~(ends_line & request.valid))
        with m.If(taken(request)):
            m.d.sync += request.valid.eq(0)
        with m.If(~request.valid):
            m.d.sync += [request.payload.write.eq(1), request.payload.line.eq(line)]
            for place in range(LINE_BITS // self.bits):
                strobes = Mux(lane == place, axi.wstrb, Mux(lane > place, early_strobes, 0))
                m.d.sync += [
                    request.payload.data.word_select(place, self.bits).eq(
                        Mux(lane > place, early, axi.wdata)
                    ),
                    request.payload.strobes.word_select(place, len(axi.wstrb)).eq(strobes),
                ]
        with m.If(~lane.all()):
            m.d.sync += early.eq(axi.wdata)
        with m.If(axi.wvalid & axi.wready):
            m.d.sync += [lane.eq(lane + 1), early_strobes.eq(axi.wstrb)]
            with m.If(ends_line):
                m.d.sync += [request.valid.eq(~outside), line.eq(line + 1), early_strobes.eq(0)]
            with m.If(axi.wlast):
                m.d.sync += [receiving.eq(0), closing.eq(1)]

        m.d.comb += axi.bresp.eq(Mux(outside, DECODE_ERROR, 0))
        with m.If(axi.bready):
            m.d.sync += axi.bvalid.eq(0)
        with m.If(closing & ~request.valid):
            m.d.sync += [closing.eq(0), axi.bvalid.eq(1)]
        return m
