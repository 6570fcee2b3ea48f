"""Cuts what the device gives into parts that are each judged against their own size.

A part is one channel that one layer writes. So the branches of a Concat, and a table's columns, are parts.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.ranges import largest
from cnp.graph.boundary import Boundary
from cnp.graph.fixed import FixedGraph, FixedLayer
from cnp.microcode.arithmetic import ACTIVATION_BITS, Function

FLOOR_SHARE = {16: 1 / 256, 8: 1 / 8}  # of a channel's full scale, by the bits that are judged
FEW_SUMS, MANY_SUMS = 32, 1000
BY_CHANCE = 8.0  # times the floor, for a part whose own size may be luck
STRAIGHT_SEGMENTS = 16  # near a table's steepest slope; a curve with fewer keeps growing, as Exp does


class Parts(NamedTuple):
    """Of one array. All but `numbers` have an element for each part."""

    numbers: NDArray[np.intp]  # each element's part, flattened
    names: list[tuple[str, int]]  # the layer, and its channel
    floors: Doubles  # the least size to judge it by, if its own size means nothing
    shares: Doubles  # times its floor always counts: 1 for a dead ReLU, or an absent class's score


def result_parts(graph: FixedGraph, boundary: Boundary, bits: int) -> dict[str, Parts]:
    numbers = {name: np.zeros(graph.tensors[name].shape, np.intp) for name in graph.outputs}
    names: list[tuple[str, int]] = []
    floors, shares, squashed_tensors = [], [], set[str]()
    for layer in graph.layers:
        view, shape = layer.geometry.target, layer.geometry.result_shape
        inherits = squashed_tensors.intersection(layer.geometry.reads) and _keeps_channels_apart(layer)
        if squashes := bool(inherits or _squashes(layer, graph.tensors[view.tensor].bits)):
            squashed_tensors.add(view.tensor)
        if view.tensor in numbers:
            tensor = graph.tensors[view.tensor]
            view.select(numbers[view.tensor], shape)[:] = len(names) + np.arange(shape.channels)
            names += [(layer.name, channel) for channel in range(shape.channels)]
            floors += [*tensor.scale[view.first_channel :][: shape.channels] * largest(tensor.bits)]
            shares += [1.0 if squashes else _by_chance(layer)] * shape.channels
    shared = (names, np.array(floors) * FLOOR_SHARE[bits], np.array(shares))
    return {each.port.name: Parts(each.elements(numbers).ravel(), *shared) for each in boundary.results}


def _by_chance(layer: FixedLayer) -> float:
    """Of many sums, such as a thousand classes' scores, one is near zero in all the samples."""
    count = layer.geometry.channels
    return (
        BY_CHANCE * min(count / MANY_SUMS, 1.0) * (count >= FEW_SUMS and layer.function == Function.IDENTITY)
    )


def _keeps_channels_apart(layer: FixedLayer) -> bool:
    return bool(layer.weights.any(axis=(2, 3)).sum(axis=1).max() <= 1)


def _squashes(layer: FixedLayer, bits: int) -> bool:
    """Whether it maps a wide range of arguments to nearly one result."""
    constants = layer.constants
    if layer.breakpoints is None:
        clips = (constants["low"] > -largest(bits)).any() or (constants["high"] < largest(bits)).any()
        return bool(clips) and layer.function in (Function.IDENTITY, Function.LEAKY)
    slopes = np.abs(np.diff(layer.breakpoints.astype(np.int32)))
    bounded = not (constants["count_low"].any() or constants["count_high"].any())
    straight = np.count_nonzero(slopes >= 0.8 * slopes.max()) >= STRAIGHT_SEGMENTS
    return bool(bounded or straight or bits < ACTIVATION_BITS)
