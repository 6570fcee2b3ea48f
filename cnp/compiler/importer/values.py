"""A computed ONNX tensor, as a map of where its elements lie on the device.

Transposing, slicing or joining values only changes the map. Data moves when a layer needs its
source in an order that no view gives (see `copies`).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from cnp.graph.boundary import Array, Coordinates, Indices

ZERO = -1  # in place of a channel: the element is zero, and lies nowhere
Curve = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Lineage:
    """Says that a value is one function of every element of another."""

    parent: "Value"
    function: Curve
    bent: bool = False  # it clips or has a corner
    tabled: bool = False  # it takes the function table
    slope: float | None = None  # it only multiplies by this


@dataclass(frozen=True, eq=False)
class Value:
    """The three maps have length 1 along any axis on which they are constant, so most are tiny.

    Channels are numbered through all the tensors of a `Builder`. A value of shape [rows, columns,
    channels] that a layer is about to read is called a grid.
    """

    shape: tuple[int, ...]
    row: Indices
    column: Indices
    channel: Indices
    lineage: Lineage | None = None

    @classmethod
    def of(cls, shape: Sequence[int], *maps: Array) -> "Value":
        row, column, channel = (compact(each).astype(np.int32) for each in maps)
        return cls(tuple(shape), row, column, channel)

    @classmethod
    def zeros(cls, shape: Sequence[int]) -> "Value":
        return cls.of(shape, *(np.full([1] * len(shape), each) for each in (0, 0, ZERO)))

    @property
    def maps(self) -> Coordinates:
        return self.row, self.column, self.channel

    @property
    def full_maps(self) -> list[Indices]:
        return [np.broadcast_to(each, self.shape) for each in self.maps]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def distinct_shape(self) -> tuple[int, ...]:
        """The shape, with 1 along each axis that only repeats."""
        return np.broadcast_shapes(*(each.shape for each in self.maps))

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for values that hold the same elements in the same places."""
        return (self.shape, *((each.shape, each.tobytes()) for each in self.maps))

    def move(self, rearrange: Callable[[Array], Array]) -> "Value":
        """Applies a function that picks and reorders the elements of an array."""
        maps = [np.asarray(rearrange(each)) for each in self.full_maps]
        return Value.of(maps[0].shape, *maps)

    def __getitem__(self, index: Any) -> "Value":
        return self.move(lambda array: array[index])

    def reshape(self, *shape: int) -> "Value":
        return self if shape == self.shape else self.move(lambda array: array.reshape(shape))

    def transpose(self, *axes: int) -> "Value":
        return self.move(lambda array: array.transpose(axes))

    def broadcast(self, shape: tuple[int, ...]) -> "Value":
        return self if shape == self.shape else self.move(lambda array: np.broadcast_to(array, shape))

    def take(self, indices: Any, axis: int) -> "Value":
        """Picks along one axis by a list of indices."""
        shape = list(self.shape)
        shape[axis] = len(indices)
        return Value.of(
            shape, *(each.take(indices, axis) if each.shape[axis] > 1 else each for each in self.maps)
        )

    def zeroed(self) -> "Value":
        """Zeros that keep this value's rows and columns, so that joining the two stays compact."""
        return Value.of(self.shape, self.row, self.column, np.full_like(self.channel, ZERO))


def concatenate(values: Sequence[Value], axis: int) -> Value:
    if len(values) == 1:
        return values[0]
    shape = list(values[0].shape)
    shape[axis] = sum(value.shape[axis] for value in values)
    joined = []
    for parts in zip(*(value.maps for value in values), strict=True):
        sizes = [max(lengths) for lengths in zip(*(part.shape for part in parts), strict=True)]
        stretched = []
        for part, value in zip(parts, values, strict=True):
            sizes[axis] = value.shape[axis]
            stretched.append(np.broadcast_to(part, sizes))
        joined.append(np.concatenate(stretched, axis))
    return Value.of(shape, *joined)


def stack(values: Sequence[Value]) -> Value:
    return concatenate([value[None] for value in values], 0)


def compose(first: Curve, second: Curve) -> Curve:
    return lambda a: second(first(a))


def along(vector: Array, axis: int, rank: int) -> Array:
    """A vector laid along one axis of an array of the given rank."""
    return vector.reshape([-1 if each == axis % rank else 1 for each in range(rank)])


def compact(array: Array) -> Array:
    """Cuts to length 1 each axis along which the array is constant."""
    array = array[tuple(slice(None if stride else 1) for stride in array.strides) or ...]
    for axis in range(array.ndim):
        if array.shape[axis] > 1:
            first, last = (array[(*[slice(None)] * axis, end)] for end in (slice(1), slice(-1, None)))
            if np.array_equal(first, last) and (array == first).all():
                array = first
    return array
