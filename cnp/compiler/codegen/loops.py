"""Finds the loops in a list of calls: stretches that repeat, with numbers that grow steadily."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

from cnp.microcode.commands import STACK_BYTES

LONGEST_BODY = 96
FEWEST_TURNS = 3  # any two stretches grow steadily
DEEPEST = 3
# In one function. The rest of the stack is for saved registers, and for the functions around it.
MOST_VARIABLES = STACK_BYTES // 4 - 48


@dataclass(frozen=True)
class Call:
    form: Hashable  # calls can share a loop only if their forms are equal
    values: tuple[int, ...]
    variables: int = 1  # the most that the C compiler could keep on the stack for it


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

    @cached_property
    def variables(self) -> int:
        """Those of its body, its counter, and one for each value that grows."""
        growing = sum(step != 0 for steps in self.steps for step in steps)
        return sum(statement.variables for statement in self.body) + 1 + growing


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
        loop = next(
            (each for each in _loops_at(statements, position) if each.variables <= MOST_VARIABLES), None
        )
        rolled.append(loop or statements[position])
        position += loop.turns * len(loop.body) if loop else 1
    return rolled


def roll(statements: list[Statement]) -> list[Statement]:
    for _ in range(DEEPEST):
        before, statements = statements, _rolled_once(statements)
        if len(statements) == len(before):
            break
    return statements
