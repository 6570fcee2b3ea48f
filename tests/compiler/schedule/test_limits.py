"""Layers that reach beyond what a command can count are exact all the same."""

from dataclasses import replace

import numpy as np
import pytest

from cnp.compiler.passes import plan, schedule
from cnp.graph.geometry import View
from cnp.microcode.arithmetic import Function, Reduction
from cnp.microcode.commands import LAYER
from cnp.microcode.machine import Machine
from cnp.tools.verify.graphs import random_activations
from cnp.tools.verify.large import LargeMaker
from cnp.tools.verify.limits import Outline, Side
from cnp.tools.verify.trial import Trial

CRAMPED = Machine(4, 8192)
FAR = 1 << 16  # columns of 16 channels, at which a place in a row leaves its counter
OUTLINES = {
    "padding above": Outline(Side(18, stride=2200, before=17 * 2200), Side(2), 2, 3),
    "padding below": Outline(Side(18, stride=2200, after=17 * 2200), Side(2), 2, 3),
    "padding left": Outline(Side(2), Side(66, stride=1024, before=65 * 1024), 16, 3),
    "padding right": Outline(Side(2), Side(3, stride=FAR, after=2 * FAR), 16, 3),
    "padding right of a sum in parts": Outline(Side(), Side(3, stride=512, after=1024), 16384, 1),
    "dilation across": Outline(Side(2), Side(2, 3, dilation=FAR, before=FAR, after=FAR), 16, 3),
    "dilation of a sum": Outline(
        Side(2), Side(2, 3, dilation=FAR, after=2 * FAR), 16, 0, False, Reduction.SUM
    ),
    "stride down": Outline(Side(3, stride=4096), Side(2), 2, 3),
    "pooled stride down": Outline(Side(2, stride=4096, merged=2), Side(2), 2, 3),
    "pooled patches": Outline(Side(1, 32, 32, merged=4), Side(1, 32, 32, merged=4), 3, 5),
}


def graph_of(outline):
    maker = LargeMaker(1, CRAMPED)
    made = [maker.given(outline.source)]
    maker.stack(outline, made, Function.IDENTITY)
    return replace(maker.graph, outputs=made[1:])


def failure(graph):
    rng = np.random.default_rng(0)
    inputs = {name: random_activations(graph.tensors[name], rng) for name in graph.inputs}
    return Trial(graph, schedule(graph, CRAMPED), CRAMPED, inputs).judge("").failure


@pytest.mark.parametrize("name", OUTLINES)
def test_a_layer_beyond_a_counter_is_exact(name):
    assert failure(graph_of(OUTLINES[name])) == ""


@pytest.mark.parametrize(
    "outline",
    [Outline(Side(2, 2, dilation=3000), Side(2), 4, 4), Outline(Side(), Side(), 10_000, 4)],
    ids=["by rows", "by channels"],
)
def test_a_sum_in_parts_may_take_its_operand_from_its_own_source(outline):
    graph = graph_of(outline)
    (layer,) = graph.layers
    geometry = replace(layer.geometry, operand=View(layer.geometry.source.tensor))
    constants = layer.constants | {"gain": 1 << layer.constants["shift"] - 1}
    assert failure(replace(graph, layers=[replace(layer, geometry=geometry, constants=constants)])) == ""


def test_lanes_write_no_farther_apart_than_a_command_can_say():
    machine, columns = Machine(4, 1 << 19), 66_000
    maker = LargeMaker(1, machine)
    made = [maker.given(Outline(Side(), Side(columns), 1, 1).source)]
    maker.stack(Outline(Side(), Side(columns), 1, 2), made, Function.IDENTITY)
    maker.sparse = True
    maker.stack(Outline(Side(), Side(columns - 31, 32), 2, 1), made, Function.IDENTITY)
    commands = plan(replace(maker.graph, outputs=made[2:]), machine).commands
    skips = [command.settings["target_lane_skip"] for command in commands if command.settings]
    assert 0 < max(skips) <= LAYER["target_lane_skip"].values[-1]
