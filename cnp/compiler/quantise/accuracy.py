"""Measures how far a fixed-point graph is from the model that it came from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnp.compiler.quantise.calibration import batches
from cnp.graph.boundary import Boundary, Port
from cnp.graph.fixed import FixedGraph
from cnp.graph.real import RealGraph
from cnp.reference import evaluate, fixed, real
from cnp.reference.ports import quantise_inputs, real_values

Arrays = Mapping[str, NDArray[Any]]

EXACT_DB = 150.0  # beyond single precision
MOST_SAMPLES = 32
OUTPUT_WORK = 1e10  # multiply-accumulates that the comparison of the outputs may take, about
LAYER_WORK = 5e8
VALUE_WORK = 50  # multiply-accumulates that take as long as post-processing does for one value
CHOOSING_OPERATORS = {"ArgMax", "ArgMin", "TopK", "NonMaxSuppression", "NonZero"}


@dataclass(frozen=True)
class OutputAccuracy:
    name: str
    decibels: float  # the signal over the error
    agreement: float | None  # the share of equal values, for an output of labels or indices


@dataclass(frozen=True)
class LayerAccuracy:
    name: str
    decibels: float  # of its results, with the error of all the layers before it
    added_error: float  # the error's share of the power, less the largest share in what the layer reads


def decibels(signal: float, error: float) -> float:
    """From two sums of squares, which may be zero or not finite."""
    if error == 0:
        return EXACT_DB
    ratio = signal / error
    return min(max(10 * math.log10(ratio), -EXACT_DB), EXACT_DB) if ratio > 0 else -EXACT_DB


def spread(samples: Sequence[Arrays], graph: RealGraph, work: float) -> list[Arrays]:
    """As many of the samples as that much work allows, evenly spaced."""
    each = sum(
        math.prod(layer.geometry.size) * (layer.weights.size + VALUE_WORK * layer.geometry.channels)
        for layer in graph.layers
    )
    count = min(max(int(work / max(each, 1)), 1), MOST_SAMPLES, len(samples))
    return [samples[index * len(samples) // count] for index in range(count)]


def compare_outputs(
    graph: FixedGraph, boundary: Boundary, samples: Sequence[Arrays], float_outputs: Sequence[Arrays]
) -> tuple[list[OutputAccuracy], int]:
    """Each output beside the float model's, and how many results saturated."""
    totals = {port.name: np.zeros(4) for port in boundary.outputs}
    saturated = 0
    for sample, expected in zip(samples, float_outputs, strict=True):
        activations, count = evaluate(graph, quantise_inputs(graph, boundary.to_device(sample))[0])
        saturated += count
        outputs = boundary.from_device(real_values(graph, activations), sample)
        for name, total in totals.items():
            # The host may keep more or fewer boxes for a slight change, and then nothing lines up.
            if outputs[name].size == expected[name].size:
                got, wanted = outputs[name].ravel(), expected[name].ravel()
                total += (*_powers(wanted, got), int(np.count_nonzero(got == wanted)), wanted.size)
    accuracies = []
    for port in boundary.outputs:
        signal, error, equal, compared = totals[port.name].tolist()
        if compared or -1 not in port.shape:
            agreement = equal / max(compared, 1) if _holds_labels(port, boundary) else None
            ratio = decibels(signal, error) if compared or 0 in port.shape else -EXACT_DB
            accuracies.append(OutputAccuracy(port.name, ratio, agreement))
    return accuracies, saturated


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
            powers[index] += _powers(wanted, got * scale)
    shares: dict[str, float] = {}
    accuracies = []
    for layer, (signal, error) in zip(graph.layers, powers.tolist(), strict=True):
        geometry, ratio = layer.geometry, decibels(signal, error)
        share = 10 ** (-ratio / 10) if signal else 0.0
        before = max(shares.get(name, 0.0) for name in geometry.reads)
        shares[geometry.target.tensor] = max(share, shares.get(geometry.target.tensor, 0.0))
        accuracies.append(LayerAccuracy(layer.name, ratio, share - before))
    return accuracies


def _holds_labels(port: Port, boundary: Boundary) -> bool:
    """Class 901 is no nearer to class 900 than class 1 is, so decibels would flatter such an output."""
    chosen = port.dtype.kind in "iu" and not CHOOSING_OPERATORS.isdisjoint(boundary.host_ops)
    return chosen or port.dtype.kind == "b"


def _powers(wanted: NDArray[Any], got: NDArray[Any]) -> tuple[float, float]:
    """Of the signal and the error. The host's NaN or infinity is no error where both sides have it."""
    wanted, got = wanted.astype(np.float64).ravel(), got.astype(np.float64, copy=False).ravel()
    if not np.isfinite(wanted).all():
        differs = np.isfinite(wanted) | ((wanted != got) & ~(np.isnan(wanted) & np.isnan(got)))
        wanted, got = wanted[differs], got[differs]
    error = wanted - got
    return float(wanted @ wanted), float(error @ error)
