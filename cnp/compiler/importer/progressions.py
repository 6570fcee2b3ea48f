"""Cuts a map from target positions to source positions into pieces that one layer can walk."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

LONGEST_PERIOD = 64


@dataclass(frozen=True)
class Progression:
    """`count` evenly spaced targets, whose sources are evenly spaced too."""

    count: int
    target: int
    target_step: int
    source: int
    source_step: int  # never negative


def progressions(kinds: Iterable[Hashable], sources: Sequence[int]) -> list[Progression]:
    """Few progressions that cover every position. Only positions of one kind share a progression."""
    alike = defaultdict(list)
    for target, kind in enumerate(kinds):
        alike[kind].append((target, int(sources[target])))
    return [piece for pairs in alike.values() for piece in _progressions_of(pairs)]


def _progressions_of(pairs: list[tuple[int, int]]) -> list[Progression]:
    best = list(_runs(pairs))
    for period in range(2, LONGEST_PERIOD + 1):
        if period >= len(best):
            break
        best = min(best, [run for phase in range(period) for run in _runs(pairs[phase::period])], key=len)
    return best


def _runs(pairs: list[tuple[int, int]]) -> Iterator[Progression]:
    start = 0
    while start < len(pairs):
        (target, source), count, steps = pairs[start], 1, (1, 1)
        if start + 1 < len(pairs) and pairs[start + 1][1] >= source:
            steps = (pairs[start + 1][0] - target, pairs[start + 1][1] - source)
        while pairs[start + count : start + count + 1] == [
            (target + count * steps[0], source + count * steps[1])
        ]:
            count += 1
        yield Progression(count, target, steps[0], source, steps[1])
        start += count
