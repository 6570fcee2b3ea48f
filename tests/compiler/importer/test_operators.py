"""Sizes and arrangements that ONNX's own cases do not reach."""

import numpy as np
import pytest

from cnp.microcode.arithmetic import Reduction


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("y = GlobalMaxPool(x)", (1, 2, 70, 131)),
        ("y = GlobalAveragePool(x)", (1, 2, 9001)),
        ("y = MaxPool <kernel_shape = [13, 13], pads = [6, 6, 6, 6]> (x)", (1, 3, 9, 15)),
        ("y = MaxPool <kernel_shape = [100], strides = [50], ceil_mode = 1> (x)", (1, 3, 420)),
        ("y = ReduceMax <keepdims = 0> (x, one)", (1, 7, 3, 4)),
        ("y = Softmax <axis = 1> (x)", (1, 5, 3, 4)),
    ],
)
def test_long_reductions(lowered, body, shape):
    lowered(body, x=shape, one=[1]).agrees()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("centring", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("scale", [0.13, 0.5, 1.7, 2, 8])
def test_resize_of_a_long_axis(lowered, mode, centring, scale):
    attributes = f'mode = "{mode}", coordinate_transformation_mode = "{centring}"'
    attributes += ", antialias = 1" * (mode != "nearest")
    lowered(f"y = Resize <{attributes}> (x, , scales)", x=(1, 2, 2, 150), scales=[1.0, 1, 1, scale]).agrees(
        1e-3
    )


def test_upsampling_by_a_whole_ratio_takes_few_layers(lowered):
    body = 'y = Resize <mode = "linear"> (x, , scales)'
    assert len(lowered(body, x=(1, 2, 60, 90), scales=[1.0, 1, 2, 2]).agrees().layers) == 6


def test_squeeze_and_excite(lowered):
    body = "g = GlobalAveragePool(x) c = Conv(g, w) h = HardSigmoid(c) y = Mul(h, x)"
    *_, last = lowered(body, x=(1, 6, 5, 7), w=(6, 6, 1, 1)).agrees().layers
    assert last.geometry.operand.step == (0, 0)


def test_a_channel_shuffle_of_two_branches_costs_no_layer(lowered):
    body = """a = Conv(x, w) b = Conv(x, v) j = Concat <axis = 1> (a, b) r = Reshape(j, split)
        t = Transpose <perm = [0, 2, 1, 3, 4]> (r) s = Reshape(t, joined)
        y = Conv <group = 12> (s, depthwise)"""
    shapes = {"w": (6, 3, 1, 1), "v": (6, 3, 1, 1), "depthwise": (12, 1, 3, 3)}
    network = lowered(body, x=(1, 3, 5, 5), split=[1, 2, 6, 5, 5], joined=[1, 12, 5, 5], **shapes).agrees()
    assert len(network.layers) == 3


def test_a_distribution_head_over_joined_scales(lowered):
    """As YOLOv8 ends: a Softmax and a 1x1 convolution on an axis that joins flattened images."""
    body = """a = Conv(x, w) b = Conv <strides = [2, 2]> (x, w) f = Reshape(a, flat) g = Reshape(b, flat)
        j = Concat <axis = 2> (f, g) r = Reshape(j, bins) t = Transpose <perm = [0, 2, 1, 3]> (r)
        s = Softmax <axis = 1> (t) y = Conv(s, v)"""
    network = lowered(
        body, x=(1, 3, 16, 16), w=(12, 3, 1, 1), v=(1, 4, 1, 1), flat=[1, 12, -1], bins=[1, 3, 4, -1]
    )
    assert not network.agrees().boundary.host_ops
    assert len(network.layers) < 40


@pytest.mark.parametrize(
    ("cell", "gates", "attributes"),
    [
        ("LSTM", 4, 'direction = "bidirectional"'),
        ("GRU", 3, 'direction = "bidirectional", linear_before_reset = 1'),
        ("GRU", 3, 'direction = "reverse", clip = 0.7'),
        (
            "LSTM",
            4,
            'activations = ["HardSigmoid", "Tanh", "Relu"], activation_alpha = [0.3]',
        ),
        ("RNN", 1, 'activations = ["Relu"]'),
    ],
)
@pytest.mark.parametrize("state", ["", "xstate", "state"])
def test_recurrent_cells(lowered, cell, gates, attributes, state):
    ways, rows = 1 + ("bidirectional" in attributes), 3 * gates
    states = f", , {state}" * bool(state) + f", {state}" * bool(state and cell == "LSTM")
    tensors = {"w": (ways, rows, 4), "r": (ways, rows, 3), "b": (ways, 2 * rows)} | (
        {state: (ways, 2, 3)} if state else {}
    )
    body = f"y, h = {cell} <hidden_size = 3, {attributes}> (x, w, r, b{states})"
    lowered(body, outputs="y h", x=(5, 2, 4), **tensors).agrees()


def test_attention(lowered):
    body = """q = MatMul(x, w) h = Reshape(q, heads) a = Transpose <perm = [1, 0, 2]> (h)
        b = Transpose <perm = [1, 2, 0]> (h) s = MatMul(a, b) p = Softmax(s) y = MatMul(p, a)"""
    lowered(body, x=(1, 5, 4), w=(4, 6), heads=[5, 2, 3]).agrees()


@pytest.mark.parametrize("other", ["w", "xw"])
@pytest.mark.parametrize("equation", ["nchw,dch->ndw", "nchw,dch->whnd"])
def test_einsum(lowered, equation, other):
    lowered(
        f'y = Einsum <equation = "{equation}"> (x, {other})', x=(2, 3, 4, 5), **{other: (6, 3, 4)}
    ).agrees()


def test_assignment_to_a_slice_between_layers(lowered):
    body = "c = Conv(x, w) s = Gather <axis = 1> (c, one) t = Tanh(s) a = ScatterND(c, at, t) y = Conv(a, w)"
    lowered(body, x=(1, 3, 5, 5), w=(3, 3, 2, 2), one=[1], at=[[[0, 2]]]).agrees()


@pytest.mark.parametrize("exponent", [-2.0, -0.75, -0.5, 1 / 3, 1.5, 3.0, 5.0])
def test_powers(lowered, exponent):
    lowered("s = Softplus(x) y = Pow(s, exponent)", x=(1, 2, 3, 4), exponent=exponent).agrees()


def test_a_quantiser_between_layers_clips(lowered):
    body = "c = Conv(x, w) q = QuantizeLinear(c, s, zero) d = DequantizeLinear(q, s, zero) y = Conv(d, w)"
    network = lowered(body, x=(1, 3, 6, 6), w=(3, 3, 1, 1), s=0.004, zero=np.array(28, np.int8)).agrees(0.02)
    first, _ = network.layers
    assert (first.low, first.high) == pytest.approx((-156 * 0.004, 99 * 0.004))


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_a_pool_of_one_pixel_is_a_copy(lowered, kind):
    body = f"y = {kind} <kernel_shape = [1, 1], strides = [2, 2]> (x)"
    (layer,) = lowered(body, x=(1, 3, 6, 6)).agrees().layers
    assert layer.geometry.reduction == Reduction.CONVOLVE
