"""The ways to run a piece of a layer on the convolvers, and what each costs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnp.compiler.mapping import costs
from cnp.compiler.mapping.pieces import Piece, batch_weights, ceil_div, lanes, most_groups
from cnp.compiler.mapping.taps import BLOCK_MODES, ROW_MODES, WORD_MODE, Axis, Cover, Mode, cover
from cnp.graph.geometry import Pair
from cnp.microcode.arithmetic import Reduction
from cnp.microcode.commands import PASS, PLANE, TILE
from cnp.microcode.machine import (
    ACCUMULATOR_DEPTH,
    REVISIT_CLOCKS,
    RING_DEPTH,
    SUBSAMPLE_DEPTH,
    WIDE_READ,
    Machine,
)

GROUP_CHOICES = (1, 2, 3, 4, 6, 8, RING_DEPTH // 2)  # half the ring loads while the other works
MOST_SIDE = TILE["rows"].values[-1]


class Source(NamedTuple):
    """How a piece's source lies on chip."""

    block: int
    blocked: bool  # or all its planes are in one block
    first_plane: int  # of the tensor, at the start of the first block


class Batch(NamedTuple):
    """Groups of output planes that share their windows, and the passes that sum them."""

    planes: range
    groups: int
    cover: Cover
    first_block: int  # these two add to the cover's corners
    first_word: int


class Load(NamedTuple):
    """For each pass of a plan, what it takes."""

    per_pixel: NDArray[np.int64]  # clocks
    per_column: NDArray[np.int64]  # clocks more, to fill the window
    reads: NDArray[np.int64]  # of the scratchpad, a pixel
    beats: NDArray[np.int64]  # of weights and constants
    groups: NDArray[np.int64]
    last: NDArray[np.bool_]


class Totals(NamedTuple):
    """The same for all its passes. Less is better in each."""

    per_pixel: float
    per_column: int
    passes: int
    weight_beats: int
    outgrows_ring: bool  # so every command has to bring the weights again


class Cut(NamedTuple):
    """The size of the commands into which a tile is cut, in window positions, and their sum."""

    clocks: float
    beats: int
    size: Pair


@dataclass(frozen=True, eq=False)
class Plan:
    piece: Piece
    machine: Machine
    mode: Mode
    batches: list[Batch]

    def slides(self, reads: NDArray[np.int64]) -> NDArray[np.int64]:
        """Reads that move each pass's window one pixel down, or 0 where it is filled afresh."""
        geometry = self.piece.layer.geometry
        slide, rest = divmod(geometry.source.step[0], geometry.dilation[0])
        return np.where((slide < reads) & (self.mode.axis == Axis.ROWS) & (rest == 0), slide, 0)

    @cached_property
    def load(self) -> Load:
        piece, machine, geometry = self.piece, self.machine, self.piece.layer.geometry
        counts = [len(batch.cover.reads) for batch in self.batches]
        groups = np.repeat([batch.groups for batch in self.batches], counts)
        fill = np.concatenate([batch.cover.reads for batch in self.batches])
        taps = np.concatenate([batch.cover.taps for batch in self.batches])
        last = np.zeros(len(groups), bool)
        last[np.cumsum(counts) - 1] = piece.last
        beats = groups * (machine.weight_beats(taps) + last * machine.beats(PLANE, machine.convolvers))
        least = groups
        if geometry.reduction == Reduction.CONVOLVE:
            slides = self.slides(fill)
            reads = np.where(slides, slides, fill)
        else:
            reads = fill = fill * len(piece.kernel[0]) * len(piece.kernel[1])
            if geometry.reduction == Reduction.SUM:
                least = reads * np.maximum(groups, REVISIT_CLOCKS)
        operands = last * (geometry.operand is not None) * -(-groups // (machine.banks // machine.convolvers))
        per_pixel = np.maximum(least, reads + operands)
        return Load(
            per_pixel, np.maximum(least, fill + operands) - per_pixel, reads + operands, beats, groups, last
        )

    @cached_property
    def totals(self) -> Totals:
        load, layer = self.load, self.piece.layer
        # A read port with no clock to spare makes the window wait for the STORE unit.
        crowding = 0.02 * int(load.per_pixel[load.per_pixel == load.reads].sum())
        repeats = layer.geometry.groups > 1 and len(load.beats) == len(self.batches)
        by_plane: list[NDArray[Any]] = [layer.weights, *layer.constants.values()]
        alike = repeats and all((values == values[0]).all() for values in by_plane)
        own = slice(1 if alike else None)
        return Totals(
            per_pixel=int(load.per_pixel.sum()) + crowding,
            per_column=int(load.per_column.sum()),
            passes=len(load.beats),
            weight_beats=int(load.beats[own].sum()),
            outgrows_ring=bool(load.groups[own].sum() > RING_DEPTH),
        )

    @cached_property
    def limits(self) -> tuple[int, int, int]:
        """The most rows, columns and pixels of results in one command."""
        geometry = self.piece.layer.geometry
        (merged_rows, merged_columns), stride = geometry.subsample.size, geometry.source.step[0]
        groups = max(batch.groups for batch in self.batches)
        rows = min(MOST_SIDE, TILE["height"].values[-1] // 4 // max(stride, 1)) // merged_rows
        if merged_rows * merged_columns > 1:
            rows = min(rows, SUBSAMPLE_DEPTH // groups)
        summed = [batch.groups for batch in self.batches if len(batch.cover.reads) > 1 or self.piece.partial]
        pixels = ACCUMULATOR_DEPTH // (max(summed) * merged_rows * merged_columns) if summed else MOST_SIDE**2
        return max(rows, 1), MOST_SIDE // merged_columns, pixels

    def cut(self, rows: int, columns: int, warm: bool) -> Cut:
        """The quickest way to cut a tile of results into commands; `warm` if it follows its like."""
        most_rows, most_columns, most_pixels = self.limits
        per_pixel, per_column, passes, weight_beats, outgrows_ring = self.totals
        overhead, header_beats = passes * costs.pass_gap(self.piece.layer), passes * self.machine.beats(PASS)
        merged_rows, merged_columns = self.piece.layer.geometry.subsample.size
        best = Cut(np.inf, 0, (0, 0))
        if not most_pixels:
            return best
        fewest = ceil_div(rows, min(most_rows, most_pixels))
        for down in range(fewest, min(fewest + 4, rows + 1)):
            height = ceil_div(rows, down)
            across = ceil_div(columns, min(most_columns, most_pixels // height))
            commands = ceil_div(rows, height) * across
            work = columns * merged_columns * (rows * merged_rows * per_pixel + down * per_column)
            beats = commands * header_beats + weight_beats * (commands if outgrows_ring else not warm)
            slowest = max(max(work, beats) + commands * overhead, commands * costs.COMMAND)
            total = slowest + commands * costs.BETWEEN_COMMANDS + costs.BUS_SHARE * beats
            if total < best.clocks:
                best = Cut(
                    total,
                    beats,
                    (height * merged_rows, ceil_div(columns, across) * merged_columns),
                )
            if commands == 1:
                break
        return best


def _group_choices(piece: Piece, machine: Machine, groups: int) -> set[int]:
    """The sizes of batch that are worth trying, in groups."""
    geometry = piece.layer.geometry
    sizes: tuple[int, ...] = GROUP_CHOICES
    if geometry.groups > 1:
        outputs, inputs = geometry.planes // geometry.groups, geometry.source_planes // geometry.groups
        fills_read = max(WIDE_READ // inputs, 1) * outputs // machine.convolvers
        sizes = (1, max(fills_read, 1), max(outputs // machine.convolvers, 1), max(fills_read * 3, 1))
    return {min(size, groups, most_groups(piece.layer, machine, GROUP_CHOICES[-1])) for size in sizes}


def plans(piece: Piece, source: Source, machine: Machine) -> list[Plan]:
    """Every plan that no other beats in all respects."""
    geometry, width = piece.layer.geometry, lanes(piece.layer, machine)
    groups = ceil_div(len(piece.planes), width)
    modes = [ROW_MODES[0]]
    if geometry.reduction == Reduction.CONVOLVE:
        modes = [*ROW_MODES, WORD_MODE, *BLOCK_MODES * source.blocked]

    found = []
    for size in [groups] if piece.partial else sorted(_group_choices(piece, machine, groups)):
        count = ceil_div(groups, size)
        # Even batches suit dense layers; grouped ones need theirs to start where a read does.
        edges = [i * size if geometry.groups > 1 else i * groups // count for i in range(count)] + [groups]
        batches: dict[Mode, list[Batch]] = {mode: [] for mode in modes}
        for start, stop in pairwise(edges):
            planes = piece.planes[start * width : stop * width]
            used = batch_weights(piece, planes).any(axis=0)
            offset = piece.source_planes(planes).start - source.first_plane
            first_block, lane = divmod(offset, source.block)
            lane, first_word = (lane, 0) if source.blocked else (0, lane)
            for mode in modes:
                windows = cover(used.tobytes(), used.shape, lane, source.block, geometry.dilation[1], mode)
                batches[mode].append(Batch(planes, stop - start, windows, first_block, first_word))
        found += [Plan(piece, machine, mode, listed) for mode, listed in batches.items()]

    kept: list[tuple[Plan, tuple[float, ...]]] = []
    for plan in sorted(found, key=lambda plan: plan.totals):
        traits = (*plan.totals, *(-limit for limit in plan.limits))
        if not any(all(a <= b for a, b in zip(other, traits, strict=True)) for _, other in kept):
            kept.append((plan, traits))
    return [plan for plan, _ in kept]
