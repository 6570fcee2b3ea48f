import numpy as np
import pytest

from cnp.graph.fixed import FixedGraph, FixedTensor
from cnp.graph.geometry import Shape
from cnp.reference.ports import quantise_input, real_values


@pytest.mark.parametrize(
    ("bits", "expected", "count"),
    [(16, [[3, -1], [127, -128], [128, -129], [32767, -32768]], 2), (8, [[3, -1], *[[127, -128]] * 3], 4)],
)
def test_inputs_are_rounded_by_channel_then_clipped_and_counted(bits, expected, count):
    tensor = FixedTensor(Shape(1, 4, 2), np.array([0.5, 2.0]), bits)
    real = np.array([[[1.3, -2.9], [63.7, -256.9], [64, -258], [3e38, -3e38]]], np.float32)
    activations, clipped = quantise_input(real, tensor)
    assert (activations.dtype, activations[0].tolist(), clipped) == (np.int16, expected, count)
    reals = real_values(FixedGraph({"x": tensor}, [], [], []), {"x": activations})
    assert reals["x"][0, 0].tolist() == [1.5, -2.0]
