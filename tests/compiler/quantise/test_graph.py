"""Graphs written by hand are quantised, and compared with their float selves on unseen inputs."""

from dataclasses import replace

import numpy as np
import pytest

from cnp.compiler.precision.gating import split_gates
from cnp.compiler.quantise import quantise
from cnp.graph.geometry import Geometry, Shape, Subsample, View
from cnp.graph.real import RealGraph, RealLayer
from cnp.microcode.arithmetic import Function, Reduction
from cnp.microcode.commands import CHANNEL
from cnp.microcode.errors import CnpError
from cnp.reference import evaluate, evaluate_real
from cnp.reference.ports import quantise_input, real_values

SHAPE = Shape(6, 6, 4)
ONES = np.ones(4)


def layer(source, target, weights=ONES, bias=0.0, place=None, **post):
    """A 1x1 layer: channel by channel for a vector of weights, and dense for a matrix."""
    weights = np.asarray(weights, float)
    keys = {"source": View(source), "target": View(target), "size": SHAPE[:2], "channels": 4}
    keys |= {"source_channels": 4, "groups": 4 if weights.ndim == 1 else 1}
    if "operand" in post:
        keys["operand"] = View(post.pop("operand"))
    geometry = Geometry(**keys | (place or {}))
    weights = weights.reshape(geometry.weight_shape)
    return RealLayer(name=target, geometry=geometry, weights=weights, bias=bias * ONES, **post)


def chain(*layers, **shapes):
    names = ["x", *(each.geometry.target.tensor for each in layers)]
    return RealGraph(dict.fromkeys(names, SHAPE) | shapes, list(layers), ["x"], names[-1:])


def draw(count, seed=0, gain=1.0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, *SHAPE)) * gain


def matrix(seed):
    return np.random.default_rng(seed).normal(0, 0.5, (4, 4))


def calibrated(graph, inputs=None, **options):
    fixed = quantise(graph, [{"x": x} for x in (draw(16) if inputs is None else inputs)], **options)
    for each in fixed.layers:
        for channel in range(each.geometry.channels):
            CHANNEL.encode({field.name: each.constants[field.name][channel] for field in CHANNEL.fields})
        taps = np.prod(each.geometry.kernel) if each.geometry.reduction == Reduction.SUM else 1
        gains = np.abs(each.weights.astype(int)).sum((1, 2, 3)) * taps + np.abs(each.constants["gain"])
        assert (gains * 32768 + np.abs(each.constants["bias"]) < 2**47).all()
        assert each.breakpoints is None or np.abs(np.diff(each.breakpoints.astype(int))).max() < 2**15
    return fixed


def compare(graph, fixed, inputs):
    """The decibels of the worst channel, and the saturations."""
    (name,) = graph.outputs
    runs = [evaluate(fixed, {"x": quantise_input(x, fixed.tensors["x"])[0]}) for x in inputs]
    got = np.array([real_values(fixed, outputs)[name] for outputs, _ in runs])
    wanted = evaluate_real(graph, {"x": inputs})[name]
    powers = [np.sum(values**2, (0, 1, 2)) + 1e-100 for values in (wanted, wanted - got)]
    return np.min(10 * np.log10(powers[0] / powers[1])), sum(count for _, count in runs)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def table(curve, gain=1.0, bias=0.0):
    return chain(layer("x", "y", gain * ONES, bias, function=Function.TABLE, curve=curve))


def thirds(**post):
    place = {"subsample": Subsample((3, 3))}
    return chain(layer("x", "y", matrix(0), 1, place, **post), y=Shape(2, 2, 4))


def half(origin):
    return {"size": (3, 6), "target": View("y", origin=(origin, 0))}


FAR_APART = np.array([1e4, 1, 1e-4, 1])
GRAPHS = {
    "channels far apart": chain(
        layer("x", "a", matrix(0) * FAR_APART[:, None], low=0), layer("a", "y", matrix(1) / FAR_APART)
    ),
    "residual of another scale": chain(
        layer("x", "a", 500 * matrix(0)), layer("a", "y", matrix(1) / 300, operand="x", gain=ONES)
    ),
    "leaky": chain(layer("x", "y", matrix(0), function=Function.LEAKY, slope=np.array([0, 0.1, -1, 1.9]))),
    "product": chain(
        layer("x", "a", 90 * matrix(0)), layer("x", "y", operand="a", function=Function.PRODUCT)
    ),
    "quotient": chain(layer("x", "a", bias=3), layer("x", "y", operand="a", function=Function.QUOTIENT)),
    "root": chain(layer("x", "y", 50 * ONES, 60, function=Function.ROOT)),
    "average of nine": thirds(),
    "average of nine tanhs": thirds(function=Function.TABLE, curve=np.tanh),
    "tanh of small arguments": table(np.tanh, 1e-3),
    "tanh of large arguments": table(np.tanh, 30),
    "sigmoid": table(sigmoid, 12),
    "silu": table(lambda x: x * sigmoid(x), 20),
    "hardswish": table(lambda x: x * np.clip(x / 6 + 0.5, 0, 1), 20),
    "exp": table(np.exp, 4),
    "log": table(np.log, 1, 1.5),
    "two layers write the same channels": chain(
        layer("x", "y", matrix(0), place=half(0), function=Function.TABLE, curve=np.tanh),
        layer("x", "y", 3 * matrix(1), place=half(3)),
    ),
    "dead channels": chain(
        layer("x", "a", [1, 0, 1, 0], -ONES * [0, 1, 9, 0], low=0), layer("a", "y", matrix(1))
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_every_channel_is_accurate_on_unseen_inputs(name):
    decibels, saturated = compare(GRAPHS[name], calibrated(GRAPHS[name]), draw(4, seed=1))
    assert decibels > 58
    assert saturated == 0


@pytest.mark.parametrize(("residual", "layers"), [({}, 2), ({"operand": "x", "gain": ONES}, 3)])
def test_a_gate_keeps_the_knee_of_channels_far_apart(residual, layers):
    post = {"function": Function.TABLE, "curve": lambda x: x * (1 + np.tanh(x / 2)) / 2, "high": 250}
    first = layer("x", "y", [300, 1, 3, 1], 0.1, {"subsample": Subsample((2, 3))}, **post, **residual)
    graph = chain(first, y=Shape(3, 2, 4))
    gated = split_gates(graph)
    assert len(gated.layers) == layers
    np.testing.assert_allclose(*(evaluate_real(each, {"x": draw(2)})["y"] for each in (graph, gated)))
    assert compare(graph, calibrated(graph), draw(4, seed=1))[0] < 40
    assert compare(graph, calibrated(gated), draw(4, seed=1))[0] > 60


@pytest.mark.parametrize("curve", [np.tanh, np.exp, np.log, np.sin, np.square, lambda x: np.logaddexp(x, 0)])
def test_other_curves_have_no_gate(curve):
    graph = table(curve)
    assert split_gates(graph) is graph


def test_random_magnitudes_fit_the_formats():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        gains = 10.0 ** rng.integers(-7, 7, (4, 4)) * (rng.random((4, 4)) < 0.8)
        function = Function(rng.choice([0, 2, 3, 5]))
        second = {"operand": "x", "gain": gains[2], "function": function, "curve": np.tanh}
        graph = chain(
            layer("x", "a", matrix(0) * gains[0], gains[3] / 1e3, low=0),
            layer("a", "y", matrix(1) * gains[1][:, None], -gains[0], **second),
        )
        assert compare(graph, calibrated(graph), draw(16))[1] == 0, seed


def test_headroom_is_four_and_beyond_it_saturation_is_counted():
    graph = chain(layer("x", "y", np.ones((4, 4))))
    alternating = draw(16)[..., :1] * [1, -1, 1, -0.9]
    fixed = calibrated(graph, alternating)
    assert compare(graph, fixed, 3.9 * alternating)[1] == 0
    assert compare(graph, fixed, 3.9 * np.abs(alternating))[1] > 0


@pytest.mark.parametrize("post", [{"low": 0, "high": 6}, {"function": Function.TABLE, "curve": np.tanh}])
def test_bounded_results_have_no_headroom_and_never_saturate(post):
    graph = chain(layer("x", "y", 40 * matrix(0), **post))
    fixed = calibrated(graph)
    np.testing.assert_allclose(fixed.tensors["y"].scale * 32767, post.get("high", 1), rtol=1e-4)
    assert compare(graph, fixed, draw(4, gain=3.9))[1] == 0


def test_a_table_counts_only_the_side_where_its_curve_moves():
    graph = table(np.exp, 14)
    fixed = calibrated(graph)
    assert compare(graph, fixed, -np.abs(draw(2, gain=3)))[1] == 0
    assert compare(graph, fixed, np.abs(draw(2, gain=3)))[1] > 0


def test_a_channel_that_calibration_hardly_woke_has_room():
    graph = chain(layer("x", "y", bias=np.array([0, 0, 0, -0.99]), low=0))
    assert compare(graph, calibrated(graph), draw(4, gain=2))[1] == 0


def test_a_tiny_divisor_is_not_rounded_to_zero():
    spread = layer("x", "a", low=1e-9)
    graph = chain(spread, layer("a", "y", bias=-1e-9, operand="a", function=Function.QUOTIENT))
    fixed = calibrated(graph)
    outputs, saturated = evaluate(fixed, {"x": np.zeros(SHAPE, np.int16)})
    assert saturated == 0
    assert np.abs(real_values(fixed, outputs)["y"]).max() < 1.1


@pytest.mark.parametrize("reduction", [Reduction.MAX, Reduction.SUM])
def test_a_pool_has_the_same_integers_for_every_channel(reduction):
    place = {"reduction": reduction, "kernel": (3, 3), "size": (4, 4)}
    first = layer("x", "a", matrix(0) * FAR_APART[:, None], low=0)
    graph = chain(first, layer("a", "y", ONES / 9, place=place), y=Shape(4, 4, 4))
    fixed = calibrated(graph)
    pool = fixed.layers[1]
    assert all(np.ptp(values) == 0 for values in (pool.weights, *pool.constants.values()))
    assert compare(graph, fixed, draw(4, seed=1))[0] > 65


def test_zero_weights_stay_zero_and_the_others_use_their_bits():
    weights = matrix(0) * np.tri(4)
    (fixed,) = calibrated(chain(layer("x", "y", weights))).layers
    np.testing.assert_array_equal(fixed.weights.squeeze() == 0, weights == 0)
    assert (np.abs(fixed.weights).max(1) >= 2**14).all()


@pytest.mark.parametrize(("limits", "bits"), [((0, 255), 16), ((-128, 127), 8)])
def test_integer_inputs_are_exact(limits, bits):
    inputs = np.random.default_rng(0).integers(*limits, (4, *SHAPE), endpoint=True)
    tensor = calibrated(thirds(), inputs, activation_bits=8, integers={"x": limits}).tensors["x"]
    assert tensor.bits == bits
    np.testing.assert_array_equal(quantise_input(inputs, tensor)[0] * tensor.scale, inputs)


def test_activations_of_eight_bits_fit_a_byte_even_when_they_saturate():
    graph = GRAPHS["channels far apart"]
    fixed = calibrated(graph, activation_bits=8)
    assert 25 < compare(graph, fixed, draw(4, seed=1))[0] < 50
    fixed.outputs = ["a", "y"]
    outputs, _ = evaluate(fixed, {"x": quantise_input(draw(1, gain=99)[0], fixed.tensors["x"])[0]})
    assert all((activations == activations.astype(np.int8)).all() for activations in outputs.values())


def test_constants_take_part():
    graph = chain(layer("x", "y", operand="map", gain=ONES), map=SHAPE)
    graph.constants["map"] = draw(1, seed=5)[0] * [9, 1, 0, 1e-3]
    assert compare(graph, calibrated(graph), draw(4, seed=1))[0] > 70


@pytest.mark.parametrize(
    ("graph", "inputs", "message"),
    [
        (thirds(), [], "no calibration data"),
        (thirds(), np.ones((3, *SHAPE)), "calibration data is constant"),
        (thirds(), draw(2) * np.inf, "holds NaN or infinite"),
        (
            chain(replace(layer("x", "y"), bias=ONES * np.nan)),
            draw(2),
            "layer 'y' has NaN or infinite weights",
        ),
        (table(np.log), draw(2), "layer 'y' gives NaN"),
    ],
)
def test_refusals(graph, inputs, message):
    with pytest.raises(CnpError, match=message):
        calibrated(graph, inputs)
