"""The DDR3 as the board's logic sees it: lines of 16 bytes, read and written strictly in order."""

from typing import Any

from amaranth import Const, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cnp.hdl.parts import Queue, struct, taken

MEMORY_ADDRESS_BITS = 28
MEMORY_BYTES = 1 << MEMORY_ADDRESS_BITS
LINE_BYTES = 16
LINE_BITS = 8 * LINE_BYTES
OFFSET_BITS = LINE_BYTES.bit_length() - 1
MAX_READS = 49  # in flight; enough to cover the controller's latency and the two clock crossings

REQUEST = struct(write=1, line=MEMORY_ADDRESS_BITS - OFFSET_BITS, data=LINE_BITS, strobes=LINE_BYTES)
# Only reads are answered. A write counts as done once it is taken, since no later read can pass it.
LINES = wiring.Signature(
    {"request": Out(stream.Signature(REQUEST)), "reply": In(stream.Signature(LINE_BITS))}
)


def line_of(address: Value) -> Value:
    return address[OFFSET_BITS:MEMORY_ADDRESS_BITS]


def beyond_memory(address: Value) -> Value:
    return address[MEMORY_ADDRESS_BITS:].any()


class Arbiter(wiring.Component):
    """Shares the memory; earlier clients go first. A request in 2 clocks, and MAX_READS in flight."""

    def __init__(self, clients: int) -> None:
        super().__init__({"clients": In(LINES).array(clients), "memory": Out(LINES)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.owners = owners = Queue(len(self.clients), MAX_READS - 1)
        request, reply = self.memory.request, self.memory.reply
        chosen = Signal(REQUEST, reset_less=True)
        m.d.comb += request.payload.eq(chosen)
        m.d.sync += owners.i.valid.eq(0)
        with m.If(taken(request)):
            m.d.sync += request.valid.eq(0)

        outranked: Value = Const(0)
        for number, client in enumerate(self.clients):
            asked = client.request
            m.d.comb += asked.ready.eq(~request.valid & ~outranked & (asked.payload.write | owners.i.ready))
            with m.If(~request.valid & ~outranked):
                m.d.sync += [chosen.eq(asked.payload), owners.i.payload.eq(1 << number)]
            with m.If(taken(asked)):
                m.d.sync += [request.valid.eq(1), owners.i.valid.eq(~asked.payload.write)]
            outranked |= asked.valid

            owns = owners.o.valid & owners.o.payload[number]
            m.d.comb += [client.reply.valid.eq(reply.valid & owns), client.reply.payload.eq(reply.payload)]
            with m.If(owns & client.reply.ready):
                m.d.comb += [reply.ready.eq(1), owners.o.ready.eq(reply.valid)]
        return m
