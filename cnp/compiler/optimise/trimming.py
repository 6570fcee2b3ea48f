"""Computes only the rows and columns of a tensor that something reads.

A projection with a stride of 2, for one, skips three quarters of what the layers before it make.
"""

from dataclasses import replace
from math import gcd

from cnp.compiler.importer.sliding import Slide
from cnp.graph.geometry import Geometry, Pair, Shape, View
from cnp.graph.real import RealGraph
from cnp.graph.wiring import Rank, Wiring, rewritten, through, with_geometry


def trim_unread(graph: RealGraph) -> RealGraph:
    return rewritten(graph, _trim_target, backwards=True)


def _trim_target(wiring: Wiring, rank: Rank) -> None:
    layer = wiring.layers[rank]
    geometry, tensor = layer.geometry, layer.geometry.target.tensor
    if not wiring.is_internal(tensor) or wiring.writers[tensor] != {rank}:
        return
    shape, block = wiring.tensors[tensor], geometry.subsample.size
    readers = {each: wiring.layers[each] for each in wiring.readers[tensor]}
    rows, columns = (
        _read(
            shape[side],
            [s for each in readers.values() for s in _slides(each.geometry, tensor, side)],
            block[side],
        )
        for side in range(2)
    )
    if not rows or not columns or (len(rows), len(columns)) == shape[:2]:
        return
    wiring.tensors[tensor] = Shape(len(rows), len(columns), shape.channels)
    kept = View(tensor, 0, (rows.start * block[0], columns.start * block[1]), (rows.step, columns.step))
    views = {key: through(view, kept) for key in ("source", "operand") if (view := getattr(geometry, key))}
    size = (len(rows) * block[0], len(columns) * block[1])
    wiring.put(rank, with_geometry(layer, size=size, target=View(tensor), **views))
    for each, reader in readers.items():
        wiring.put(each, replace(reader, geometry=_reading(reader.geometry, tensor, rows, columns)))


def _slides(geometry: Geometry, tensor: str, side: int) -> list[Slide]:
    windows = ((geometry.source, geometry.kernel[side]), (geometry.operand, 1))
    return [
        Slide(geometry.size[side], kernel, view.step[side], geometry.dilation[side], view.origin[side])
        for view, kernel in windows
        if view and view.tensor == tensor
    ]


def _read(length: int, slides: list[Slide], block: int) -> range:
    """Evenly spaced positions that include every tap. A layer that subsamples cannot skip any."""
    first = min(slide.origin for slide in slides)
    gaps = [(s.origin - first, s.stride * (s.size > 1), s.dilation * (s.kernel > 1)) for s in slides]
    step = gcd(*(gap for each in gaps for gap in each), int(block > 1)) or 1
    return range(first if first >= 0 else first % step, min(length, max(slide.end for slide in slides)), step)


def _reading(geometry: Geometry, tensor: str, rows: range, columns: range) -> Geometry:
    def spacing(steps: Pair) -> Pair:
        """Rounds up, so that a step which is never taken stays above zero."""
        return -(-steps[0] // rows.step), -(-steps[1] // columns.step)

    def moved(view: View) -> View:
        origin = (
            (view.origin[0] - rows.start) // rows.step,
            (view.origin[1] - columns.start) // columns.step,
        )
        return replace(view, origin=origin, step=spacing(view.step))

    if geometry.source.tensor == tensor:
        geometry = replace(geometry, source=moved(geometry.source), dilation=spacing(geometry.dilation))
    if geometry.operand and geometry.operand.tensor == tensor:
        geometry = replace(geometry, operand=moved(geometry.operand))
    return geometry
