"""Chooses which tensors stay on chip, which layers share a stage, and each stage's tiles."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

from cnp.compiler.mapping.layouts import Blocks
from cnp.compiler.mapping.planner import Planner
from cnp.compiler.tiling.allocate import Arena, pack
from cnp.compiler.tiling.buffers import Frame, frame
from cnp.compiler.tiling.fusion_groups import Stage
from cnp.compiler.tiling.tilings import MOST_ROWS, Tiling, plane_splits, term_splits, tilings
from cnp.graph.uses import Uses, touched_tensors
from cnp.microcode.errors import CnpError

MOST_FUSED = 5
RESIDENT_SHARES = (0.65, 0.4, 0.26, 0.1, 0)  # the largest resident tensor, of the scratchpad
TILE_SHARE = 1 / 16  # of the scratchpad, that resident tensors always leave for tiles


@dataclass(frozen=True)
class Placed:
    """A tiling, and the addresses of the copies of each of its buffers."""

    tiling: Tiling
    addresses: dict[str, list[int]]


@dataclass(frozen=True)
class Arrangement:
    residents: dict[str, tuple[int, Frame]]  # address and frame
    stages: list[Placed]

    @property
    def clocks(self) -> float:
        return sum(placed.tiling.clocks for placed in self.stages)


def _frontier(candidates: Iterable[Tiling]) -> list[Tiling]:
    """From the quickest on, each one smaller than the one before."""
    kept: list[Tiling] = []
    for tiling in sorted(candidates, key=lambda tiling: tiling.clocks):
        if not kept or tiling.words < kept[-1].words:
            kept.append(tiling)
    return kept


def _place(candidates: Iterable[Tiling], gaps: list[range], from_top: bool = False) -> Placed | None:
    for tiling in candidates:
        names = [name for name, copies in tiling.copies.items() for _ in range(copies)]
        addresses = pack((tiling.frames[name].words for name in names), gaps, from_top)
        if addresses is not None:
            pairs = list(zip(names, addresses, strict=True))
            return Placed(
                tiling, {name: [a for owner, a in pairs if owner == name] for name in tiling.copies}
            )
    return None


class Search:
    def __init__(self, uses: Uses, blocks: Blocks, planner: Planner) -> None:
        self.uses, self.blocks, self.planner, self.machine = uses, blocks, planner, planner.machine
        self.frames = {
            name: frame(uses.graph.tensors[name].shape, blocks[name], self.machine, written=True)
            for name in uses.lifetime
            if name not in uses.outside and uses.graph.tensors[name].shape.rows <= MOST_ROWS
        }
        self._frontiers: dict[Stage, list[Tiling]] = {}
        self._unfit = ""

    def best(self) -> Arrangement:
        arenas = {tuple(arena.places.items()): arena for arena in map(self._residents, RESIDENT_SHARES)}
        found = [arrangement for arrangement in map(self._arrange, arenas.values()) if arrangement]
        if not found:
            raise CnpError(
                f"{self._unfit}: one window of this layer does not fit a scratchpad of "
                f"{self.machine.scratchpad_words} words; use a target with a larger one"
            )
        return min(found, key=lambda arrangement: arrangement.clocks)

    def _residents(self, share: float) -> Arena:
        words = self.machine.scratchpad_words
        arena = Arena(int(words * (1 - TILE_SHARE)))
        for name, held in sorted(self.frames.items(), key=lambda item: -item[1].words):
            life = self.uses.lifetime[name]
            if held.words <= share * words:
                # Room that its neighbours in time leave alone lets their layers share a stage.
                arena.place(name, held.words, life, clear=range(life.start - 1, life.stop + 1))
        arena.size = words
        return arena

    def _arrange(self, arena: Arena) -> Arrangement | None:
        """The quickest division of the layers into stages, by dynamic programming."""
        layers = self.uses.graph.layers
        best: list[tuple[float, Placed | None]] = [(0, None)]
        for stop in range(1, len(layers) + 1):
            choices = []
            for start in range(stop - 1, max(stop - MOST_FUSED, 0) - 1, -1):
                if placed := self._stage(range(start, stop), arena):
                    choices.append((best[start][0] + placed.tiling.clocks, placed))
            if not choices:
                self._unfit = layers[stop - 1].name
                return None
            best.append(min(choices, key=lambda choice: choice[0]))

        stages: list[Placed] = []
        position = len(layers)
        while last := best[position][1]:
            positions = last.tiling.stage.positions
            # Neighbouring stages take opposite ends, so that one can load while the other works.
            stages.append(_place([last.tiling], arena.gaps(positions), from_top=len(stages) % 2 == 1) or last)
            position = positions.start
        residents = {name: (place.start, self.frames[name]) for name, place in arena.places.items()}
        return Arrangement(residents, stages[::-1])

    def _stage(self, positions: range, arena: Arena) -> Placed | None:
        layers = self.uses.graph.layers[positions.start : positions.stop]
        resident = frozenset(
            name for layer in layers for name in touched_tensors(layer) if name in arena.places
        )
        stage, gaps = Stage(self.uses, positions, resident), arena.gaps(positions)
        if len(layers) > 1 and not self._worth_fusing(stage, arena):
            return None
        if stage not in self._frontiers:
            splits = plane_splits(stage, self.machine)
            self._frontiers[stage] = _frontier(
                t for s in splits for t in tilings(stage, s, self.blocks, self.planner)
            )
        placed = _place(self._frontiers[stage], gaps)
        if placed or len(layers) > 1:
            return placed
        for split in term_splits(layers[0], self.machine):
            if placed := _place(_frontier(tilings(stage, split, self.blocks, self.planner)), gaps):
                break
        return placed

    def _worth_fusing(self, stage: Stage, arena: Arena) -> bool:
        """It is possible, and its first and last layers each share a tiled tensor with another."""
        places = [arena.places[name] for name in arena.live(stage.positions)]
        if any(a.start < b.stop and b.start < a.stop for a, b in combinations(places, 2)):
            return False
        tiled = [set(touched_tensors(layer)) - stage.resident for layer in stage.layers]
        shared = tiled[0] & set().union(*tiled[1:]) and tiled[-1] & set().union(*tiled[:-1])
        return bool(shared) and stage.can_fuse
