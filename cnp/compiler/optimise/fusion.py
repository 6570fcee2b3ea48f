"""Rewrites that remove layers. Every layer saved is a pass over a tensor saved."""

from dataclasses import replace

import numpy as np

from cnp.compiler.optimise.merging import is_linear, merged, subsamples
from cnp.graph.geometry import Geometry, Subsample, View
from cnp.graph.real import RealGraph, RealLayer
from cnp.graph.wiring import Rank, Wiring, rewritten, through, with_geometry
from cnp.microcode.arithmetic import MAX_SUBSAMPLE, Function, Reduction

_BY_OPERAND = (Function.PRODUCT, Function.QUOTIENT)


def fuse_postprocessing(graph: RealGraph) -> RealGraph:
    """Elementwise layers and small pools become the post-processing of the layers before them."""
    return rewritten(graph, _join_elementwise, _join_pool)


def fuse_elementwise(graph: RealGraph) -> RealGraph:
    return rewritten(graph, _join_elementwise)


def fold_affine_layers(graph: RealGraph) -> RealGraph:
    return rewritten(graph, _fold_into_readers)


def concatenate_in_place(graph: RealGraph) -> RealGraph:
    return rewritten(graph, _share_tensor)


def _join_elementwise(wiring: Wiring, rank: Rank) -> None:
    """Moves a layer that works element by element into the post-processing of those that write its source."""
    layer = wiring.layers[rank]
    if not _elementwise(layer):
        return
    for second in _orientations(layer):
        geometry = second.geometry
        if not (_reads_all(wiring, geometry) and _sole_reader(wiring, rank, geometry)):
            continue
        joined = {
            each: _joined(wiring.layers[each], second) for each in wiring.writers[geometry.source.tensor]
        }
        if all(joined.values()):
            wiring.remove(rank)
            for each, first in joined.items():
                assert first
                wiring.remove(each)
                wiring.put(rank + each if geometry.operand else each, first)
            return


def _orientations(layer: RealLayer) -> list[RealLayer]:
    """A sum or a product, and the same with its arguments exchanged."""
    source, operand = layer.geometry.source, layer.geometry.operand
    if not operand or 0 in operand.step:
        return [layer]
    swapped = with_geometry(layer, source=operand, operand=source)
    if layer.function == Function.PRODUCT and layer.gain is None and not layer.bias.any():
        return [layer, swapped]
    if layer.function not in _BY_OPERAND and layer.gain is not None:
        return [layer, replace(swapped, weights=layer.gain.reshape(-1, 1, 1, 1), gain=layer.weights.ravel())]
    return [layer]


def _joined(first: RealLayer, second: RealLayer) -> RealLayer | None:
    """`first` may write only a part of the tensor that `second` reads."""
    part, operand = first.geometry.target, second.geometry.operand
    channels = slice(part.first_channel, part.first_channel + first.geometry.channels)
    arrays = {key: getattr(second, key) for key in ("weights", "bias", "gain", "slope")}
    layer = merged(first, replace(second, **{key: a[channels] for key, a in arrays.items() if a is not None}))
    return layer and with_geometry(
        layer,
        target=through(second.geometry.target, part),
        operand=through(operand, part) if operand else first.geometry.operand,
    )


def _join_pool(wiring: Wiring, rank: Rank) -> None:
    """Lets the layers that write a pool's source do all of the pool, or the first factor of it."""
    pool = wiring.layers[rank]
    geometry, tensor = pool.geometry, pool.geometry.source.tensor
    shape = wiring.tensors[tensor]
    if geometry.reduction == Reduction.CONVOLVE or not _sole_reader(wiring, rank, geometry):
        return
    if _pads(wiring, geometry) or geometry.source.origin != (0, 0) or geometry.dilation != (1, 1):
        return
    writers = {each: wiring.layers[each] for each in wiring.writers[tensor]}
    if any(subsamples(each) or each.geometry.size != shape[:2] for each in writers.values()):
        return
    if any(each.geometry.reduction != Reduction.CONVOLVE for each in writers.values()):
        return
    if geometry.reduction == Reduction.SUM and any(each.rounds for each in writers.values()):
        return  # the mean would be rounded to whole numbers too
    sides = list(zip(geometry.size, geometry.kernel, geometry.source.step, strict=True))
    rows, columns = (
        max(n for n in range(1, MAX_SUBSAMPLE + 1) if kernel % n == 0 and (size == 1 or stride % n == 0))
        for size, kernel, stride in sides
    )
    if rows * columns == 1:
        return
    used = [(size - 1) * stride + kernel for size, kernel, stride in sides]
    subsample = Subsample((rows, columns), by_max=geometry.reduction == Reduction.MAX)
    for each, layer in writers.items():
        wiring.put(each, with_geometry(layer, size=tuple(used), subsample=subsample))
    wiring.tensors[tensor] = shape._replace(rows=used[0] // rows, columns=used[1] // columns)
    kernel, step = ((a // rows or 1, b // columns or 1) for a, b in (geometry.kernel, geometry.source.step))
    rest = with_geometry(
        pool if subsample.by_max else replace(pool, weights=pool.weights * rows * columns),
        source=replace(geometry.source, step=step),
        kernel=kernel,
        reduction=Reduction.CONVOLVE if kernel == (1, 1) else geometry.reduction,
    )
    # The count of a mean has left and come back by rounded arithmetic.
    wiring.put(rank, replace(rest, weights=np.where(np.isclose(rest.weights, 1, 1e-12, 0), 1, rest.weights)))
    _join_elementwise(wiring, rank)


def _fold_into_readers(wiring: Wiring, rank: Rank) -> None:
    """Moves a scale and an offset for each channel into the weights of all that read the result."""
    layer = wiring.layers[rank]
    source, tensor = layer.geometry.source, layer.geometry.target.tensor
    if not _is_affine(layer) or not wiring.is_internal(tensor) or wiring.writers[tensor] != {rank}:
        return
    if source != View(source.tensor, source.first_channel) or _pads(wiring, layer.geometry):
        return
    if wiring.tensors[source.tensor][:2] != wiring.tensors[tensor][:2]:
        return
    folded = {each: _after_affine(wiring, layer, wiring.layers[each]) for each in wiring.readers[tensor]}
    if all(folded.values()):
        wiring.remove(rank)
        for each, reader in folded.items():
            assert reader
            wiring.put(each, reader)


def _after_affine(wiring: Wiring, affine: RealLayer, layer: RealLayer) -> RealLayer | None:
    geometry, tensor = layer.geometry, affine.geometry.target.tensor
    if geometry.source.tensor == tensor:
        read = np.arange(geometry.source_channels).reshape(geometry.groups, 1, -1, 1, 1)
        read += geometry.source.first_channel
        scale, offset = affine.weights.ravel()[read], affine.bias[read]
        if geometry.reduction == Reduction.MAX or (offset.any() and _pads(wiring, geometry)):
            return None
        count = np.prod(geometry.kernel) if geometry.reduction == Reduction.SUM else 1
        grouped = layer.weights.reshape(geometry.groups, -1, *layer.weights.shape[1:])
        bias = layer.bias + count * (grouped * offset).sum(axis=(2, 3, 4)).ravel()
        layer = replace(layer, weights=(grouped * scale).reshape(layer.weights.shape), bias=bias)
        layer = with_geometry(layer, source=through(affine.geometry.source, geometry.source))
    if geometry.operand and geometry.operand.tensor == tensor:
        if layer.function in _BY_OPERAND or layer.gain is None:
            return None
        part = slice(geometry.operand.first_channel, geometry.operand.first_channel + geometry.channels)
        bias = layer.bias + layer.gain * affine.bias[part]
        layer = replace(layer, gain=layer.gain * affine.weights.ravel()[part], bias=bias)
        layer = with_geometry(layer, operand=through(affine.geometry.source, geometry.operand))
    return layer


def _share_tensor(wiring: Wiring, rank: Rank) -> None:
    """Where a tensor with several readers is copied into a concatenation, lets it live there instead."""
    copy = wiring.layers[rank]
    tensor, home = copy.geometry.source.tensor, copy.geometry.target
    if not _is_affine(copy) or (copy.weights != 1).any() or copy.bias.any():
        return
    if not wiring.is_internal(tensor) or not _reads_all(wiring, copy.geometry):
        return
    if wiring.tensors[tensor][:2] != wiring.tensors[home.tensor][:2]:
        return
    users = {each: wiring.layers[each] for each in (wiring.readers[tensor] | wiring.writers[tensor]) - {rank}}
    both = {tensor, home.tensor}
    if any(each.geometry.target.tensor in both and both & {*each.geometry.reads} for each in users.values()):
        return
    wiring.remove(rank)
    for each, layer in users.items():
        views = {key: getattr(layer.geometry, key) for key in ("source", "operand", "target")}
        moved = {key: through(home, view) for key, view in views.items() if view and view.tensor == tensor}
        wiring.put(each, with_geometry(layer, **moved))


def _elementwise(layer: RealLayer) -> bool:
    return layer.geometry.depthwise and layer.geometry.kernel == (1, 1) and not subsamples(layer)


def _is_affine(layer: RealLayer) -> bool:
    return _elementwise(layer) and is_linear(layer) and not layer.geometry.operand


def _reads_all(wiring: Wiring, geometry: Geometry) -> bool:
    source = geometry.source
    steps = (step == 1 or size == 1 for step, size in zip(source.step, geometry.size, strict=True))
    return all(steps) and source.origin == (0, 0) and geometry.result_shape == wiring.tensors[source.tensor]


def _sole_reader(wiring: Wiring, rank: Rank, geometry: Geometry) -> bool:
    tensor = geometry.source.tensor
    twice = geometry.operand and geometry.operand.tensor == tensor
    return wiring.is_internal(tensor) and wiring.readers[tensor] == {rank} and not twice


def _pads(wiring: Wiring, geometry: Geometry) -> bool:
    source = geometry.source
    reach = np.subtract(geometry.size, 1) * source.step + np.subtract(geometry.kernel, 1) * geometry.dilation
    return min(source.origin) < 0 or bool((source.origin + reach >= wiring.tensors[source.tensor][:2]).any())
