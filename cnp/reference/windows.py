"""Slides a layer's window, for real and fixed-point graphs alike.

Arrays here are [samples, rows, columns, channels].
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from cnp.graph.geometry import Geometry, Pair, Shape
from cnp.microcode.arithmetic import Reduction

Array = NDArray[Any]
Postprocess = Callable[[Array, Array | None], Array]  # sums and their operands -> subsampled results

BAND_VALUES = 1 << 17  # in an im2col matrix at a time, so that the temporaries stay in the cache
BAND_PIXELS = 256  # but with fewer positions than this, a matrix product waits for its weights


def apply_layer(
    geometry: Geometry,
    weights: Array,
    dtype: DTypeLike,
    tensors: Mapping[str, Array],
    postprocess: Postprocess,
    lowest: float,
) -> None:
    """Fills the layer's part of its target. Sums have the type `dtype`; MAX pads with `lowest`."""
    source, target = tensors[geometry.source.tensor], tensors[geometry.target.tensor]
    results = geometry.target.select(target, geometry.result_shape)
    operands = None
    if geometry.operand:
        shape = Shape(*geometry.size, geometry.channels)
        operands = geometry.operand.select(tensors[geometry.operand.tensor], shape)
    reduce = _reducer(geometry, weights, dtype)
    padding = lowest if geometry.reduction == Reduction.MAX else 0
    merged = geometry.subsample.size[0]
    for samples, rows in _bands(geometry, len(target)):
        sums = reduce(_windows(source[samples], geometry, rows, padding, dtype))
        operand = None if operands is None else operands[samples, rows]
        results[samples, rows.start // merged : rows.stop // merged] = postprocess(sums, operand)


def merge_blocks(results: Array, size: Pair, merge: np.ufunc) -> Array:
    """Merges each block of `size` rows and columns into one value."""
    rows, columns = size
    parts = [results[..., y::rows, x::columns, :] for y in range(rows) for x in range(columns)]
    merged = parts[0]
    for part in parts[1:]:
        merged = merge(merged, part)
    return merged


def last_uses(geometries: Sequence[Geometry], kept: Sequence[str]) -> list[list[str]]:
    """For each layer, the tensors that nothing needs once it has run."""
    last = {name: n for n, geometry in enumerate(geometries) for name in geometry.tensors if name not in kept}
    finished: list[list[str]] = [[] for _ in geometries]
    for name, index in last.items():
        finished[index].append(name)
    return finished


def _bands(geometry: Geometry, samples: int) -> Iterator[tuple[slice, slice]]:
    """Cuts the work into several whole samples, or some rows of one."""
    rows, columns = geometry.size
    terms = geometry.source_channels
    if not _is_channelwise(geometry):
        terms *= geometry.kernel[0] * geometry.kernel[1]
    pixels = max(BAND_VALUES // max(terms, 4 * geometry.channels), BAND_PIXELS)
    merged = geometry.subsample.size[0]
    height = -(-pixels // (columns * merged)) * merged
    together = max(height // rows, 1)
    for sample in range(0, samples, together):
        for top in range(0, rows, height):
            yield slice(sample, sample + together), slice(top, min(top + height, rows))


def _windows(source: Array, geometry: Geometry, rows: slice, padding: float, dtype: DTypeLike) -> Array:
    """A view [samples, rows, columns, kernel rows, kernel columns, channels] of a padded copy."""
    view = geometry.source
    counts = (rows.stop - rows.start, geometry.size[1])
    origin = (view.origin[0] + view.step[0] * rows.start, view.origin[1])
    extents, inside, placed = [], [], []
    for axis in (0, 1):
        reach = geometry.dilation[axis] * (geometry.kernel[axis] - 1)
        extents.append(view.step[axis] * (counts[axis] - 1) + reach + 1)
        first = max(origin[axis], 0)
        stop = max(min(origin[axis] + extents[axis], source.shape[axis + 1]), first)
        inside.append(slice(first, stop))
        placed.append(slice(first - origin[axis], stop - origin[axis]))
    channels = slice(view.first_channel, view.first_channel + geometry.source_channels)
    patch = np.full((len(source), *extents, geometry.source_channels), padding, dtype)
    patch[:, placed[0], placed[1]] = source[:, inside[0], inside[1], channels]
    sample, row, column, channel = patch.strides
    steps = (row * view.step[0], column * view.step[1])
    taps = (row * geometry.dilation[0], column * geometry.dilation[1])
    shape = (len(source), *counts, *geometry.kernel, geometry.source_channels)
    return as_strided(patch, shape, (sample, *steps, *taps, channel), writeable=False)


def _is_channelwise(geometry: Geometry) -> bool:
    return geometry.reduction != Reduction.CONVOLVE or (geometry.groups > 1 and geometry.depthwise)


def _reducer(geometry: Geometry, weights: Array, dtype: DTypeLike) -> Callable[[Array], Array]:
    """The function from windows to sums, with the weights laid out once for all the bands."""
    weights = np.ascontiguousarray(weights.transpose(0, 2, 3, 1), dtype)  # source channels last
    if geometry.reduction != Reduction.CONVOLVE:
        pool = np.max if geometry.reduction == Reduction.MAX else np.sum
        return lambda windows: pool(windows, axis=(3, 4)) * weights.ravel()
    if _is_channelwise(geometry):
        taps = np.ascontiguousarray(weights[..., 0].transpose(1, 2, 0))
        return lambda windows: np.einsum("nyxijp,ijp->nyxp", windows, taps)
    groups = geometry.groups
    matrices = weights.reshape(groups, geometry.channels // groups, -1).swapaxes(1, 2)

    def multiply(windows: Array) -> Array:
        grouped = np.moveaxis(windows.reshape(*windows.shape[:-1], groups, -1), -2, 0)
        im2col = np.ascontiguousarray(grouped).reshape(groups, -1, matrices.shape[1])
        return (im2col @ matrices).swapaxes(0, 1).reshape(*windows.shape[:3], geometry.channels)

    return multiply
