"""Runs a window operator on each image of an [N, C, ...] value."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from cnp.compiler.importer.axes import COLUMNS, ROWS
from cnp.compiler.importer.values import Value, stack
from cnp.graph.boundary import Array

T = TypeVar("T")


class Images:
    """A signal runs down the rows. An image that lies transposed on the device stays that way."""

    def __init__(self, x: Value) -> None:
        self._signal = len(x.shape) == 3
        self._x = x[..., None] if self._signal else x
        row, column = self._x.row.shape[2:], self._x.column.shape[2:]
        self._transposed = row[COLUMNS] * column[ROWS] > row[ROWS] * column[COLUMNS]

    def sides(self, axes: Sequence[T], trivial: T) -> tuple[T, T]:
        """From something for each spatial axis, the same for the rows and the columns."""
        first, second = (*axes, trivial) if self._signal else axes
        return (second, first) if self._transposed else (first, second)

    def kernels(self, weights: Array) -> Array:
        weights = weights[..., None] if self._signal else weights
        return np.swapaxes(weights, 2, 3) if self._transposed else weights

    def each(self, operate: Callable[[Value], Value]) -> Value:
        """`operate` takes a grid and gives one."""
        order = (2, 1, 0) if self._transposed else (1, 2, 0)
        back = np.argsort(order).tolist()
        result = stack(
            [operate(self._x[n].transpose(*order)).transpose(*back) for n in range(self._x.shape[0])]
        )
        return result[..., 0] if self._signal else result
