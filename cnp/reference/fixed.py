"""Evaluates a fixed-point graph exactly. The RTL must give the same bits."""

from collections.abc import Iterator, Mapping

import numpy as np

from cnp.graph.fixed import Activations, FixedGraph, FixedLayer
from cnp.reference.postprocess import finish, subsample
from cnp.reference.windows import Array, apply_layer, last_uses


def evaluate(graph: FixedGraph, inputs: Mapping[str, Activations]) -> tuple[dict[str, Activations], int]:
    """The outputs for one sample [rows, columns, channels], and the number of saturated results."""
    tensors = {name: activations[np.newaxis] for name, activations in inputs.items()}
    saturated = sum(run_layers(graph, tensors))
    return {name: tensors[name][0] for name in graph.outputs}, saturated


def run_layers(graph: FixedGraph, tensors: dict[str, Activations]) -> Iterator[int]:
    """Runs one layer a step on a batch, and yields its count of saturations.

    `tensors` starts with the inputs and ends with the outputs. After a step it holds that layer's target.
    """
    samples = len(tensors[graph.inputs[0]])
    for name, activations in graph.constants.items():
        tensors[name] = np.broadcast_to(activations, (samples, *activations.shape))
    finished = last_uses([layer.geometry for layer in graph.layers], graph.outputs)
    for layer, names in zip(graph.layers, finished, strict=True):
        target = layer.geometry.target.tensor
        if target not in tensors:
            tensors[target] = np.zeros((samples, *graph.tensors[target].shape), np.int16)
        yield _run_layer(layer, tensors)
        for name in names:
            del tensors[name]


def _run_layer(layer: FixedLayer, tensors: Mapping[str, Activations]) -> int:
    count = 0

    def postprocess(sums: Array, operand: Array | None) -> Array:
        nonlocal count
        whole = sums.astype(np.int64)
        results, saturated = finish(whole, operand, layer.constants, layer.function, layer.breakpoints)
        count += int(np.count_nonzero(saturated))
        return subsample(results, layer.geometry.subsample)

    # Sums have 48 bits and doubles hold 53, so BLAS is exact in whatever order it adds.
    apply_layer(layer.geometry, layer.weights, np.float64, tensors, postprocess, np.iinfo(np.int16).min)
    return count
