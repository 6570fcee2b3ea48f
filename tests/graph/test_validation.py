from contextvars import Context
from dataclasses import replace

import numpy as np
import pytest

from cnp.compiler import passes
from cnp.graph.geometry import Geometry, Shape, Subsample, View
from cnp.graph.real import RealGraph, RealLayer
from cnp.graph.validation import InvalidGraph, validated
from cnp.microcode.arithmetic import Function, Reduction

GEOMETRY = Geometry(source=View("x"), target=View("y"), size=(6, 6), channels=2, source_channels=2)
LAYER = RealLayer(name="a", geometry=GEOMETRY, weights=np.ones((2, 2, 1, 1)), bias=np.zeros(2))


def graph(*layers):
    return RealGraph(dict.fromkeys("xyz", Shape(6, 6, 2)), [*layers, moved(target=View("z"))], ["x"], ["y"])


def moved(**changes):
    return replace(LAYER, geometry=replace(GEOMETRY, **changes))


def test_a_sound_graph_passes():
    sound = graph(LAYER)
    assert validated(sound, "") is sound


@pytest.mark.parametrize(
    ("layers", "mistake"),
    [
        ([moved(source=View("w"))], "unknown tensor"),
        ([moved(operand=View("y"))], "its own target"),
        ([moved(dilation=(0, 1))], "step or size of 0"),
        ([moved(subsample=Subsample((6, 1)))], "too many results"),
        ([moved(subsample=Subsample((4, 1)))], "unfinished"),
        ([moved(kernel=(3, 3))], "weights of the wrong shape"),
        ([replace(LAYER, bias=np.zeros(3))], "biases"),
        ([replace(LAYER, function=Function.TABLE)], "without the other"),
        ([replace(LAYER, slope=np.full(2, 2))], "slope"),
        ([moved(reduction=Reduction.MAX, kernel=(9, 9))], "too large a MAX"),
        ([moved(source=View("z"))], "reads what is not written"),
        ([moved(source=View("x", first_channel=1))], "reads what is not written"),
        ([moved(operand=View("z"))], "operand that is not written"),
        ([moved(operand=View("x", origin=(1, 0)))], "leaves a tensor"),
        ([moved(target=View("y", origin=(0, 1)))], "leaves a tensor"),
        ([LAYER, LAYER], "twice"),
        ([moved(size=(6, 5))], "'y' is written only in part"),
    ],
)
def test_each_mistake_is_named_with_its_pass(layers, mistake):
    with pytest.raises(InvalidGraph, match=f"pass culprit .*{mistake}"):
        validated(graph(*layers), "culprit")


def test_a_fixed_point_pass_is_validated_only_when_asked(classifier, monkeypatch):
    def overflowing(graph, machine):
        first, *rest = graph.layers
        constants = first.constants | {"shift": first.constants["shift"] + 32}
        return replace(graph, layers=[replace(first, constants=constants), *rest])

    monkeypatch.setattr(passes, "FIXED_PASSES", (overflowing,))
    given = classifier.program.graph, classifier.program.machine
    with pytest.raises(InvalidGraph, match=r"pass overflowing .* shift"):
        passes.plan(*given)
    assert Context().run(validated, overflowing(*given), "")
