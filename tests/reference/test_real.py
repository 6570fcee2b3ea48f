import numpy as np

from cnp.graph.geometry import Geometry, Shape, Subsample, View
from cnp.graph.real import RealGraph, RealLayer
from cnp.microcode.arithmetic import Function, Reduction
from cnp.reference import evaluate_real

ROW = np.array([-4.0, -1, -9, 2, 3, 7])


def run(place, length, **post):
    """One layer with the weight 2, over a batch of ROW and its negative."""
    keys = {"source": View("x"), "target": View("y"), "size": (1, 6), "channels": 1, "source_channels": 1}
    geometry = Geometry(**keys | place)
    layer = RealLayer(name="", geometry=geometry, weights=np.full((1, 1, 1, 1), 2), bias=np.ones(1), **post)
    graph = RealGraph({"x": Shape(1, 6, 1), "y": Shape(1, length, 1)}, [layer], ["x"], ["y"])
    return evaluate_real(graph, {"x": np.reshape([ROW, -ROW], (2, 1, 6, 1))})["y"].reshape(2, -1)


def test_a_max_leaves_out_the_padding():
    place = {"source": View("x", origin=(0, -1)), "kernel": (1, 2), "reduction": Reduction.MAX}
    assert run(place, 6).tolist() == [[-7, -1, -1, 5, 7, 15], [9, 9, 19, 19, -3, -5]]


def test_postprocessing_adds_the_operand_then_bends_clips_and_averages():
    place = {"operand": View("x", origin=(0, 3), step=(0, 0)), "subsample": Subsample((1, 3))}
    post = {"gain": np.array([0.5]), "function": Function.LEAKY, "slope": np.array([0.25]), "high": 10}
    np.testing.assert_allclose(run(place, 2, **post), [[-5.5 / 3, 8], [20 / 3, -2]])


def test_elements_that_no_layer_writes_are_nan():
    results = run({"target": View("y", step=(1, 2))}, 12)
    assert np.isnan(results[:, 1::2]).all()
    assert results[0, ::2].tolist() == (2 * ROW + 1).tolist()
