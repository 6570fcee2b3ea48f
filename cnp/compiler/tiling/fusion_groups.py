"""A stage: neighbouring layers that run together, tile by tile, with what lies between them on chip."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnp.compiler.mapping.layouts import Blocks
from cnp.compiler.mapping.pieces import Piece, Split, whole_piece
from cnp.graph.fixed import FixedLayer
from cnp.graph.geometry import Pair, View
from cnp.graph.uses import Uses, read_tensors, touched_tensors
from cnp.microcode.machine import TABLES

Positions = NDArray[np.int64]  # one for each tile along an axis


class Span(NamedTuple):
    """The results that a layer makes in each tile. Those before `fresh` an earlier tile made too."""

    start: Positions
    fresh: Positions
    stop: Positions


class Reach(NamedTuple):
    """The rows or columns of a tensor that each tile touches."""

    start: Positions
    stop: Positions
    step: int = 1

    @property
    def lengths(self) -> Positions:
        return np.maximum(-((self.start - self.stop) // self.step), 0)

    def at(self, tile: int) -> range:
        return range(self.start[tile], self.stop[tile], self.step)


def _widen(reaches: dict[str, Reach], name: str, more: Reach) -> None:
    old = reaches.get(name, more)
    reaches[name] = Reach(np.minimum(old.start, more.start), np.maximum(old.stop, more.stop), more.step)


@dataclass(frozen=True)
class Stage:
    uses: Uses
    positions: range  # of its layers in the graph
    resident: frozenset[str]  # those of its tensors that stay on chip whole

    @cached_property
    def layers(self) -> list[FixedLayer]:
        return self.uses.graph.layers[self.positions.start : self.positions.stop]

    @cached_property
    def written(self) -> set[str]:
        return {layer.geometry.target.tensor for layer in self.layers}

    @cached_property
    def loaded(self) -> list[str]:
        read = dict.fromkeys(name for layer in self.layers for name in read_tensors(layer))
        return [name for name in read if name not in self.resident and name not in self.written]

    @cached_property
    def stored(self) -> set[str]:
        uses = self.uses
        return {
            name
            for name in self.written - self.resident
            if name in uses.outside or uses.lifetime[name].stop > self.positions.stop
        }

    @cached_property
    def tiled(self) -> list[str]:
        touched = dict.fromkeys(name for layer in self.layers for name in touched_tensors(layer))
        return [name for name in touched if name not in self.resident]

    @property
    def can_fuse(self) -> bool:
        """Each layer fills the rows and columns of its target, which is whole before it is read."""
        uses, read = self.uses, set()
        for layer in self.layers:
            target, shape = layer.geometry.target, layer.geometry.result_shape
            if shape[:2] != uses.graph.tensors[target.tensor].shape[:2] or target.tensor in read:
                return False
            read.update(read_tensors(layer))
        writers = (layer for name in read & self.written for layer in uses.writers[name])
        tables = {layer.knots.tobytes() for layer in self.layers if layer.knots is not None}
        return len(tables) <= TABLES and all(uses.position[layer] in self.positions for layer in writers)

    def rounds(self, split: Split | None) -> list[list[Piece]]:
        """The pieces that run in each tile; those of one round share their buffers' contents."""
        if split is None:
            return [[whole_piece(layer) for layer in self.layers]]
        return [[piece] for piece in split.pieces(self.layers[0])]

    def spans(self, axis: int, size: int) -> dict[FixedLayer, Span]:
        """Along one axis, for tiles of `size` results of the last layer."""
        whole = self.layers[-1].geometry.result_shape[axis]
        edges = np.minimum(np.arange(size, whole + size, size), whole)
        spans: dict[FixedLayer, Span] = {}
        needs: dict[str, Reach] = {}
        for layer in reversed(self.layers):
            name, count = layer.geometry.target.tensor, layer.geometry.result_shape[axis]
            # Every result is made, needed or not, so that saturations count as in the reference.
            stop = np.maximum.accumulate(needs[name].stop) if name in needs else edges * count // whole
            stop[-1] = count
            start = fresh = np.concatenate([[0], stop[:-1]])
            if name in needs and name not in self.resident:
                start = np.minimum(needs[name].start, fresh)
            spans[layer] = Span(start, fresh, stop)
            for tensor, reach in self.reads(whole_piece(layer), axis, spans[layer]):
                _widen(needs, tensor, reach)
        return spans

    def reads(self, piece: Piece, axis: int, span: Span) -> list[tuple[str, Reach]]:
        geometry = piece.layer.geometry
        merged = geometry.subsample.size[axis]

        def reach(view: View, taps: range, dilation: int) -> tuple[str, Reach]:
            origin, step = view.origin[axis], view.step[axis]
            start = origin + span.start * merged * step + taps[0] * dilation
            stop = origin + (span.stop * merged - 1) * step + taps[-1] * dilation + 1
            extent = self.uses.graph.tensors[view.tensor].shape[axis]
            return view.tensor, Reach(start.clip(0, extent), stop.clip(0, extent))

        found = [reach(geometry.source, piece.kernel[axis], geometry.dilation[axis])]
        if geometry.operand and piece.last:
            found.append(reach(geometry.operand, range(1), 1))
        return found

    def reaches(self, pieces: list[Piece], axis: int, spans: dict[FixedLayer, Span]) -> dict[str, Reach]:
        """What a round holds of each tensor along one axis."""
        reaches: dict[str, Reach] = {}
        for piece in pieces:
            span = spans[piece.layer]
            for name, reach in self.reads(piece, axis, span):
                _widen(reaches, name, reach)
            _widen(
                reaches, piece.layer.geometry.target.tensor, written(piece.layer, axis, span.start, span.stop)
            )
        return reaches


def written(layer: FixedLayer, axis: int, start: Positions, stop: Positions) -> Reach:
    """Where these results of a layer lie in its target."""
    target = layer.geometry.target
    origin, step = target.origin[axis], target.step[axis] if layer.geometry.result_shape[axis] > 1 else 1
    return Reach(origin + start * step, origin + stop * step, step)


def target_planes(piece: Piece) -> range:
    first = piece.layer.geometry.target.first_plane
    return range(first + piece.planes.start, first + piece.planes.stop)


def held_planes(pieces: list[Piece], blocks: Blocks) -> dict[str, range]:
    """The planes of each tensor that a round holds, from the start of a block."""
    held: dict[str, range] = {}
    for piece in pieces:
        geometry = piece.layer.geometry
        parts = [
            (geometry.source.tensor, piece.source_planes()),
            (geometry.target.tensor, target_planes(piece)),
        ]
        if geometry.operand and piece.last:
            first = geometry.operand.first_plane
            parts.append(
                (geometry.operand.tensor, range(first + piece.planes.start, first + piece.planes.stop))
            )
        for name, planes in parts:
            old = held.get(name, planes)
            start = min(old.start, planes.start)
            held[name] = range(start - start % (blocks[name] or 1), max(old.stop, planes.stop))
    return held


def mean_tile(spans: tuple[Span, Span]) -> Pair:
    rows, columns = (max(round(float((span.stop - span.start).mean())), 1) for span in spans)
    return rows, columns
