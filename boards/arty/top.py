"""The Arty's top level. It instantiates `cnp_core` and the controller that MIG generates."""

from typing import Any

from amaranth import ClockDomain, ClockSignal, Elaboratable, Instance, IOPort, Module, Signal, Value
from amaranth.lib import io, wiring
from amaranth.lib.cdc import ResetSynchronizer
from amaranth.lib.wiring import Out

from cnp.boards.arty import pins, uart
from cnp.boards.arty.bridge import Bridge
from cnp.boards.arty.bursts import BurstReader, BurstWriter
from cnp.boards.arty.clocks import Clocks, Ratio
from cnp.boards.arty.ddr3 import Ddr3
from cnp.boards.arty.lines import Arbiter
from cnp.boards.arty.packets import PacketDecoder, PacketEncoder
from cnp.boards.serial_protocol import BAUD
from cnp.hdl.verilog import TOP as CORE
from cnp.hdl.verilog import convert

TOP = "cnp_arty"
GLOW_BITS = 23  # an LED stays lit for about 50 ms after an event


def top_verilog(bus_bits: int, ratio: Ratio) -> str:
    top = Top(bus_bits, ratio)
    return convert(top, TOP, list(top.pads.values()), pins.PLATFORM)


class Top(Elaboratable):
    def __init__(self, bus_bits: int, ratio: Ratio) -> None:
        self.bus_bits, self.ratio = bus_bits, ratio
        self.pads = {port.name: IOPort(len(port.pins), name=port.name) for port in pins.PORTS}

    def elaborate(self, platform: Any) -> Module:
        m = Module()

        def pad(port: pins.Port) -> Signal:
            buffer = io.Buffer(port.direction, io.SingleEndedPort(self.pads[port.name]))
            m.submodules[f"{port.name}_buffer"] = buffer
            return getattr(buffer, port.direction)

        m.submodules.clocks = clocks = Clocks(self.ratio)
        m.submodules.ddr3 = ddr3 = Ddr3(self.pads)
        m.domains.sync = domain = ClockDomain()
        m.submodules.reset = ResetSynchronizer(~(clocks.locked & ddr3.ready))
        m.d.comb += [
            clocks.oscillator.eq(pad(pins.OSCILLATOR)),
            clocks.restart.eq(~pad(pins.RESET_BUTTON)),
            domain.clk.eq(clocks.core),
            ddr3.controller_clock.eq(clocks.controller),
            ddr3.reference_clock.eq(clocks.reference),
            ddr3.clocks_locked.eq(clocks.locked),
        ]

        clocks_per_bit = self.ratio.mhz * 1e6 / BAUD
        m.submodules.receiver = receiver = uart.Receiver(clocks_per_bit)
        m.submodules.transmitter = transmitter = uart.Transmitter(clocks_per_bit)
        m.submodules.decoder = decoder = PacketDecoder()
        m.submodules.encoder = encoder = PacketEncoder()
        m.submodules.bridge = bridge = Bridge()
        m.submodules.writer = writer = BurstWriter(self.bus_bits)
        m.submodules.reader = reader = BurstReader(self.bus_bits)
        m.submodules.arbiter = arbiter = Arbiter(3)
        m.d.comb += [receiver.line.eq(pad(pins.UART_RX)), pad(pins.UART_TX).eq(transmitter.line)]
        for source, sink in (
            (receiver.o, decoder.i),
            (decoder.o, bridge.requests),
            (bridge.replies, encoder.i),
            (encoder.o, transmitter.i),
            *zip((bridge.memory, writer.lines, reader.lines), arbiter.clients, strict=True),
            (arbiter.memory, ddr3.lines),
        ):
            wiring.connect(m, source, sink)

        m.submodules.core = Instance(
            CORE,
            *_facing("s_axi", bridge.registers),
            *_facing("m_axi", writer.axi),
            *_facing("m_axi", reader.axi),
            i_aclk=ClockSignal(),
            i_aresetn=~domain.rst,
        )

        lights = (
            clocks.locked,
            ~domain.rst,
            _glow(m, decoder.o.valid, "request"),
            _glow(m, reader.axi.arvalid, "run"),
        )
        m.d.comb += [pad(led).eq(light) for led, light in zip(pins.LEDS, lights, strict=True)]
        return m


def _facing(prefix: str, interface: Any) -> list[tuple[str, str, Value]]:
    """The core's ports at the other end of one of our interfaces."""
    return [
        ("i" if member.flow == Out else "o", f"{prefix}_{name}", getattr(interface, name))
        for name, member in interface.signature.members.items()
    ]


def _glow(m: Module, event: Value, name: str) -> Value:
    left = Signal(GLOW_BITS + 1, name=f"{name}_glow")
    with m.If(event):
        m.d.sync += left.eq(-1)
    with m.Elif(left[-1]):
        m.d.sync += left.eq(left - 1)
    return left[-1]
