"""The CONVOLVE unit: one pipeline from the address generator to post-processing."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cnp.hdl import postprocess
from cnp.hdl.accumulator import Accumulator
from cnp.hdl.address_generator import AddressGenerator
from cnp.hdl.convolver import SUM, Convolver
from cnp.hdl.dispatch import CONVOLVE
from cnp.hdl.function import TABLE_WRITE
from cnp.hdl.issue import Issue
from cnp.hdl.parts import ACTIVATION, Block, Delays, activations, register
from cnp.hdl.scratchpad import read_request, result_write
from cnp.hdl.weight_buffer import WeightBuffer
from cnp.hdl.weights import WeightLoader
from cnp.hdl.window import Window
from cnp.microcode import datapath
from cnp.microcode.machine import Machine

# Stages, from the window's last read.
UOP_AT = datapath.ISSUE_LATENCY
TAPS_AT = datapath.WINDOW_LATENCY
ADDEND_AT = TAPS_AT + datapath.CASCADE_LATENCY
ACCUMULATOR_AT = TAPS_AT + datapath.CONVOLVER_LATENCY - datapath.ACCUMULATOR_LEAD
POSTPROCESS_AT = datapath.TOTAL_LATENCY - postprocess.TOTAL_AT
OPERAND_AT = ADDEND_AT - 4
OPERAND_READ_AT = OPERAND_AT - 1 - datapath.READ_LATENCY  # a prime, so it seldom meets a later window's read


class Engine(Block):
    """Nothing after the address generator ever stalls: a clock that it cannot use becomes a bubble."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            machine,
            command=In(stream.Signature(CONVOLVE)),  # held until its last read
            stream=In(stream.Signature(machine.bus_bits)),  # the commands' weight streams, beat by beat
            table=In(TABLE_WRITE),  # from a LOAD
            window_read=Out(read_request(machine)),  # stage 0
            operand_read=Out(read_request(machine)),  # stage OPERAND_READ_AT; never refused
            words=In(activations(machine.banks)),  # READ_LATENCY after either read
            write=Out(result_write(machine)),  # never refused
            done=Out(1),  # stage DONE_LATENCY of a command's last uop
            saturated=Out(range(machine.lanes + 1)),  # results that count as clipped, in one clock
            active=Out(1),  # a uop is issued
            starved=Out(1),  # a command is ready, and its weights are not
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        machine = self.machine
        m.submodules.weight_loader = loader = WeightLoader(machine)
        m.submodules.weight_buffer = weights = WeightBuffer(machine)
        m.submodules.address_generator = addresses = AddressGenerator(machine)
        m.submodules.issue = issue = Issue(machine)
        m.submodules.window = window = Window(machine)
        m.submodules.postprocessor = post = postprocess.Postprocessor(machine)
        wiring.connect(m, wiring.flipped(self.stream), loader.i)
        wiring.connect(m, wiring.flipped(self.command), addresses.command)
        wiring.connect(m, loader.passes, addresses.passes)
        wiring.connect(m, addresses.read, wiring.flipped(self.window_read))
        wiring.connect(m, addresses.pixel, issue.pixel)

        uops, valid = Delays(m, issue.uop, "uop", UOP_AT), Delays(m, issue.valid, "valid", UOP_AT, reset=True)
        fetching = Delays(m, issue.valid & issue.uop.read_operand, "fetching", UOP_AT, reset=True)
        m.d.comb += [
            weights.write.eq(loader.write),
            weights.slot.eq(uops[TAPS_AT].slot),
            weights.stage_slots.sum.eq(uops[OPERAND_AT].slot),
            *(weights.stage_slots[stage].eq(post.slots[stage]) for stage, _ in post.slots.shape()),
            window.read.eq(addresses.shift),
            window.words.eq(self.words),
            self.operand_read.valid.eq(fetching[OPERAND_READ_AT]),
            self.operand_read.payload.eq(uops[OPERAND_READ_AT].operand),
            post.valid.eq(valid[POSTPROCESS_AT]),
            post.uop.eq(uops[POSTPROCESS_AT]),
            post.constants.eq(weights.constants),
            post.table.eq(self.table),
            loader.release.eq(post.release),
            self.write.eq(post.write),
            self.done.eq(post.done),
            self.saturated.eq(post.saturated),
            self.active.eq(issue.valid),
            self.starved.eq(self.command.valid & ~loader.passes.valid),
        ]

        # One read brings the operands of several kernel sets, which then move up a set a clock.
        set_bits = machine.lanes * ACTIVATION.width
        line = Signal(machine.banks // machine.lanes * set_bits, name=f"s{OPERAND_AT}_line", reset_less=True)
        m.d.sync += line.eq(Mux(fetching[OPERAND_AT - 1], self.words.as_value(), line >> set_bits))
        operands = Delays(m, activations(machine.lanes)(line[:set_bits]), "operands", OPERAND_AT)
        m.d.comb += post.operands.eq(operands[POSTPROCESS_AT + postprocess.OPERAND_AT])

        for lane, (channel, kernel) in enumerate(zip(weights.constants, weights.weights, strict=True)):
            m.submodules[f"convolver_{lane}"] = convolver = Convolver()
            m.submodules[f"accumulator_{lane}"] = accumulator = Accumulator()
            operand = operands[OPERAND_AT + 1][lane]
            scaled = register(m, operand * channel.gain, f"s{ADDEND_AT - 2}_scaled_operand_{lane}")
            bias = register(m, channel.bias, f"s{ADDEND_AT - 2}_bias_{lane}")
            addend = register(m, scaled + bias, f"s{ADDEND_AT - 1}_addend_{lane}", SUM)
            addend = register(m, Mux(uops[ADDEND_AT - 1].last, addend, 0), f"s{ADDEND_AT}_addend_{lane}", SUM)
            m.d.comb += [
                convolver.words.eq(window.taps),
                convolver.weights.eq(kernel),
                convolver.addend.eq(addend),
                accumulator.valid.eq(valid[ACCUMULATOR_AT]),
                accumulator.address.eq(uops[ACCUMULATOR_AT].accumulator),
                accumulator.first.eq(uops[ACCUMULATOR_AT].first),
                accumulator.sum.eq(convolver.sum),
                post.totals[lane].eq(accumulator.total),
            ]
        return m
