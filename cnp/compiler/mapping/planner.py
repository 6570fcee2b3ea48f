"""Picks the quickest plan for a piece of a layer in a tile."""

from typing import NamedTuple

from cnp.compiler.mapping.pieces import Piece
from cnp.compiler.mapping.plans import CommandCut, Plan, Source, plans
from cnp.compiler.mapping.unrolling import unrolled
from cnp.graph.geometry import Pair
from cnp.microcode.machine import Machine


class Tile(NamedTuple):
    """What a plan is chosen for."""

    size: Pair  # results
    weights_loaded: bool = False  # the previous tile left this layer's weights on chip, if they fit
    unroll_factors: tuple[int, ...] = ()  # columns that the layer could compute at once


class Choice(NamedTuple):
    cut: CommandCut
    plan: Plan
    unroll: int = 1  # columns that the plan makes at once; those left over take the plain one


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
            known, factors = self._plans[piece, source], tile.unroll_factors
            choices = [Choice(plan.cut(*tile.size, tile.weights_loaded), plan) for plan in known]
            choices += [self._unrolled(piece, source, tile, n) for n in factors if n <= tile.size[1]]
            best = self._choices[key] = min(choices, key=lambda choice: choice.cut.clocks)
        return best

    def _unrolled(self, piece: Piece, source: Source, tile: Tile, count: int) -> Choice:
        rows, (steps, rest) = tile.size[0], divmod(tile.size[1], count)
        cut, plan, _ = self.best(
            unrolled(piece.layer, count), source, Tile((rows, steps), tile.weights_loaded and not rest)
        )
        if rest:
            more = self.best(piece, source, Tile((rows, rest))).cut
            cut = cut._replace(clocks=cut.clocks + more.clocks, beats=cut.beats + more.beats)
        return Choice(cut, plan, count)
