"""Chooses which axes of an ONNX tensor are the device's rows, columns and channels."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from cnp.compiler.importer.values import Value
from cnp.graph.boundary import Array
from cnp.graph.geometry import Shape

ROWS, COLUMNS, CHANNELS = range(3)


@dataclass(frozen=True)
class Factor:
    """An axis, or one of the axes that a Reshape merged to make it."""

    axis: int
    size: int
    side: int  # ROWS, COLUMNS or CHANNELS
    step: int = 0  # along that side, in the value that the axis map was made for


@dataclass(frozen=True)
class AxisMap:
    """Turns arrays of one shape into grids and back, by reshaping and transposing."""

    rank: int
    factors: tuple[Factor, ...]
    inner: Collection[int] = ()  # axes that vary fastest along their side

    @classmethod
    def with_channels(cls, shape: tuple[int, ...], channels: Collection[int]) -> "AxisMap":
        """Of the other axes, the last gives the columns and the rest the rows."""
        others = [axis for axis, size in enumerate(shape) if axis not in channels and size > 1]
        sides = dict.fromkeys(channels, CHANNELS) | dict.fromkeys(others[1:][-1:], COLUMNS)
        return cls(
            len(shape), tuple(Factor(axis, size, sides.get(axis, ROWS)) for axis, size in enumerate(shape))
        )

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> "AxisMap":
        """For an array that is not on the device yet, with nothing to say how it will be used."""
        images = len(shape) == 4 and not shape[3] <= 4 < shape[1]
        return cls.with_channels(shape, [1 if images else len(shape) - 1])

    @classmethod
    def of(cls, value: Value, channels: int | None = None) -> "AxisMap":
        """The axis map in which the value most nearly is a view. `channels` may dictate their axis."""
        factors = []
        for axis, size in enumerate(value.shape):
            if axis == channels:
                factors.append(Factor(axis, size, CHANNELS))
            elif size > 1:
                middle = tuple(slice(None) if a == axis else n // 2 for a, n in enumerate(value.shape))
                factors += _factors(axis, np.stack([each[middle] for each in value.full_maps]))
        for index, factor in enumerate(factors):
            if factor.axis != channels and (
                not factor.step or (channels is not None and factor.side == CHANNELS)
            ):
                taken = {each.side for each in factors if each.step or each.axis == channels}
                free = next((side for side in (CHANNELS, ROWS, COLUMNS) if side not in taken), COLUMNS)
                factors[index] = replace(factor, side=free, step=np.iinfo(np.int32).max)
        return cls(len(value.shape), tuple(factors))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(
            prod(each.size for each in self.factors if each.axis == axis) for axis in range(self.rank)
        )

    @property
    def grid(self) -> Shape:
        return Shape(*(prod(each.size for each in self.factors if each.side == side) for side in range(3)))

    @property
    def _order(self) -> list[int]:
        keys = [(each.side, each.axis in self.inner, -each.step) for each in self.factors]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def resized(self, axes: Collection[int], size: int) -> "AxisMap":
        """With that size for each factor of some axes."""
        factors = (replace(each, size=size) if each.axis in axes else each for each in self.factors)
        return replace(self, factors=tuple(factors))

    def with_only(self, axis: int, side: int) -> "AxisMap":
        """With one axis, unsplit, as the rows or the columns; what was there moves to the other."""
        others = [replace(f, side=1 - side) if f.side == side else f for f in self.factors if f.axis != axis]
        factors = sorted([*others, Factor(axis, self.shape[axis], side)], key=lambda each: each.axis)
        return replace(self, factors=tuple(factors))

    def to_grid(self, array: Array) -> Array:
        split = np.broadcast_to(array, self.shape).reshape([each.size for each in self.factors])
        return split.transpose(self._order).reshape(self.grid)

    def from_grid(self, grid: Array) -> Array:
        split = grid.reshape([self.factors[index].size for index in self._order])
        return split.transpose([int(axis) for axis in np.argsort(self._order)]).reshape(self.shape)


def _factors(axis: int, line: Array) -> list[Factor]:
    """Splits an axis where it starts to run along another side. `line` holds its three maps."""
    size = line.shape[1]
    steps = np.abs(np.diff(line))
    sides = np.where(steps[CHANNELS], CHANNELS, np.where(steps[ROWS], ROWS, COLUMNS))
    moves = steps.any(axis=0)
    first = int(moves.argmax())
    side = int(sides[first])
    changed = (steps != 0)[:, first, None] != (steps != 0)
    block = int(changed.any(axis=0).argmax()) + 1
    if block == 1 or size % block:
        return [Factor(axis, size, side, int(steps[side, first]))]
    return [*_factors(axis, line[:, ::block]), Factor(axis, block, side, int(steps[side, first]))]


def channel_order(grid: Value) -> Array:
    """Puts a grid's channels in the order in which they lie, which undoes any shuffle."""
    return np.argsort(grid.full_maps[CHANNELS][grid.shape[0] // 2, grid.shape[1] // 2], kind="stable")
