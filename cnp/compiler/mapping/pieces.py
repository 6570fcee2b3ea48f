"""The parts into which a layer is cut when all its planes, or all its kernel, do not fit on chip."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from cnp.graph.fixed import FixedLayer, States
from cnp.graph.geometry import Geometry
from cnp.microcode.arithmetic import Function, Reduction
from cnp.microcode.machine import WIDE_READ, Machine


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def chunks(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def divides(layer: FixedLayer) -> bool:
    return layer.function in (Function.QUOTIENT, Function.ROOT)


def lanes(layer: FixedLayer, machine: Machine) -> int:
    """Output planes that the convolvers work on at once: a group."""
    if divides(layer):
        return 1
    if layer.geometry.reduction == Reduction.CONVOLVE:
        return machine.convolvers
    return min(machine.convolvers, WIDE_READ)


def most_groups(layer: FixedLayer, machine: Machine, otherwise: int) -> int:
    """Groups that can share one window. Operands move up a whole group of convolvers a clock."""
    if lanes(layer, machine) != machine.convolvers:
        return 1
    return otherwise if layer.geometry.reduction == Reduction.CONVOLVE else WIDE_READ // machine.convolvers


@dataclass(frozen=True)
class Piece:
    """Some output planes of a layer, and some of the terms of their sums."""

    layer: FixedLayer
    planes: range
    inputs: range  # along the weights' second axis
    kernel: tuple[range, range]

    @property
    def terms(self) -> tuple[range, range, range]:
        return (self.inputs, *self.kernel)

    @property
    def first(self) -> bool:
        return all(part.start == 0 for part in self.terms)

    @property
    def last(self) -> bool:
        whole = Split.whole(self.layer.geometry)
        return tuple(part.stop for part in self.terms) == whole[1:]

    @property
    def partial(self) -> bool:
        """Its sums stay in the accumulators from one command to the next."""
        return not (self.first and self.last)

    def source_planes(self, planes: range | None = None) -> range:
        """The planes of the source tensor that it reads, for all or some of its output planes."""
        geometry, planes = self.layer.geometry, planes or self.planes
        outputs, inputs = geometry.planes // geometry.groups, geometry.source_planes // geometry.groups
        first, last = (geometry.source.first_plane + planes[end] // outputs * inputs for end in (0, -1))
        return range(first + self.inputs.start, last + self.inputs.stop)


class Split(NamedTuple):
    """The size of a layer's pieces."""

    planes: int
    inputs: int
    kernel_rows: int
    kernel_columns: int

    @classmethod
    def whole(cls, geometry: Geometry) -> "Split":
        return cls(geometry.planes, geometry.source_planes // geometry.groups, *geometry.kernel)

    def pieces(self, layer: FixedLayer) -> list[Piece]:
        parts = product(*map(chunks, Split.whole(layer.geometry), self))
        return [Piece(layer, planes, inputs, (rows, columns)) for planes, inputs, rows, columns in parts]


def whole_piece(layer: FixedLayer) -> Piece:
    return Split.whole(layer.geometry).pieces(layer)[0]


def batch_weights(piece: Piece, planes: range) -> States:
    """[planes, source planes, rows, columns]: with zeros where a plane's group does not reach."""
    layer, geometry = piece.layer, piece.layer.geometry
    weights = layer.weights[planes.start : planes.stop, piece.inputs.start : piece.inputs.stop]
    if geometry.reduction == Reduction.CONVOLVE:
        rows, columns = piece.kernel
        weights = weights[:, :, rows.start : rows.stop, columns.start : columns.stop]
    if geometry.groups == 1:
        return weights
    spread = np.zeros((len(planes), len(piece.source_planes(planes)), *weights.shape[2:]), np.int16)
    group = np.array(planes) // (geometry.planes // geometry.groups)
    inputs = (group - group[0])[:, None] * layer.weights.shape[1] + np.arange(len(piece.inputs))
    spread[np.arange(len(planes))[:, None], inputs] = weights
    return spread
