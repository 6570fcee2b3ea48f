"""Collects the tensors and layers of a graph."""

from typing import Any

import numpy as np

from cnp.compiler.importer.axes import Frame
from cnp.compiler.importer.values import Value, along, compact
from cnp.graph.boundary import Array
from cnp.graph.geometry import Geometry, Shape, View
from cnp.graph.real import RealGraph, RealLayer


class Refusal(Exception):
    """The node being lowered cannot be computed, for a reason that shows only on the way."""


class Builder:
    def __init__(self) -> None:
        self.graph = RealGraph({}, [], [], [])
        self.label = ""  # names what is made next
        self.copies: dict[Any, Value] = {}  # by the key of the grid that was copied
        self.homes: dict[str, int] = {}  # the first plane of a whole copy of a tensor
        self.floors: dict[str, float] = {}  # the least value in a tensor that layers write
        self._names: list[str] = []
        self._starts: dict[str, int] = {}
        self._owners = np.zeros(0, np.intp)
        self._planes = 0

    def tensor(self, shape: Shape) -> str:
        name = self.label if self.label not in self.graph.tensors else f"{self.label}:{len(self._names)}"
        while name in self.graph.tensors:
            name += "'"
        self.graph.tensors[name] = Shape(*map(int, shape))
        start, self._planes = self._planes, self._planes + int(shape.planes)
        if self._planes >= len(self._owners):
            self._owners = np.resize(self._owners, 2 * self._planes + 1)
        self._owners[start : self._planes], self._owners[-1] = len(self._names), -1
        self._starts[name] = start
        self._names.append(name)
        return name

    def owners(self, planes: Array) -> Array:
        """The number of each plane's tensor; ZERO stays as it is."""
        return np.asarray(self._owners[planes])

    def tensors_of(self, value: Value) -> list[str]:
        return [self._names[owner] for owner in np.unique(self.owners(value.plane)) if owner >= 0]

    def locate(self, plane: int) -> tuple[str, int]:
        """A plane's tensor, and its number there."""
        name = self._names[self._owners[plane]]
        return name, int(plane) - self._starts[name]

    def planes_of(self, tensor: str) -> range:
        return range(self._starts[tensor], self._starts[tensor] + self.graph.tensors[tensor].planes)

    def whole(self, tensor: str) -> Value:
        """A tensor as a grid."""
        shape = self.graph.tensors[tensor]
        lines = (range(shape.rows), range(shape.columns), self.planes_of(tensor))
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

    def constant(self, values: Array, frame: Frame | None = None) -> Value:
        if not values.any():
            return Value.zeros(values.shape)
        frame = frame or Frame.plain(values.shape)
        return self.constant_grid(frame.fold(values)).move(frame.unfold)

    def emit(self, geometry: Geometry, weights: Any, bias: Any = 0.0, **tail: Any) -> None:
        """Adds a layer. A number may stand for an array that holds only that number."""
        tail |= {
            key: _filled(tail[key], geometry.planes) for key in ("gain", "slope") if tail.get(key) is not None
        }
        layer = RealLayer(
            name=self.label,
            geometry=geometry,
            weights=_filled(weights, geometry.weight_shape),
            bias=_filled(bias, geometry.planes),
            **tail,
        )
        target = geometry.target.tensor
        self.floors[target] = min(layer.low, self.floors.get(target, np.inf))
        self.graph.layers.append(layer)

    def elementwise(self, shape: Shape, source: View, target: View, operand: View | None = None) -> Geometry:
        """The geometry of a layer that takes each element on its own."""
        planes = shape.planes
        return Geometry(
            source=source,
            target=target,
            operand=operand,
            size=(shape.rows, shape.columns),
            planes=planes,
            source_planes=planes,
            groups=planes,
        )


def _filled(values: Any, shape: int | tuple[int, ...]) -> Array:
    array = np.broadcast_to(np.asarray(values, np.float64), shape).copy()
    if not np.isfinite(array).all():
        raise Refusal("Its constants must be finite.")
    return array
