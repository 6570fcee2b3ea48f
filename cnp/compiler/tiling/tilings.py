"""The ways to cut a stage into tiles, with an estimate of the clocks and the room that each takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from cnp.compiler.mapping import costs
from cnp.compiler.mapping.layouts import Blocks, nominal_source
from cnp.compiler.mapping.pieces import Piece, Split, ceil_div, lanes, most_groups, whole_piece
from cnp.compiler.mapping.planner import Planner, Tile
from cnp.compiler.mapping.unrolling import column_counts
from cnp.compiler.tiling.buffers import Frame, frame
from cnp.compiler.tiling.fusion_groups import Stage, held_planes
from cnp.graph.fixed import FixedLayer, FixedTensor
from cnp.graph.geometry import Pair, Shape
from cnp.microcode.arithmetic import Reduction
from cnp.microcode.commands import LAYER, PASS, TILE
from cnp.microcode.machine import ACCUMULATOR_DEPTH, SUBSAMPLE_DEPTH, Machine

MOST_QUIET = TILE["quiet_rows"].values[-1]
MOST_ROWS = TILE["height"].values[-1] // 2
MOST_WEIGHTS = 1 << 22  # of a piece, so that its stream fits one command however much of it is padding
HELD_GROUPS = 4  # of a layer whose sums wait in the accumulators for more of its source


@dataclass(frozen=True)
class Tiling:
    stage: Stage
    size: Pair  # results of the stage's last layer in a tile
    split: Split | None
    warm: bool  # all its commands run the same stream, so the ring may keep the weights
    column_counts: dict[FixedLayer, tuple[int, ...]]
    frames: dict[str, Frame]
    copies: dict[str, int]  # two of a buffer let a transfer overlap the work
    clocks: float

    @property
    def words(self) -> int:
        return sum(self.frames[name].words * copies for name, copies in self.copies.items())


class _Cutting(NamedTuple):
    """What a size of tile comes to along one axis."""

    size: int
    tiles: int
    results: dict[FixedLayer, float]  # that each layer makes in a tile, on average
    most: dict[str, int]  # of each tensor in one tile
    mean: dict[str, float]


def _sizes(count: int) -> list[int]:
    tiles, found = 1, {1}
    while tiles < count:
        found.add(ceil_div(count, tiles))
        tiles = max(tiles + 1, tiles * 7 // 5)
    return sorted(found, reverse=True)


def _cuttings(stage: Stage, rounds: list[list[Piece]], axis: int) -> list[_Cutting]:
    count = stage.layers[-1].geometry.result_shape[axis]
    unlike = {(pieces[0].kernel[axis], pieces[0].last): pieces for pieces in rounds}.values()
    found = []
    for size in _sizes(count) if stage.tiled else [count]:
        spans = stage.spans(axis, size)
        repeated = (
            (span.fresh - span.start).max() * layer.geometry.subsample.size[axis]
            for layer, span in spans.items()
        )
        most: dict[str, int] = {}
        mean: dict[str, float] = {}
        for pieces in unlike:
            for name, reach in stage.reaches(pieces, axis, spans).items():
                most[name] = max(most.get(name, 0), int(reach.lengths.max()))
                mean[name] = max(mean.get(name, 0), float(reach.lengths.mean()))
        if max(repeated) <= MOST_QUIET and (axis or all(most[name] <= MOST_ROWS for name in stage.tiled)):
            results = {layer: float((span.stop - span.start).mean()) for layer, span in spans.items()}
            found.append(_Cutting(size, ceil_div(count, size), results, most, mean))
    return found


def plane_splits(stage: Stage, machine: Machine) -> list[Split | None]:
    """The whole stage, and for a lone layer that uses DRAM or is vast, ever fewer planes at a time."""
    layer = stage.layers[0]
    whole, splits = Split.whole(layer.geometry), [None]
    if len(stage.layers) > 1 or not (stage.tiled or layer.weights.size > MOST_WEIGHTS):
        return [None]
    unit = lanes(layer, machine) * most_groups(layer, machine, HELD_GROUPS)
    sizes = {unit * ceil_div(whole.planes, unit << halvings) for halvings in (1, 2, 3, 5, 20)}
    return [
        *splits,
        *(whole._replace(planes=size) for size in sorted(sizes, reverse=True) if size < whole.planes),
    ]


def term_splits(layer: FixedLayer, machine: Machine) -> Iterator[Split]:
    """Ever smaller parts of each sum, for a window that does not fit on chip whole."""
    geometry, whole = layer.geometry, Split.whole(layer.geometry)
    groups = most_groups(layer, machine, HELD_GROUPS if geometry.groups == 1 else 1)
    split = whole._replace(planes=min(whole.planes, groups * lanes(layer, machine)))
    yield split
    if geometry.reduction == Reduction.MAX:  # the accumulators only add
        return
    for name in ("kernel_rows", "inputs", "kernel_columns"):
        while getattr(split, name) > 1:
            split = split._replace(**{name: ceil_div(getattr(split, name), 2)})
            yield split


def _fits_command(piece: Piece) -> bool:
    geometry, (rows, columns) = piece.layer.geometry, map(len, piece.kernel)
    if geometry.reduction != Reduction.CONVOLVE:
        if max(rows, columns) not in LAYER["fold_rows"].values:
            return False
    elif len(piece.planes) * len(piece.inputs) * rows * columns > MOST_WEIGHTS:
        return False
    return (rows - 1) * geometry.dilation[0] in PASS["top"].values


def _fits_accumulators(piece: Piece, size: Pair, machine: Machine) -> bool:
    rows, columns = piece.layer.geometry.subsample.size
    groups = ceil_div(len(piece.planes), lanes(piece.layer, machine))
    merges = rows * columns == 1 or size[0] * groups <= SUBSAMPLE_DEPTH
    stride = piece.layer.geometry.source.step[0]
    tall = size[0] > 1 and size[0] * rows * stride > MOST_ROWS // 2
    return merges and not tall and size[0] * rows * size[1] * columns * groups <= ACCUMULATOR_DEPTH


def _transfer_clocks(
    held: Frame, box: tuple[float, float, int], tensor: FixedTensor, machine: Machine
) -> float:
    rows, columns, planes = box
    runs, run = rows, columns * held.block
    if held.blocked:
        runs *= ceil_div(planes, held.block)
    elif planes < tensor.shape.planes:
        runs, run = rows * columns, planes
    return costs.bus_clocks(runs, run * tensor.bits // 8, machine)


def tilings(stage: Stage, split: Split | None, blocks: Blocks, planner: Planner) -> Iterator[Tiling]:
    """Those that may fit an empty scratchpad."""
    machine, graph, rounds = planner.machine, stage.uses.graph, stage.rounds(split)
    if not all(_fits_command(piece) for piece in rounds[0]):
        return
    held = [held_planes(pieces, blocks) for pieces in rounds]
    partial = rounds[0][0].partial
    parts = {name: [planes[name] for planes in held if name in planes] for name in stage.tiled}
    planes = {name: max(map(len, listed)) for name, listed in parts.items()}
    moves = {  # transfers of each tensor in a tile
        name: len(parts[name]) if partial and name in stage.loaded else len(set(parts[name]))
        for name in stage.tiled
        if name in stage.loaded or name in stage.stored
    }
    wholes = []
    counts: dict[FixedLayer, tuple[int, ...]] = {}
    for layer in stage.layers:
        source, target = layer.geometry.source.tensor, layer.geometry.target.tensor
        wholes.append(
            (whole_piece(layer), nominal_source(graph.tensors[source].shape.planes, blocks[source]))
        )
        counts[layer] = () if split else column_counts(layer, graph, blocks[target] is not None, machine)

    # Columns abreast take more weights, which may cost more than they gain when the bus is busy.
    choices = [counts]
    if moves and any(counts.values()):
        choices.append(dict.fromkeys(counts, ()))

    for down, across, counts in product(_cuttings(stage, rounds, 0), _cuttings(stage, rounds, 1), choices):
        size, tiles = (down.size, across.size), down.tiles * across.tiles
        frames = {
            name: frame(
                Shape(down.most[name], across.most[name], planes[name]),
                blocks[name],
                machine,
                name in stage.written,
            )
            for name in stage.tiled
        }
        if sum(each.words for each in frames.values()) > machine.scratchpad_words:
            continue
        if partial and not _fits_accumulators(rounds[0][0], size, machine):
            continue

        warm = tiles > 1 and len(rounds) == len(wholes) == 1
        work = costs.DRAIN * (len(wholes) - 1) + costs.PIECE * len(rounds)  # clocks of a tile
        bus, ends = 0.0, costs.DRAIN  # what the bus takes in a tile, and what nothing hides
        for piece, arranged in wholes:
            rows, columns = down.results[piece.layer], across.results[piece.layer]
            tile = Tile((max(round(rows), 1), max(round(columns), 1)), warm, counts[piece.layer])
            cut, plan, _ = planner.best(piece, arranged, tile)
            work += cut.clocks * max(rows * columns / (tile.size[0] * tile.size[1]), 0.9)
            bus += cut.beats
            ends += plan.totals.weight_beats * (warm and not plan.totals.outgrows_ring) / 2
        moving = {
            name: _transfer_clocks(
                frames[name], (down.mean[name], across.mean[name], planes[name]), graph.tensors[name], machine
            )
            for name in moves
        }
        bus += sum(moves[name] * moving[name] for name in moves)
        issue = costs.COMMAND * (sum(moves.values()) + len(rounds) * len(wholes) * 1.5)

        # With one copy of its largest buffer, a tile can be larger, but the work waits for the transfer.
        doubled = [name for name in moves if tiles * moves[name] > 1]
        for single in (None, *sorted(doubled, key=lambda name: frames[name].words)[-1:]):
            waits = {name: moving[name] + costs.TRANSFER_LATENCY for name in moves}
            busy = work + (moves[single] * (waits.pop(single) + costs.DRAIN) if single else 0)
            slowest = max(busy, bus, issue)
            total = (
                tiles * (slowest + costs.BUS_SHARE * (busy + bus + issue - slowest))
                + ends
                + sum(waits.values())
            )
            copies = {name: 2 if name in doubled and name != single else 1 for name in frames}
            yield Tiling(stage, size, split, warm, counts, frames, copies, total)
