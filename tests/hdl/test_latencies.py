"""Measures in the RTL each latency that microcode/datapath.py states."""

from functools import cache

import pytest
from amaranth import Fragment, Module
from amaranth.lib import wiring
from amaranth.sim import Simulator

from cnp.hdl.accumulator import Accumulator
from cnp.hdl.convolver import Convolver
from cnp.hdl.dispatch import Dispatcher
from cnp.hdl.divider import Divider
from cnp.hdl.engine import Engine
from cnp.hdl.function import FunctionUnit, Shifter
from cnp.hdl.scratchpad import Scratchpad
from cnp.hdl.subsampler import Clipper, Subsampler
from cnp.microcode import datapath
from cnp.microcode.arithmetic import Function
from cnp.microcode.assembler import port_words
from cnp.microcode.commands import CHANNEL, DISPATCH, LAYER, PASS, TILE, Opcode
from cnp.microcode.machine import Machine

MACHINE = Machine(1, 4096, 64)
PATIENCE = 60


def simulate(design, *benches):
    simulator = Simulator(design)
    simulator.add_clock(1e-8)
    for bench in benches:
        simulator.add_testbench(bench)
    simulator.run()


def delay(block, steady, step, output):
    """Clocks from a step of some inputs, once the others have settled, to a change of the output."""
    seen = []

    async def bench(ctx):
        for changes in (steady, step):
            for name, value in changes.items():
                ctx.set(getattr(block, name), value)
            seen.clear()
            for _ in range(PATIENCE):
                seen.append(ctx.get(getattr(block, output)))
                await ctx.tick()

    simulate(block, bench)
    return next(clock for clock, value in enumerate(seen) if value != seen[0])


def scratchpad_write():
    block, seen = Scratchpad(MACHINE), []
    design = Fragment.get(block, None)
    (port,) = design.find_subfragment("bank_0").origins[0].write_ports

    async def bench(ctx):
        ctx.set(block.result, {"mask": 1})
        for _ in range(PATIENCE):
            seen.append(ctx.get(port.en))
            await ctx.tick()

    simulate(design, bench)
    return seen.index(1)


def scratchpad_read():
    block, seen = Scratchpad(MACHINE), []

    async def bench(ctx):
        ctx.set(block.operand.valid, 1)
        ctx.set(block.result, {"address": 100, "mask": 1, "words": [7]})
        await ctx.tick().repeat(PATIENCE)
        ctx.set(block.operand.payload, 100)
        for _ in range(PATIENCE):
            seen.append(ctx.get(block.words[0]))
            await ctx.tick()

    simulate(block, bench)
    return seen.index(7)


def revisit():
    """The least distance at which two sums for one address both count."""
    block, adds_up = Accumulator(), []

    async def bench(ctx):
        ctx.set(block.sum, 1)
        for distance in range(1, 10):
            totals = []
            ctx.set(block.address, distance)
            for clock in range(20):
                ctx.set(block.valid, clock in (0, distance))
                await ctx.tick()
                totals.append(ctx.get(block.total))
            if totals[-1] == 3:  # the two sums, and the one that is offered now
                adds_up.append(distance)

    simulate(block, bench)
    return min(adds_up)


@cache
def engine_events(function=Function.IDENTITY):
    """The clocks of what happens to two CONVOLVEs of two passes over one pixel. The second waits."""
    m, engine, dispatcher = Module(), Engine(MACHINE), Dispatcher()
    m.submodules.engine, m.submodules.dispatcher = engine, dispatcher
    wiring.connect(m, dispatcher.convolve, engine.command)
    m.d.comb += [dispatcher.done[1].eq(engine.done), engine.window_read.ready.eq(1)]
    layer = dict.fromkeys(("fold_columns", "subsample_rows", "subsample_columns"), 1) | {"function": function}
    stores = [*port_words(LAYER, layer).items()]
    stores += port_words(TILE, dict.fromkeys(("rows", "columns", "height", "width"), 1)).items()
    stores += 2 * [*port_words(DISPATCH, {"opcode": Opcode.CONVOLVE, "after_convolve": 1}).items()]
    header = dict.fromkeys(("taps", "reads", "groups", "lanes", "fresh", "release", "advance", "first"), 1)
    weight = (1).to_bytes(MACHINE.beat_bytes, "little")
    stream = PASS.to_bytes(header) + weight + PASS.to_bytes(header | {"last": 1, "final": 1}) + weight
    stream = 2 * (stream + CHANNEL.to_bytes({}))
    beats = [int.from_bytes(stream[at : at + 8], "little") for at in range(0, len(stream), 8)]

    design, events = Fragment.get(m, None), {}
    inside = design.find_subfragment("engine")
    window, accumulator, post = (
        inside.find_subfragment(name).origins[0] for name in ("window", "accumulator_0", "postprocessor")
    )
    watched = {
        "read": engine.window_read.valid,
        "uop": engine.active,
        "tap": window.taps[0],
        "total": accumulator.total,
        "release": post.release,
        "done": engine.done,
    }

    async def send(ctx, port, items):
        for item in items:
            ctx.set(port.payload, item)
            ctx.set(port.valid, 1)
            await ctx.tick().until(port.ready)
        ctx.set(port.valid, 0)

    async def bench(ctx):
        ctx.set(engine.words[0], 1)
        await send(ctx, engine.stream, beats)
        await send(ctx, dispatcher.port, [{"word": word, "value": value} for word, value in stores])

    async def watch(ctx):
        for clock in range(250):
            for name, signal in watched.items():
                events.setdefault(name, []).extend([clock] * bool(ctx.get(signal)))
            await ctx.tick()

    simulate(design, bench, watch)
    return events


def since_read(event, read=0):
    return engine_events()[event][0] - engine_events()["read"][read]


def gap(function):
    first, second, *_ = engine_events(function)["read"]
    return second - first - 1


ONES = [1] * datapath.TAPS
MEASURES = {
    "READ_LATENCY": scratchpad_read,
    "WRITE_LATENCY": scratchpad_write,
    "ISSUE_LATENCY": lambda: since_read("uop"),
    "WINDOW_LATENCY": lambda: since_read("tap"),
    "CASCADE_LATENCY": lambda: MEASURES["CONVOLVER_LATENCY"]() - delay(Convolver(), {}, {"addend": 1}, "sum"),
    "CONVOLVER_LATENCY": lambda: delay(Convolver(), {"weights": ONES}, {"words": [1]}, "sum"),
    "ACCUMULATOR_LATENCY": lambda: delay(Accumulator(), {}, {"sum": 1}, "total"),
    "ACCUMULATOR_LEAD": lambda: (
        delay(Accumulator(), {"valid": 1, "sum": 1, "first": 1}, {"first": 0}, "total")
        - MEASURES["ACCUMULATOR_LATENCY"]()
    ),
    "SHIFTER_LATENCY": lambda: delay(Shifter(), {}, {"total": 1}, "argument"),
    "FUNCTION_LATENCY": lambda: delay(FunctionUnit(), {}, {"argument": 1}, "result"),
    "DIVIDER_LATENCY": lambda: delay(Divider(), {"operand": 1}, {"argument": 1}, "result"),
    "CLIPPER_LATENCY": lambda: delay(Clipper(), {"high": 9}, {"result": 1}, "activation"),
    "SUBSAMPLER_LATENCY": lambda: delay(Subsampler(), {"merge": {"first": 1}}, {"activation": 1}, "merged"),
    "TOKEN_LATENCY": lambda: -since_read("done", read=2),
    "PASS_GAP": lambda: gap(Function.IDENTITY),
    "REVISIT_CLOCKS": revisit,
    "TOTAL_LATENCY": lambda: since_read("total"),
    "RELEASE_LATENCY": lambda: since_read("release"),
    "DONE_LATENCY": lambda: since_read("done", read=1),
}


@pytest.mark.parametrize(
    "name", [name for name in vars(datapath) if name.endswith(("LATENCY", "LEAD", "GAP", "CLOCKS"))]
)
def test_the_rtl_has_the_stated_latency(name):
    assert MEASURES[name]() == getattr(datapath, name)


def test_a_pass_that_divides_waits_for_the_divider():
    assert gap(Function.QUOTIENT) == datapath.PASS_GAP + datapath.DIVIDER_LATENCY
