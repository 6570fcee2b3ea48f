"""Measures how far results are from the float model's: as a whole, part by part, and sample by sample."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.parts import Parts
from cnp.graph.boundary import Boundary, Port
from cnp.graph.fixed import Activations, FixedGraph
from cnp.microcode.arithmetic import ACTIVATION_BITS
from cnp.reference.fixed import run_layers
from cnp.reference.ports import quantise_inputs, real_values

Arrays = Mapping[str, NDArray[Any]]

EXACT_DB = 150.0  # beyond single precision
FLOAT_NOISE = 1e-14  # of an array's power; a part that is smaller may be only the float model's rounding
FEW_VALUES = 8  # fewer may all be near zero by chance
STRETCHES = 32
FAINTEST_SAMPLE = 0.01  # of the median sample's power
# After these, a near tie moves whole rows, so only what the host was given can be judged.
REORDERING = {"TopK", "NonMaxSuppression", "NonZero", "Compress", "Unique"}
DECIDING = {"ArgMax", "ArgMin", "Hardmax", "Round", "Floor", "Ceil", "Sign", "Equal", "QuantizeLinear"}
DECIDING |= {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "ThresholdedRelu", "Shrink"}


@dataclass(frozen=True)
class OutputAccuracy:
    name: str
    decibels: float  # the signal over the error, in the worst part or sample
    agreement: float | None  # the share of equal values, for an output of labels or indices
    overall: float  # the same ratio for all its values together
    worst: str = ""  # which part or sample


def decibels(signal: float, error: float) -> float:
    """From two sums of squares, which may be zero or not finite."""
    if error == 0:
        return EXACT_DB
    ratio = signal / error
    return min(max(10 * math.log10(ratio), -EXACT_DB), EXACT_DB) if ratio > 0 else -EXACT_DB


def host_arrays(boundary: Boundary, tensors: Arrays, sample: Arrays) -> Arrays:
    """What the device hands to the host, and the model's outputs."""
    return {each.port.name: each.gather(tensors) for each in boundary.results} | boundary.from_device(
        tensors, sample
    )


def run_fixed(
    graph: FixedGraph, boundary: Boundary, samples: Sequence[Arrays], span: int | None = None
) -> tuple[list[Arrays], int]:
    """The `host_arrays` of each sample of a sequence, and how many results saturated.

    With a `span`, stretches of that length run side by side, each from the state in its first sample.
    """
    found: dict[int, Arrays] = {}
    saturated, span = 0, span or len(samples)
    state: dict[str, Activations] = {}
    for step in range(min(span, len(samples))):
        chosen = {number: samples[number] for number in range(step, len(samples), span)}
        given = [
            graph.next_state() | quantise_inputs(graph, boundary.to_device(each))[0]
            for each in chosen.values()
        ]
        tensors = {name: np.array([each[name] for each in given]) for name in graph.inputs}
        tensors |= {name: each[: len(chosen)] for name, each in state.items()}
        saturated += sum(run_layers(graph, tensors))
        state, reals = graph.next_state(tensors), real_values(graph, tensors)
        for at, (number, sample) in enumerate(chosen.items()):
            found[number] = host_arrays(boundary, {name: each[at] for name, each in reals.items()}, sample)
    return [found[number] for number in range(len(samples))], saturated


class Sizes:
    """The mean power of each part and each sample of one array."""

    def __init__(self, wanted: Sequence[NDArray[Any]], parts: Parts | None) -> None:
        self.parts = parts
        self.counts = np.maximum(self._by_part(np.ones(wanted[0].size)), 1)
        powers = np.array(
            [self._by_part(np.nan_to_num(_flat(each), posinf=0, neginf=0) ** 2) for each in wanted]
        )
        of_samples = powers.sum(axis=1) / max(wanted[0].size, 1)
        self.whole = float(of_samples.mean())
        floors = np.full(len(self.counts), FLOAT_NOISE * self.whole)
        if parts:
            shares = np.where(
                self.counts * len(wanted) < FEW_VALUES, np.maximum(parts.shares, 1), parts.shares
            )
            floors = np.maximum(floors, (shares * parts.floors) ** 2)
        self.of_parts = np.maximum(powers.mean(axis=0) / self.counts, floors)
        faintest = np.median(of_samples) * max(FAINTEST_SAMPLE, 1 / max(wanted[0].size, 1))
        self.of_samples = np.maximum(of_samples, max(faintest, floors[parts.numbers if parts else 0].mean()))

    def _by_part(self, values: Doubles) -> Doubles:
        if not self.parts:
            return values.sum(keepdims=True)
        return np.bincount(self.parts.numbers, values, len(self.parts.names)).astype(np.float64)

    def errors(self, wanted: NDArray[Any], got: NDArray[Any]) -> tuple[Doubles, float]:
        """The error's mean power in each part, and in all. NaN or infinity is no error where both have it."""
        wanted, got = _flat(wanted), _flat(got)
        with np.errstate(all="ignore"):
            same = (wanted == got) | (np.isnan(wanted) & np.isnan(got))
            squares = np.where(same, 0, np.nan_to_num((wanted - got) ** 2, nan=np.inf, posinf=np.inf))
        return self._by_part(squares) / self.counts, float(squares.sum() / max(squares.size, 1))


class Yardstick:
    """The float model's arrays for some samples, and the sizes against which errors in them count."""

    def __init__(
        self, parts: Mapping[str, Parts], boundary: Boundary, expected: Sequence[Arrays], bits: int
    ) -> None:
        self.expected, self.bits = expected, bits
        # A loop's steps are judged in stretches, and a state that only serves other outputs as a whole.
        self.steps = math.ceil(len(expected) / STRETCHES) if boundary.feedback else 1
        serving = any(port.name not in boundary.feedback for port in boundary.outputs)
        ops = set(boundary.host_ops)
        outputs = [port for port in boundary.outputs if port.name not in parts and not ops & REORDERING]
        self.labels = [port.name for port in outputs if _holds_labels(port, ops)]
        smooth = [port.name for port in outputs if not ops & DECIDING and -1 not in port.shape]
        # A Softmax makes a large error of one sample's near tie. Its argument is judged sample by sample.
        self.softened = smooth if "Softmax" in ops or bits < ACTIVATION_BITS else []
        self.sizes = {
            name: Sizes(
                [each[name] for each in expected],
                None if serving and name in boundary.feedback else parts.get(name),
            )
            for name in (*parts, *smooth)
            if name not in self.labels
        }

    def badness(self, number: int, got: Arrays, wanted: Arrays | None = None) -> float:
        """In one sample, the greatest power of an error over that of its part or of the sample."""
        worst = 0.0
        for name, sizes in self.sizes.items():
            of_parts, of_all = sizes.errors((wanted or self.expected[number])[name], got[name])
            worst = max(
                worst,
                *_ratios(np.append(of_parts, of_all), np.append(sizes.of_parts, sizes.of_samples[number])),
            )
        return worst

    def measure(self, found: Sequence[Arrays], sample_names: Sequence[str] = ()) -> list[OutputAccuracy]:
        pairs, accuracies = list(zip(self.expected, found, strict=True)), []
        for name, sizes in self.sizes.items():
            by_part, by_sample = map(
                np.array, zip(*(sizes.errors(a[name], b[name]) for a, b in pairs), strict=True)
            )
            overall = decibels(sizes.whole, by_sample.mean())
            figures = [(overall, "")]
            if sizes.parts:
                ratios = _ratios(by_part.mean(axis=0), sizes.of_parts)
                layer, channel = sizes.parts.names[ratios.argmax()]
                figures.append((decibels(1, ratios.max()), f"channel {channel} of {layer!r}"))
            if name not in self.softened:
                starts = np.arange(0, len(found), self.steps)
                ratios = _ratios(*(np.add.reduceat(each, starts) for each in (by_sample, sizes.of_samples)))
                first = int(starts[ratios.argmax()])
                where = sample_names[first] if sample_names else f"sample {first}"
                if self.steps > 1:
                    where = f"samples {first} to {min(first + self.steps, len(found)) - 1}"
                figures.append((decibels(1, ratios.max()), where))
            least, where = min(figures[1:] or figures)
            accuracies.append(OutputAccuracy(name, least, None, overall, where))
        for name in self.labels:
            equal = np.concatenate([np.ravel(a[name] == b[name]) for a, b in pairs])
            accuracies.append(
                OutputAccuracy(name, EXACT_DB, float(equal.mean()) if equal.size else 1.0, EXACT_DB)
            )
        return accuracies


def _flat(array: NDArray[Any]) -> Doubles:
    return np.asarray(array, np.float64).ravel()


def _ratios(errors: Doubles, sizes: Doubles) -> Doubles:
    with np.errstate(all="ignore"):
        return np.where(errors > 0, errors / sizes, 0)


def _holds_labels(port: Port, host_ops: set[str]) -> bool:
    """Class 901 is no nearer to class 900 than class 1 is, so decibels would flatter such an output."""
    chosen = port.dtype.kind in "iu" and not host_ops.isdisjoint({"ArgMax", "ArgMin"})
    return (chosen or port.dtype.kind == "b") and -1 not in port.shape
