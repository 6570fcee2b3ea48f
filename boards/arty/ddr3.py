"""The vendor's DDR3 controller (MIG, by its user interface), and the crossing to its clock."""

from collections.abc import Mapping
from typing import Any

from amaranth import Cat, ClockDomain, Const, Instance, IOPort, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.fifo import AsyncFIFO
from amaranth.lib.wiring import In, Out

from cnp.boards.arty import controller
from cnp.boards.arty.lines import LINE_BITS, LINES, MAX_READS, REQUEST
from cnp.boards.arty.pins import DDR3_PORTS

QUEUED_REQUESTS = 16
COMMAND_WRITE, COMMAND_READ = Const(0, 3), Const(1, 3)


class Ddr3(wiring.Component):
    """`lines` is in the `sync` domain, which must be in reset until the controller is `ready`.

    The controller cannot hold back what it has read, so no more than MAX_READS may be unanswered.
    """

    lines: In(LINES)
    controller_clock: In(1)
    reference_clock: In(1)
    clocks_locked: In(1)
    ready: Out(1)

    def __init__(self, pads: Mapping[str, IOPort]) -> None:
        self.pads = pads
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.ui = ui = ClockDomain(local=True)
        requests = AsyncFIFO(width=REQUEST.size, depth=QUEUED_REQUESTS, w_domain="sync", r_domain="ui")
        replies = AsyncFIFO(width=LINE_BITS, depth=MAX_READS, w_domain="ui", r_domain="sync")
        m.submodules.requests, m.submodules.replies = requests, replies
        wiring.connect(m, wiring.flipped(self.lines.reply), replies.r_stream)
        m.d.comb += [
            requests.w_data.eq(self.lines.request.payload),
            requests.w_en.eq(self.lines.request.valid),
            self.lines.request.ready.eq(requests.w_rdy),
        ]

        # A write's data goes with its command or before it, never after.
        request = Signal(REQUEST, reset_less=True)
        command_due = Signal()
        data_due = Signal()
        command_ready = Signal()
        data_ready = Signal()
        calibrated = Signal()
        commanding = command_due & (~data_due | data_ready)
        m.d.comb += requests.r_en.eq(~command_due | commanding & command_ready)
        with m.If(data_ready):
            m.d.ui += data_due.eq(0)
        with m.If(requests.r_en):
            m.d.ui += [
                request.eq(requests.r_data),
                command_due.eq(requests.r_rdy),
                data_due.eq(requests.r_rdy & REQUEST(requests.r_data).write),
            ]

        m.submodules.controller = Instance(
            controller.MODULE,
            *((port.direction, port.name, self.pads[port.name]) for port in DDR3_PORTS),
            i_sys_clk_i=self.controller_clock,
            i_clk_ref_i=self.reference_clock,
            i_sys_rst=self.clocks_locked,  # active low
            o_ui_clk=ui.clk,
            o_ui_clk_sync_rst=ui.rst,
            o_init_calib_complete=calibrated,
            i_app_addr=Cat(Const(0, 3), request.line, Const(0)),  # of a 16-bit word, in rank 0
            i_app_cmd=Mux(request.write, COMMAND_WRITE, COMMAND_READ),
            i_app_en=commanding,
            o_app_rdy=command_ready,
            i_app_wdf_data=request.data,
            i_app_wdf_mask=~request.strobes,
            i_app_wdf_wren=data_due,
            i_app_wdf_end=data_due,
            o_app_wdf_rdy=data_ready,
            o_app_rd_data=replies.w_data,
            o_app_rd_data_valid=replies.w_en,
            i_app_sr_req=0,
            i_app_ref_req=0,
            i_app_zq_req=0,
        )
        m.d.comb += self.ready.eq(calibrated & ~ui.rst)
        return m
