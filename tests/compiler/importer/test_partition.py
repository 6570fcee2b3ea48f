"""What the host takes, and what is refused."""

from pathlib import Path

import numpy as np
import pytest

from cnp.compiler.importer import ModelError, UnsupportedModel
from cnp.compiler.importer.support import support_tables

SMALL = {"x": (1, 3, 6, 6), "w": (3, 3, 1, 1)}


@pytest.mark.parametrize(
    ("rest", "host_ops"),
    [
        ("y = Softmax(c)", ["Softmax"]),
        ("s = Sigmoid(c) a = ArgMax <axis = 1> (s) y = Cast <to = 6> (a)", ["ArgMax", "Cast"]),
        ("s = Softmax(c) y = Conv(s, w)", []),
        ("s = Softmax(c) y = Sqrt(s)", []),
        ("r = Relu(c) y = NonZero(r)", ["NonZero"]),
        ("f = Floor(c) y = Add(f, x)", ["Floor", "Add"]),
    ],
)
def test_the_host_subgraph(lowered, rest, host_ops):
    assert lowered(f"c = Conv(x, w) {rest}", **SMALL).agrees().boundary.host_ops == host_ops


def test_an_integer_input_of_the_host_subgraph_stays_on_the_host(lowered):
    body = "c = Conv(x, w) s = Cast <to = 1> (xsize) y = Mul(c, s)"
    boundary = lowered(body, xsize=np.array([640]), **SMALL).agrees().boundary
    assert [feed.port.name for feed in boundary.feeds] == ["x"]


def test_outputs_that_are_constant_or_an_input(lowered):
    lowered("c = Conv(x, w) s = Shape(c) i = Identity(x)", outputs="s c x i", **SMALL).agrees()


def test_the_host_repeats_nothing(lowered):
    network = lowered("c = Conv(x, w) y = Tile(c, times)", times=[1, 2, 1, 2], **SMALL).agrees()
    assert sum(np.prod(network.graph.tensors[name]) for name in network.graph.outputs) == 4 * 3 * 6 * 6


def refusals(lowered, body, **tensors):
    with pytest.raises(UnsupportedModel) as caught:
        lowered(body, **tensors)
    return [line.strip() for line in str(caught.value).splitlines()[1:-1]]


def test_every_offending_node_is_listed_at_once(lowered):
    body = """[floor] f = Floor(x) c = Conv(f, w) [power] m = Pow(c, c) [own] k = own.Thing(m)
        s = Shape(k) z = ConstantOfShape(s) r = Add(k, z)
        [volume] v = Conv(xvolume, cube) [dynamic] d = Conv(x, xkernel) y = Conv(r, w) a = ArgMax(y)"""
    shapes = {"xvolume": (1, 1, 2, 2, 2), "cube": (1, 1, 1, 1, 1), "xkernel": (3, 3, 1, 1)}
    assert refusals(lowered, body, outputs="a v d", **shapes, **SMALL) == [
        "Floor 'floor': The device has no such operator.",
        "Pow 'power': `Y` must be constant.",
        "own.Thing 'own': The operator is not part of ONNX at the model's opset.",
        "Conv 'volume': There must be one or two spatial dimensions.",
        "Conv 'dynamic': `W`, `B` must be constant.",
    ]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_weights_must_be_finite(lowered, bad):
    weights = np.full(SMALL["w"], bad, np.float32)
    lines = refusals(
        lowered, "a = Conv(x, bad) b = Conv(a, w) y = Mul(b, worse)", bad=weights, worse=float(bad), **SMALL
    )
    assert lines == ["Conv 'a': Its constants must be finite.", "Mul 'y': Its constants must be finite."]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Conv(x, other)", "must match the number of channels"),
        ("c = Conv(x, w) y = Add(c, other)", "not valid"),
        ("c = Conv(x, w) y = PRelu(c, other)", "not valid"),
        ("r = Reshape(x, shape) y = Conv(r, w)", "not valid"),
        ("c = Conv(x, large) y = Conv(c, w)", "must not be empty"),
    ],
)
def test_shapes_that_do_not_fit(lowered, body, reason):
    (line,) = refusals(lowered, body, other=(2, 5, 1, 1), large=(3, 3, 9, 9), shape=[1, 3, 5, 5], **SMALL)
    assert reason in line


def test_a_model_with_nothing_to_compute(lowered):
    with pytest.raises(ModelError, match="nothing to compile"):
        lowered("y = Shape(x)", **SMALL)


def test_the_manual_has_the_current_tables():
    manual = (Path(__file__).parents[3] / "docs" / "operators.md").read_text(encoding="utf-8")
    assert support_tables() in manual, "paste in the output of `python -m cnp.compiler.importer.support`"
