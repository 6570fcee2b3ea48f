"""What is settled about a tensor's channels, and what follows for the sums of a layer that reads them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from cnp.compiler.quantise.calibration import Doubles, Interval
from cnp.graph.geometry import View
from cnp.graph.real import RealLayer
from cnp.microcode.arithmetic import ACCUMULATOR_BITS, ACTIVATION_BITS, GAIN_BITS, WEIGHT_BITS, Reduction

WEIGHTS_AT_ONCE = 1 << 18


def largest(bits: int) -> int:
    """The greatest signed integer. Scales are chosen as if its negative were the least."""
    return (1 << bits - 1) - 1


@dataclass(frozen=True)
class Ranges:
    """One number for each channel, in real units; NaN until it is settled."""

    scale: Doubles
    low: Doubles  # whatever the input, the device holds nothing lower
    high: Doubles
    usual: Doubles  # the magnitude to expect of inputs like the calibration data

    @classmethod
    def unsettled(cls, count: int) -> "Ranges":
        return cls(*np.full((4, count), np.nan))

    @property
    def settled(self) -> bool:
        return not np.isnan(self.scale).any()

    def __getitem__(self, part: slice) -> "Ranges":
        return Ranges(self.scale[part], self.low[part], self.high[part], self.usual[part])

    def __setitem__(self, part: slice, channels: "Ranges") -> None:
        for name, values in vars(channels).items():
            getattr(self, name)[part] = values


@dataclass(frozen=True)
class Sums:
    """Of sum + bias + gain * operand, for each output channel."""

    source: Ranges
    operand: Ranges | None
    bounds: Interval
    usual: Doubles  # their size if the inputs were unrelated, which no luck in the samples can hide
    finest: Doubles  # the least real value of the accumulator's 1 at which everything fits


def channel_slice(view: View, count: int) -> slice:
    return slice(view.first_channel, view.first_channel + count)


def pooled_taps(layer: RealLayer) -> int:
    """How many source values each weight multiplies."""
    return math.prod(layer.geometry.kernel) if layer.geometry.reduction == Reduction.SUM else 1


def map_weights(layer: RealLayer, function: Callable[[Doubles, slice], np.ndarray]) -> np.ndarray:
    """Applies `function` to a few output channels at a time, so that its temporaries stay small.

    It gets their weights [groups, output channels, source channels, taps] and their place on the second axis,
    along which its results are joined.
    """
    channels, sources, *_ = layer.geometry.weight_shape
    groups = layer.geometry.groups
    weights = layer.weights.reshape(groups, channels // groups, sources, -1)
    count = max(WEIGHTS_AT_ONCE // weights[:, 0].size, 1)
    for first in range(0, weights.shape[1], count):
        part = slice(first, first + count)
        found = function(np.asarray(weights[:, part], np.float64), part)
        if not first:
            joined = np.empty((*weights.shape[:2], *found.shape[2:]), found.dtype)
        joined[:, part] = found
    return joined


def analyse_sums(layer: RealLayer, tensors: Mapping[str, Ranges]) -> Sums | None:
    """None while the layer reads channels that are not settled."""
    geometry = layer.geometry
    source = tensors[geometry.source.tensor][channel_slice(geometry.source, geometry.source_channels)]
    operand = None
    if geometry.operand:
        operand = tensors[geometry.operand.tensor][channel_slice(geometry.operand, geometry.channels)]
    if not source.settled or (operand and not operand.settled):
        return None

    def by_group(values: Doubles) -> Doubles:
        return values.reshape(geometry.groups, 1, -1)

    def total(matrices: Doubles, values: Doubles) -> Doubles:
        return pooled_taps(layer) * (matrices * by_group(values)).sum(2)

    low, high = np.minimum(source.low, 0), np.maximum(source.high, 0)  # padding reads zero

    def measure(weights: Doubles, _: slice) -> Doubles:
        sizes = np.abs(weights)
        absolute = sizes.sum(3)
        centre = total(weights.sum(3), (high + low) / 2)
        radius = total(absolute, (high - low) / 2)
        power = total(np.einsum("gost,gost->gos", weights, weights), source.usual**2)
        step = total(absolute, source.scale)  # how far the sum moves when every integer moves by 1
        finest = (sizes.max(3) * by_group(source.scale)).max(2) / largest(WEIGHT_BITS)
        return np.stack([centre, radius, power, step, finest], axis=2)

    centre, radius, power, step, finest = map_weights(layer, measure).reshape(geometry.channels, -1).T
    centre += layer.bias
    if operand and layer.gain is not None:
        centre += layer.gain * (operand.high + operand.low) / 2
        radius += np.abs(layer.gain) * (operand.high - operand.low) / 2
        power += (layer.gain * operand.usual) ** 2
        step += np.abs(layer.gain) * operand.scale
        finest = np.maximum(finest, np.abs(layer.gain) * operand.scale / largest(GAIN_BITS))
    # Rounding can double a weight, and a table's offset joins the bias, so two bits are left spare.
    worst = step * 2 ** (ACTIVATION_BITS - 1) + np.abs(layer.bias)
    finest = np.maximum(finest, worst / largest(ACCUMULATOR_BITS - 2))
    return Sums(source, operand, Interval(centre - radius, centre + radius), np.sqrt(power), finest)
