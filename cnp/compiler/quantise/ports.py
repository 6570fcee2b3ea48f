"""Chooses the scales of the tensors that no layer writes: inputs and constants."""

import numpy as np

from cnp.compiler.quantise.calibration import Calibration, Doubles, Interval
from cnp.compiler.quantise.ranges import Ranges, channel_slice, largest, map_weights
from cnp.compiler.quantise.scales import HEADROOM, NEGLIGIBLE
from cnp.graph.real import RealGraph, Reals


def constant_ranges(values: Reals, bits: int) -> Ranges:
    bounds = Interval.of(values)
    scale = np.where(bounds.peak > 0, bounds.peak / largest(bits), NEGLIGIBLE)
    return Ranges(scale, *bounds, bounds.peak)


def integer_ranges(seen: Interval, limits: tuple[int, int], bits: int) -> Ranges:
    """For an input whose whole numbers go to the device as they are."""
    ones = np.ones_like(seen.peak)
    bounds = Interval(limits[0] * ones, limits[1] * ones).clip(-largest(bits), largest(bits))
    return Ranges(ones, *bounds, seen.peak.max() * ones)


def reaching(reach: Doubles, bits: int) -> Ranges:
    return Ranges(reach / largest(bits), -reach, reach, reach / HEADROOM[bits])


def state_ranges(seen: Interval, bits: int) -> Ranges:
    """A scale for each channel, as a slow cell may grow far beyond the rest. A quiet one may yet wake."""
    usual = np.maximum(seen.peak, np.median(seen.peak) or seen.peak.max() or 1.0)
    return reaching(HEADROOM[bits] * usual, bits)


def input_ranges(graph: RealGraph, name: str, seen: Calibration, bits: int) -> Ranges:
    """One scale for all the channels, but for small ones that their readers weigh heavily."""
    peak = seen.inputs[name].peak
    if (steps := _quantiser_steps(graph, name)) is not None and (peak < steps * largest(bits)).all():
        return Ranges(steps, -steps * largest(bits), steps * largest(bits), peak)
    tolerated = HEADROOM[bits] * np.maximum(peak, _tolerated(graph, name, seen))
    return reaching(HEADROOM[bits] * np.minimum(tolerated, peak.max() or 1.0), bits)


def _quantiser_steps(graph: RealGraph, name: str) -> Doubles | None:
    """Those of a quantiser that alone reads the input. The host then rounds as it does, and only once."""
    first, *others = (layer for layer in graph.layers if name in layer.geometry.reads)
    whole = first.weights.shape == (graph.tensors[name].channels, 1, 1, 1) and first.geometry.depthwise
    if others or not (first.rounds and whole and first.weights.all()) or first.geometry.operand:
        return None
    return None if (first.bias % 1).any() else 1 / np.abs(first.weights.ravel().astype(np.float64))


def _tolerated(graph: RealGraph, name: str, seen: Calibration) -> Doubles:
    """For each channel, the range at which its rounding shows in its readers no more than their own does."""
    noise = np.zeros(graph.tensors[name].channels)
    for layer in graph.layers:
        geometry = layer.geometry
        if geometry.source.tensor != name:
            continue
        peak = seen.arguments.get(layer, seen.results[layer]).peak
        peak = np.where(peak > 0, peak, np.inf).reshape(geometry.groups, -1, 1)
        shares = map_weights(layer, lambda weights, _: (weights**2).sum(3))
        shares /= peak**2
        part = channel_slice(geometry.source, geometry.source_channels)
        noise[part] = np.maximum(noise[part], shares.mean(1).ravel() * shares.shape[2])
    with np.errstate(divide="ignore"):
        return 1 / np.sqrt(noise)
