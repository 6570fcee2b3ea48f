"""Collects the tensors and layers of a graph."""

from typing import Any

import numpy as np

from cnp.compiler.importer.axes import AxisMap
from cnp.compiler.importer.values import Value, along, compact
from cnp.graph.boundary import Array
from cnp.graph.geometry import Geometry, Shape
from cnp.graph.real import RealGraph, RealLayer


class Refusal(Exception):
    """The node being lowered cannot be computed, for a reason that shows only on the way."""


class Builder:
    def __init__(self, rounds: bool = False) -> None:
        self.rounds = rounds  # the model's quantisers are so coarse that their rounding matters
        self.graph = RealGraph({}, [], [], [])
        self.label = ""  # names what is made next
        self.copies: dict[Any, Value] = {}  # by the key of the grid that was copied
        self.homes: dict[str, int] = {}  # the first channel of a whole copy of a tensor
        self.floors: dict[str, float] = {}  # the least value in a tensor that layers write
        self._names: list[str] = []
        self._starts: dict[str, int] = {}
        self._owners = np.zeros(0, np.intp)
        self._channels = 0

    def tensor(self, shape: Shape) -> str:
        name = self.label if self.label not in self.graph.tensors else f"{self.label}:{len(self._names)}"
        while name in self.graph.tensors:
            name += "'"
        self.graph.tensors[name] = Shape(*map(int, shape))
        start, self._channels = self._channels, self._channels + int(shape.channels)
        if self._channels >= len(self._owners):
            self._owners = np.resize(self._owners, 2 * self._channels + 1)
        self._owners[start : self._channels], self._owners[-1] = len(self._names), -1
        self._starts[name] = start
        self._names.append(name)
        return name

    def owners(self, channels: Array) -> Array:
        """The number of each channel's tensor; ZERO stays as it is."""
        return np.asarray(self._owners[channels])

    def tensors_of(self, value: Value) -> list[str]:
        return [self._names[owner] for owner in np.unique(self.owners(value.channel)) if owner >= 0]

    def locate(self, channel: int) -> tuple[str, int]:
        """A channel's tensor, and its number there."""
        name = self._names[self._owners[channel]]
        return name, int(channel) - self._starts[name]

    def channels_of(self, tensor: str) -> range:
        return range(self._starts[tensor], self._starts[tensor] + self.graph.tensors[tensor].channels)

    def whole(self, tensor: str) -> Value:
        """A tensor as a grid."""
        shape = self.graph.tensors[tensor]
        lines = (range(shape.rows), range(shape.columns), self.channels_of(tensor))
        return Value.of(shape, *(along(np.array(line), axis, 3) for axis, line in enumerate(lines)))

    def constant_grid(self, values: Array) -> Value:
        """Rows and columns that only repeat are stored once."""
        if not np.isfinite(values).all():
            raise Refusal("Its constants must be finite.")
        distinct = compact(values)
        shape = Shape(distinct.shape[0], distinct.shape[1], values.shape[2])
        name = self.tensor(shape)
        self.graph.constants[name] = np.broadcast_to(distinct, shape).astype(np.float64)
        return self.whole(name).broadcast(values.shape)

    def constant(self, values: Array, axis_map: AxisMap | None = None) -> Value:
        if not values.any():
            return Value.zeros(values.shape)
        axis_map = axis_map or AxisMap.plain(values.shape)
        return self.constant_grid(axis_map.to_grid(values)).move(axis_map.from_grid)

    def emit(self, geometry: Geometry, weights: Any, bias: Any = 0.0, **post: Any) -> None:
        """Adds a layer. A number may stand for an array that holds only that number."""
        post |= {
            key: _filled(post[key], geometry.channels)
            for key in ("gain", "slope")
            if post.get(key) is not None
        }
        layer = RealLayer(
            name=self.label,
            geometry=geometry,
            weights=_filled(weights, geometry.weight_shape),
            bias=_filled(bias, geometry.channels),
            **post,
        )
        target = geometry.target.tensor
        self.floors[target] = min(layer.low, self.floors.get(target, np.inf))
        self.graph.layers.append(layer)


def _filled(values: Any, shape: int | tuple[int, ...]) -> Array:
    """It may share the memory of `values`, so it is read-only."""
    array = np.ascontiguousarray(np.broadcast_to(values, shape), np.float64)
    array.flags.writeable = False
    if not np.isfinite(array).all():
        raise Refusal("Its constants must be finite.")
    return array
