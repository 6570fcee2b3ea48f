"""Evaluates a fixed-point graph exactly. The RTL must give the same bits."""

from collections.abc import Iterator, Mapping

import numpy as np

from cnp.graph.fixed import FixedGraph, FixedLayer, States
from cnp.reference.postprocess import finish, subsample
from cnp.reference.windows import Array, apply_layer, last_uses


def evaluate(graph: FixedGraph, inputs: Mapping[str, States]) -> tuple[dict[str, States], int]:
    """The outputs for one sample [rows, columns, planes], and the number of saturated results."""
    tensors = {name: states[np.newaxis] for name, states in inputs.items()}
    saturated = sum(run_layers(graph, tensors))
    return {name: tensors[name][0] for name in graph.outputs}, saturated


def run_layers(graph: FixedGraph, tensors: dict[str, States]) -> Iterator[int]:
    """Runs one layer a step on a batch, and yields its count of saturations.

    `tensors` starts with the inputs and ends with the outputs. After a step it holds that layer's target.
    """
    samples = len(tensors[graph.inputs[0]])
    for name, states in graph.constants.items():
        tensors[name] = np.broadcast_to(states, (samples, *states.shape))
    finished = last_uses([layer.geometry for layer in graph.layers], graph.outputs)
    for layer, names in zip(graph.layers, finished, strict=True):
        target = layer.geometry.target.tensor
        if target not in tensors:
            tensors[target] = np.zeros((samples, *graph.tensors[target].shape), np.int16)
        yield _run_layer(layer, tensors)
        for name in names:
            del tensors[name]


def _run_layer(layer: FixedLayer, tensors: Mapping[str, States]) -> int:
    count = 0

    def tail(sums: Array, operand: Array | None) -> Array:
        nonlocal count
        whole = sums.astype(np.int64)
        results, saturated = finish(whole, operand, layer.constants, layer.function, layer.knots)
        count += int(np.count_nonzero(saturated))
        return subsample(results, layer.geometry.subsample)

    # Sums have 48 bits and doubles hold 53, so BLAS is exact in whatever order it adds.
    apply_layer(layer.geometry, layer.weights.astype(np.float64), tensors, tail, np.iinfo(np.int16).min)
    return count
