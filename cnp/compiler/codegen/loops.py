"""Finds the loops in a list of calls: stretches that repeat, with numbers that grow steadily."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

LONGEST_BODY = 96
FEWEST_TURNS = 3  # any two stretches grow steadily
DEEPEST = 3


@dataclass(frozen=True)
class Call:
    form: Hashable  # calls can share a loop only if their forms are equal
    values: tuple[int, ...]


@dataclass(frozen=True)
class Loop:
    turns: int
    body: tuple["Call | Loop", ...]  # the first turn
    steps: tuple[tuple[int, ...], ...]  # what each turn adds to the values of each statement

    @cached_property
    def form(self) -> Hashable:
        return (self.turns, tuple(statement.form for statement in self.body), self.steps)

    @cached_property
    def values(self) -> tuple[int, ...]:
        return tuple(value for statement in self.body for value in statement.values)


Statement = Call | Loop


def _step(earlier: Statement, later: Statement) -> tuple[int, ...] | None:
    if earlier.form != later.form:
        return None
    return tuple(b - a for a, b in zip(earlier.values, later.values, strict=True))


def _loops_at(statements: list[Statement], start: int) -> Iterator[Loop]:
    """For each length of body, the longest loop that begins here."""
    for period in range(1, min(LONGEST_BODY, (len(statements) - start) // FEWEST_TURNS) + 1):
        steps: list[tuple[int, ...]] = []
        stop = start + period
        if statements[start].form != statements[stop].form:
            continue
        # Most periods fail on their first statement, so look at that before the rest.
        if _step(statements[start], statements[stop]) != _step(statements[stop], statements[stop + period]):
            continue
        while (
            stop < len(statements)
            and (step := _step(statements[stop - period], statements[stop])) is not None
        ):
            if len(steps) < period:
                steps.append(step)
            elif step != steps[(stop - start) % period]:
                break
            stop += 1
        if (turns := (stop - start) // period) >= FEWEST_TURNS:
            yield Loop(turns, tuple(statements[start : start + period]), tuple(steps))


def _rolled_once(statements: list[Statement]) -> list[Statement]:
    """Short bodies first, so that the next round can find the loops around them."""
    rolled: list[Statement] = []
    position = 0
    while position < len(statements):
        loop = next(_loops_at(statements, position), None)
        rolled.append(loop or statements[position])
        position += loop.turns * len(loop.body) if loop else 1
    return rolled


def roll(statements: list[Statement]) -> list[Statement]:
    for _ in range(DEEPEST):
        before, statements = statements, _rolled_once(statements)
        if len(statements) == len(before):
            break
    return statements
