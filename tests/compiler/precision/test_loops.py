"""Streaming models keep their state on the device, and do not drift."""

import numpy as np
import pytest

SIZE = 6
RNG = np.random.default_rng(0)


def weights(*shape, gain=1.0):
    return np.float32(gain * RNG.normal(size=shape) / np.sqrt(shape[-1]))


def slow_bias(gates, slow):
    """One gate stays nearly open, so the cell remembers for hundreds of steps."""
    bias = np.zeros((1, 2 * gates, SIZE), np.float32)
    bias[0, slow] = np.linspace(3, 8, SIZE)
    return bias.reshape(1, -1)


VECTOR, CELL = (1, SIZE), (1, 1, SIZE)
LOOPS = {
    "a leaky integrator": (
        "a = Mul(x_mean, leak)  b = Mul(x, rest)  mean = Add(a, b)  c = Sub(mean, level)  y = Abs(c)",
        dict(leak=0.999, rest=0.001, level=0.0, outputs="y mean"),
        {"mean": "x_mean"},
        {"x_mean": VECTOR},
    ),
    "a sum whose fraction matters": (
        "a = Mul(x, x)  b = Add(a, one)  total = Add(x_total, b)  c = Sub(total, x_total)  y = Tanh(c)",
        dict(one=0.1, outputs="y total"),
        {"total": "x_total"},
        {"x_total": VECTOR},
    ),
    "an LSTM": (
        's = Unsqueeze(x, first)  all, h, c = LSTM<hidden_size=6>(s, w, r, b, "", x_h, x_c)  '
        "y = MatMul(h, v)",
        dict(
            first=[0],
            w=weights(1, 4 * SIZE, SIZE),
            r=weights(1, 4 * SIZE, SIZE, gain=0.3),
            b=slow_bias(4, 2),
            v=weights(SIZE, SIZE),
            outputs="y h c",
        ),
        {"h": "x_h", "c": "x_c"},
        {"x_h": CELL, "x_c": CELL},
    ),
    "a GRU whose state is its result": (
        's = Unsqueeze(x, first)  all, y = GRU<hidden_size=6>(s, w, r, b, "", x_h)',
        dict(
            first=[0], w=weights(1, 3 * SIZE, SIZE), r=weights(1, 3 * SIZE, SIZE, gain=0.3), b=slow_bias(3, 0)
        ),
        {"y": "x_h"},
        {"x_h": CELL},
    ),
    "a convolution's past": (
        "s = Unsqueeze(x, last)  j = Concat<axis=2>(x_past, s)  past = Slice(j, one, end, last)  "
        "y = Conv(j, w)",
        dict(last=[2], one=[1], end=[5], w=weights(3, SIZE, 5), outputs="y past"),
        {"past": "x_past"},
        {"x_past": (1, SIZE, 4)},
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_error_does_not_pile_up(tried, name):
    body, constants, feedback, states = LOOPS[name]
    steps = np.random.default_rng(1).normal(0.3, 1, (1200, SIZE))
    trial = tried(body, seen=600, settings={"feedback": feedback}, states=states, x=steps, **constants)
    assert trial.accuracy.good and trial.accuracy.samples == 600
    assert trial.decibels(rows=slice(-100, None)) >= 40
    trial.assert_exact_in_the_rtl(6)
