"""Picks the quickest plan for a piece of a layer in a tile."""

from typing import NamedTuple

from cnp.compiler.mapping.pieces import Piece
from cnp.compiler.mapping.plans import Cut, Plan, Source, plans
from cnp.compiler.mapping.unrolling import widened
from cnp.graph.geometry import Pair
from cnp.microcode.machine import Machine


class Tile(NamedTuple):
    """What a plan is chosen for."""

    size: Pair  # results
    warm: bool = False  # it follows its like, so the ring may still hold the weights
    column_counts: tuple[int, ...] = ()  # that the layer could compute abreast


class Choice(NamedTuple):
    cut: Cut
    plan: Plan
    abreast: int = 1  # columns that the plan makes at once; those left over take the plain one


class Planner:
    """Remembers its answers, since the search for a tiling asks the same things again and again."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._plans: dict[tuple[Piece, Source], list[Plan]] = {}
        self._choices: dict[tuple[Piece, Source, Tile], Choice] = {}

    def best(self, piece: Piece, source: Source, tile: Tile) -> Choice:
        key = (piece, source, tile)
        if (best := self._choices.get(key)) is None:
            if (piece, source) not in self._plans:
                self._plans[piece, source] = plans(piece, source, self.machine)
            choices = [Choice(plan.cut(*tile.size, tile.warm), plan) for plan in self._plans[piece, source]]
            choices += [
                self._abreast(piece, source, tile, n) for n in tile.column_counts if n <= tile.size[1]
            ]
            best = self._choices[key] = min(choices, key=lambda choice: choice.cut.clocks)
        return best

    def _abreast(self, piece: Piece, source: Source, tile: Tile, count: int) -> Choice:
        rows, (steps, rest) = tile.size[0], divmod(tile.size[1], count)
        cut, plan, _ = self.best(
            widened(piece.layer, count), source, Tile((rows, steps), tile.warm and not rest)
        )
        if rest:
            more = self.best(piece, source, Tile((rows, rest))).cut
            cut = cut._replace(clocks=cut.clocks + more.clocks, beats=cut.beats + more.beats)
        return Choice(cut, plan, count)
