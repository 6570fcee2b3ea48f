"""The soft CPU, which runs the micro-program straight from DRAM through a small cache."""

from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, Mux, ResetSignal, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out

from cnp.hdl import bus
from cnp.hdl.cache import Cache
from cnp.hdl.parts import Block, register, struct, taken
from cnp.microcode.commands import OFFSET_BITS, STACK_BASE, STACK_BYTES
from cnp.microcode.machine import Machine

CPU = "cnp_picorv32"
PORT_WRITE = struct(word=5, value=32)


class Sequencer(Block):
    """PicoRV32 with its cache and stack."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            machine,
            dram=Out(bus.dram_reader(machine.bus_bits)),  # the cache's reads
            port=Out(stream.Signature(PORT_WRITE)),  # the CPU's stores to the command port
            trap=Out(1),  # it met an illegal instruction or address
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        valid, ready, trap = Signal(name="valid"), Signal(name="ready"), Signal(name="cpu_trap")
        address = Signal(32)
        next_address = Signal(32)
        written = Signal(32)
        read = Signal(32)
        strobes, answered = Signal(4, name="strobes"), Signal(name="answered")
        m.submodules.cpu = Instance(
            CPU,
            p_ENABLE_COUNTERS=0,
            p_ENABLE_COUNTERS64=0,
            p_TWO_CYCLE_COMPARE=1,
            p_STACKADDR=Const(STACK_BASE + STACK_BYTES, 32),
            i_clk=ClockSignal(),
            i_resetn=~ResetSignal(),
            o_trap=trap,
            o_mem_valid=valid,
            i_mem_ready=ready,
            o_mem_addr=address,
            o_mem_wdata=written,
            o_mem_wstrb=strobes,
            i_mem_rdata=read,
            o_mem_la_addr=next_address,
            i_pcpi_wr=0,
            i_pcpi_rd=Const(0, 32),
            i_pcpi_wait=0,
            i_pcpi_ready=0,
            i_irq=Const(0, 32),
        )
        m.submodules.cache = cache = Cache(self.machine)
        wiring.connect(m, cache.dram, wiring.flipped(self.dram))

        in_program, in_stack, in_port = address[OFFSET_BITS:] == 0, address[OFFSET_BITS:] == 1, address[-1]
        writing = strobes.any()
        m.d.comb += [
            # The CPU shows an address a clock before it asks, which hides the memory's latency.
            cache.next_address.eq(Mux(valid, address, next_address)),
            cache.address.eq(address),
            cache.fetching.eq(valid & in_program),
            cache.strobes.eq(Mux(valid & in_stack, strobes, 0)),
            cache.written.eq(written),
            read.eq(register(m, cache.word, "word")),
            ready.eq(Mux(in_port, ~self.port.valid, answered)),
        ]
        # A wait state: a block RAM's output comes too late in the clock for the CPU's decoder.
        m.d.sync += answered.eq(valid & ~in_port & ~answered & (address[OFFSET_BITS] | cache.hit))
        with m.If(taken(self.port)):
            m.d.sync += self.port.valid.eq(0)
        with m.If(~self.port.valid):
            m.d.sync += [
                self.port.valid.eq(valid & in_port & writing),
                self.port.payload.eq(Cat(address[2:7], written)),
            ]
        outside_stack = address[STACK_BYTES.bit_length() - 1 : OFFSET_BITS].any()
        illegal = in_program & writing | in_stack & outside_stack | in_port & (strobes != 0b1111)
        m.d.sync += self.trap.eq(trap | valid & illegal)
        return m
