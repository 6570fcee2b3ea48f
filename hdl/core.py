"""The whole processor."""

from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cnp.hdl import bus
from cnp.hdl.dispatch import Dispatcher
from cnp.hdl.dram import ReadPort, WritePort
from cnp.hdl.engine import Engine
from cnp.hdl.host import Host
from cnp.hdl.load import LoadDma
from cnp.hdl.parts import Block, block_name, register
from cnp.hdl.scratchpad import Scratchpad
from cnp.hdl.sequencer import Sequencer
from cnp.hdl.store import StoreDma
from cnp.hdl.weights import WeightFetcher
from cnp.microcode.commands import UNITS
from cnp.microcode.machine import Machine


class Core(Block):
    """Registers on `s_axi`, DRAM on `m_axi`. Between runs, all but those two ports is in reset.

    `activity` is for timelines and may be left open: a bit for each of LOAD, CONVOLVE and STORE that
    has a command to work on, then a bit for each that pulses when it completes one.
    """

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            machine,
            s_axi=In(bus.AXI_LITE),
            m_axi=Out(bus.axi(machine.bus_bits)),
            interrupt=Out(1),
            activity=Out(2 * len(UNITS)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        machine, axi = self.machine, self.m_axi
        m.submodules.host = host = Host(machine)
        m.submodules.read_port = read_port = ReadPort(machine.bus_bits)
        m.submodules.write_port = write_port = WritePort(machine.bus_bits)
        wiring.connect(m, wiring.flipped(self.s_axi), host.axi)
        m.d.comb += self.interrupt.eq(host.interrupt)
        for port in (read_port, write_port):
            m.d.comb += [port.regions.eq(host.regions), port.halt.eq(~host.running)]
            for name, member in port.axi.signature.members.items():
                inner, outer = getattr(port.axi, name), getattr(axi, name)
                m.d.comb += outer.eq(inner) if member.flow == Out else inner.eq(outer)

        m.domains.run = run = ClockDomain(local=True)
        m.d.comb += [run.clk.eq(ClockSignal()), run.rst.eq(~host.running)]
        sequencer, dispatcher, scratchpad = Sequencer(machine), Dispatcher(), Scratchpad(machine)
        load, store = LoadDma(machine), StoreDma(machine)
        fetcher, engine = WeightFetcher(machine), Engine(machine)
        for unit in (sequencer, dispatcher, scratchpad, load, fetcher, engine, store):
            m.submodules[block_name(unit)] = DomainRenamer("run")(unit)
        for source, sink in (
            *zip((sequencer.dram, fetcher.dram, load.dram), read_port.clients, strict=True),
            (sequencer.port, dispatcher.port),
            (dispatcher.load, load.command),
            (dispatcher.weights, fetcher.command),
            (dispatcher.convolve, engine.command),
            (dispatcher.store, store.command),
            (fetcher.o, engine.stream),
            (load.write, scratchpad.load),
            (engine.window_read, scratchpad.window),
            (engine.operand_read, scratchpad.operand),
            (store.read, scratchpad.store),
            (store.dram, write_port.client),
        ):
            wiring.connect(m, source, sink)

        m.d.sync += self.activity.eq(
            Cat(dispatcher.load.valid, dispatcher.convolve.valid, dispatcher.store.valid, dispatcher.done)
        )
        read_beat, write_beat = axi.rvalid & axi.rready, axi.wvalid & axi.wready
        resting, offered = host.running & ~engine.active, dispatcher.convolve.valid
        m.d.comb += [
            engine.table.eq(load.table),
            engine.words.eq(scratchpad.words),
            store.words.eq(scratchpad.words),
            scratchpad.result.eq(engine.write),
            dispatcher.done.eq(Cat(scratchpad.loaded, engine.done, store.dram.stored)),
            host.finished.eq(dispatcher.finished),
            host.bus_idle.eq(read_port.idle & write_port.idle),
            host.bus_moved.eq(register(m, read_beat | write_beat | axi.bvalid & axi.bready, "bus_moved")),
            host.faults.read_error.eq(read_port.error & host.running),
            host.faults.write_error.eq(write_port.error & host.running),
            host.faults.bad_address.eq(read_port.refused | write_port.refused),
            host.faults.illegal_command.eq(dispatcher.illegal),
            host.faults.cpu_trap.eq(sequencer.trap),
            host.events.saturated.eq(engine.saturated),
            host.events.active_cycles.eq(engine.active),
            host.events.stall_sequencer.eq(resting & ~dispatcher.convolve_queued),
            host.events.stall_tokens.eq(resting & dispatcher.convolve_queued & ~offered),
            host.events.stall_weights.eq(resting & engine.starved),
            host.events.stall_window.eq(resting & offered & ~engine.starved),
            host.events.read_beats.eq(read_beat),
            host.events.write_beats.eq(write_beat),
        ]
        return m
