"""Measures each layer's results against those of the real graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cnp.compiler.quantise.accuracy import Arrays, decibels
from cnp.compiler.quantise.calibration import batches
from cnp.graph.fixed import FixedGraph
from cnp.graph.real import TERM, RealGraph
from cnp.reference import fixed, real
from cnp.reference.ports import quantise_inputs


@dataclass(frozen=True)
class LayerAccuracy:
    name: str
    decibels: float  # of its results, with the error of all the layers before it
    added_error: float  # the error's share of the power, less the largest share in what the layer reads


def compare_layers(graph: RealGraph, quantised: FixedGraph, samples: Sequence[Arrays]) -> list[LayerAccuracy]:
    """Runs both graphs side by side on the same input tensors."""
    powers = np.zeros((len(graph.layers), 2))
    for reals in batches(graph, samples):
        activations = quantise_inputs(quantised, reals)[0]
        steps = zip(real.run_layers(graph, reals), fixed.run_layers(quantised, activations), strict=True)
        for index, (layer, _) in enumerate(steps):
            view, shape = layer.geometry.target, layer.geometry.result_shape
            scale = quantised.tensors[view.tensor].scale[view.first_channel :][: shape.channels]
            wanted, got = (view.select(tensors[view.tensor], shape) for tensors in (reals, activations))
            powers[index] += [
                np.square(each, dtype=np.float64).sum() for each in (wanted, wanted - got * scale)
            ]
    shares: dict[str, float] = {}
    accuracies = []
    for layer, (signal, error) in zip(graph.layers, powers.tolist(), strict=True):
        geometry, ratio = layer.geometry, decibels(signal, error)
        share = 10 ** (-ratio / 10) if signal else 0.0
        before = max(shares.get(name, 0.0) for name in geometry.reads)
        if TERM in geometry.target.tensor:  # another may make up for its error
            share = before
        else:
            accuracies.append(LayerAccuracy(layer.name, ratio, share - before))
        shares[geometry.target.tensor] = max(share, shares.get(geometry.target.tensor, 0.0))
    return accuracies
