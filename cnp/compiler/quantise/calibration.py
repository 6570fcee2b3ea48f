"""Runs the calibration samples in floating point, and notes how far every channel goes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnp.graph.real import RealGraph, RealLayer, Reals
from cnp.microcode.arithmetic import Function
from cnp.microcode.errors import CnpError
from cnp.reference.real import run_layers

Doubles = NDArray[np.float64]
Sample = Mapping[str, Reals]  # for each input tensor, [rows, columns, channels]

BATCH_VALUES = 1 << 19  # in the largest tensor of a batch
KEPT_ARGUMENTS = 1 << 13  # of each table, to judge how well it fits
USUAL_SAMPLES = 32


class Interval(NamedTuple):
    """The least and the greatest value of each channel."""

    low: Doubles
    high: Doubles

    @classmethod
    def of(cls, values: Reals) -> "Interval":
        # Rows go first: NumPy is slow when its inner loop has only a few channels.
        rows = values.reshape(-1, *values.shape[-2:])
        return cls(rows.min(0).min(0).astype(np.float64), rows.max(0).max(0).astype(np.float64))

    @property
    def peak(self) -> Doubles:
        return np.maximum(-self.low, self.high)

    def union(self, other: "Interval") -> "Interval":
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def clip(self, low: float | Doubles, high: float | Doubles) -> "Interval":
        return Interval(self.low.clip(low, high), self.high.clip(low, high))


@dataclass
class Calibration:
    inputs: dict[str, Interval] = field(default_factory=dict)
    results: dict[RealLayer, Interval] = field(default_factory=dict)  # before subsampling
    arguments: dict[RealLayer, Interval] = field(default_factory=dict)  # of every function but IDENTITY
    kept_arguments: dict[RealLayer, list[Reals]] = field(default_factory=dict)  # a random few of them

    def copy(self) -> "Calibration":
        kept = {layer: list(arrays) for layer, arrays in self.kept_arguments.items()}
        return Calibration(dict(self.inputs), dict(self.results), dict(self.arguments), kept)


def calibrate(graph: RealGraph, samples: Sequence[Sample], before: Calibration | None = None) -> Calibration:
    """`before` is what other samples have shown."""
    if not samples:
        raise CnpError("there is no calibration data; give some real inputs (32 are usually enough)")
    _check_parameters(graph)
    seen = before.copy() if before else Calibration()
    rng = np.random.default_rng(0)

    def observe(layer: RealLayer, arguments: Reals, results: Reals) -> None:
        _widen(seen.results, layer, results)
        if layer.function != Function.IDENTITY:
            _widen(seen.arguments, layer, arguments)
        if layer.function in (Function.TABLE, Function.ROOT, Function.PRODUCT):
            total = (
                max(len(samples), USUAL_SAMPLES) * math.prod(layer.geometry.size) * layer.geometry.channels
            )
            count = min(arguments.size, -(-arguments.size * KEPT_ARGUMENTS // total))
            seen.kept_arguments.setdefault(layer, []).append(rng.choice(arguments.ravel(), count))

    for tensors in batches(graph, samples):
        for name, values in tensors.items():
            _widen(seen.inputs, name, values)
            if not np.isfinite(seen.inputs[name]).all():
                raise CnpError("the calibration data holds NaN or infinite values; remove those samples")
        for layer in run_layers(graph, tensors, observe):
            if not np.isfinite(seen.results[layer]).all():
                raise CnpError(
                    f"layer {layer.name!r} gives NaN or infinite values on the calibration data, which "
                    "fixed point cannot hold; check the data's preprocessing, and guard any division by zero"
                )
    return seen


def batches(graph: RealGraph, samples: Sequence[Sample]) -> Iterator[dict[str, Reals]]:
    """The samples, stacked as many at a time as keeps the tensors small."""
    size = batch_size(graph)
    for first in range(0, len(samples), size):
        yield stacked(graph, samples[first : first + size])


def batch_size(graph: RealGraph) -> int:
    return max(BATCH_VALUES // max(map(math.prod, graph.tensors.values())), 1)


def stacked(graph: RealGraph, samples: Sequence[Sample]) -> dict[str, Reals]:
    return {name: np.array([sample[name] for sample in samples], np.float32) for name in graph.inputs}


def _widen(intervals: dict, key: object, values: Reals) -> None:
    interval = Interval.of(values)
    intervals[key] = interval.union(intervals.get(key, interval))


def _check_parameters(graph: RealGraph) -> None:
    parameters = [
        (f"layer {layer.name!r}", values)
        for layer in graph.layers
        for values in (layer.weights, layer.bias, layer.gain, layer.slope)
        if values is not None
    ]
    parameters += [(f"constant {name!r}", values) for name, values in graph.constants.items()]
    for owner, values in parameters:
        if not np.isfinite(values).all():
            raise CnpError(
                f"{owner} has NaN or infinite weights; export the model again from a sound checkpoint"
            )
