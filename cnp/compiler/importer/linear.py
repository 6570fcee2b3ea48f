"""Matrix products, and sums and maxima over axes."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial, reduce
from math import prod

import numpy as np

from cnp.compiler.importer.algebra import add, affine, maximum, multiply
from cnp.compiler.importer.axes import CHANNELS, COLUMNS, ROWS, AxisMap
from cnp.compiler.importer.builder import Builder
from cnp.compiler.importer.copies import Box, as_tensor
from cnp.compiler.importer.sliding import Slide
from cnp.compiler.importer.values import ZERO, Value
from cnp.compiler.importer.windows import convolve, pool
from cnp.graph.boundary import Array
from cnp.graph.geometry import Shape, View
from cnp.microcode.arithmetic import Reduction

CHANNELS_AT_ONCE = 128  # of a dense layer, so that its matrix is not copied whole


def matmul(builder: Builder, x: Value, matrix: Array) -> Value:
    """x @ matrix, for a matrix of two axes."""
    last, channels = len(x.shape) - 1, matrix.shape[1]
    if x.size == x.shape[last]:
        return _dense(builder, x.reshape(x.size), matrix).reshape(*x.shape[:last], channels)
    axis_map = replace(AxisMap.of(x), inner=[last])
    if [each.side for each in axis_map.factors if each.axis == last] != [CHANNELS]:
        axis_map = AxisMap.of(x, channels=last)
    groups = axis_map.grid.channels // len(matrix)  # other axes may lie along the channels too
    weights = np.broadcast_to(matrix.T, (groups, *matrix.T.shape)).reshape(groups * channels, -1)
    grid = _mix_channels(builder, x.move(axis_map.to_grid), weights, groups)
    return grid.move(axis_map.resized([last], channels).from_grid)


def matmul_along(builder: Builder, x: Value, axis: int, matrix: Array) -> Value:
    result = matmul(builder, x.move(lambda array: np.moveaxis(array, axis, -1)), matrix)
    return result.move(lambda array: np.moveaxis(array, -1, axis))


def _mix_channels(builder: Builder, grid: Value, weights: Array, groups: int = 1) -> Value:
    slides = (Slide(grid.shape[ROWS]), Slide(grid.shape[COLUMNS]))
    return convolve(builder, grid, weights[:, :, None, None], np.zeros(len(weights)), slides, groups)


def _dense(builder: Builder, vector: Value, matrix: Array) -> Value:
    """A flattened tensor stays where it is, under a kernel as large as itself."""
    maps, channels = vector.full_maps, matrix.shape[1]
    owners = builder.owners(maps[CHANNELS])
    parts = []
    for owner in np.unique(owners[owners != ZERO]):
        inside = owners == owner
        box = Box.around(builder, *(each[inside] for each in maps))
        geometry = box.window(View(builder.tensor(Shape(1, 1, channels))), channels)
        weights = np.zeros(geometry.weight_shape)
        for first in range(0, channels, CHANNELS_AT_ONCE):
            some = slice(first, first + CHANNELS_AT_ONCE)
            np.add.at(weights[some].transpose(2, 3, 1, 0), box.places, matrix[inside, some])
        builder.emit(geometry, weights)
        parts.append(builder.whole(geometry.target.tensor))
    return reduce(partial(add, builder), parts) if parts else Value.zeros([channels])


def computed_product(builder: Builder, a: Value, b: Value) -> Value:
    """a @ b for stacks of computed matrices: every product in one grid, then sums along its channels."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (rows, inner), columns, count = a.shape[-2:], b.shape[-1], prod(batch)
    left = a.broadcast((*batch, rows, inner)).reshape(count, rows, inner).transpose(1, 0, 2)
    right = b.broadcast((*batch, inner, columns)).reshape(count, inner, columns).transpose(2, 0, 1)
    grids = (left.reshape(rows, 1, count * inner), right.reshape(1, columns, count * inner))
    products = multiply(builder, *(builder.whole(as_tensor(builder, grid).tensor) for grid in grids))
    sums = _mix_channels(builder, products, np.ones((count, inner)), count)
    return sums.transpose(2, 0, 1).reshape(*batch, rows, columns)


def reduce_axes(builder: Builder, x: Value, axes: Collection[int], reduction: Reduction) -> Value:
    """The maximum, or for SUM the mean, over some axes, which keep a length of 1."""
    axis_map = replace(AxisMap.of(x), inner=axes)
    result = axis_map.resized(axes, 1)
    grid, kept = x.move(axis_map.to_grid), result.grid
    rows, columns, channels = (whole // part for whole, part in zip(axis_map.grid, kept, strict=True))
    if rows * columns > 1:
        slides = (Slide(kept.rows, rows, rows), Slide(kept.columns, columns, columns))
        grid = pool(
            builder, grid, slides, reduction, 1 / (rows * columns) if reduction == Reduction.SUM else 1
        )
    if channels > 1 and reduction == Reduction.SUM:
        grid = _mix_channels(builder, grid, np.full((kept.channels, channels), 1 / channels), kept.channels)
    elif channels > 1:
        grid = _greatest_of_last(builder, grid.reshape(*kept, channels)).reshape(*kept)
    return grid.move(result.from_grid)


def mean(builder: Builder, x: Value, axes: Collection[int]) -> Value:
    return reduce_axes(builder, x, axes, Reduction.SUM)


def total(builder: Builder, x: Value, axes: Collection[int]) -> Value:
    result = mean(builder, x, axes)
    return affine(builder, result, x.size // result.size)


def _greatest_of_last(builder: Builder, x: Value) -> Value:
    """No window spans channels, so halves of them are compared. Odd halves share the middle one."""
    while (count := x.shape[-1]) > 1:
        x = maximum(builder, x[..., : (count + 1) // 2], x[..., count // 2 :])
    return x
