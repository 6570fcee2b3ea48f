"""Chooses where to cut a curve's arguments into intervals, each of which gets a table of its own."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.tables import SEGMENT_STEPS
from cnp.microcode.arithmetic import ACTIVATION_BITS, TABLE_SEGMENTS

MOST_TABLES = 9
MOST_ARGUMENTS = 2048
SMALL = 5  # the percentile of the results below which an error counts as absolute, not relative
SMALL_OF_SUMS = 0.5  # for a root or logarithm, whose arguments do not pass through zero by chance
TINY = 1e-9  # of the largest result; or the tail of an exponential would take every table
FAINTER = np.geomspace(1 / 16, 1, 7)  # factors on some arguments, for inputs that the calibration data lacks


def choose_cuts(curve: Callable[[Doubles], Doubles], arguments: Doubles, decibels: float) -> list[float]:
    """The fewest cuts with which the results are so exact, each against its own size; or else the best."""
    arguments = np.sort(arguments)[:: -(-len(arguments) // MOST_ARGUMENTS)]
    fainter = arguments[::4] * np.resize(FAINTER, len(arguments[::4]))
    arguments = np.sort(np.append(arguments, fainter[(fainter >= arguments[0]) | (arguments[0] >= 0)]))
    results = curve(arguments)
    if not results.any():
        return []
    small = _small(results, SMALL_OF_SUMS if arguments[0] >= 0 else SMALL)
    small = max(small, TINY * np.abs(results).max())
    weights = (1 / (results**2 + small**2) + 1 / np.mean(results**2)) / len(results)
    points = _candidates(arguments)
    starts = [*np.searchsorted(arguments, points[:-1]), len(arguments)]
    costs = np.full((len(points), len(points)), np.inf)
    for low, high in combinations(range(len(points)), 2):
        inside, grid = (
            slice(starts[low], starts[high]),
            np.linspace(points[low], points[high], TABLE_SEGMENTS),
        )
        values = curve(grid)
        step = np.abs(values).max() / 2 ** (ACTIVATION_BITS - 1)
        slopes = np.interp(arguments[inside], grid[1:], np.diff(values)) / SEGMENT_STEPS
        errors = (np.interp(arguments[inside], grid, values) - results[inside]) ** 2
        errors += (
            step**2 / 6 + slopes**2
        )  # the rounding of the result, and of the argument and its partial sums
        costs[low, high] = np.nan_to_num(errors @ weights[inside], nan=np.inf)

    # For each point, the least cost of the arguments below it, and the cuts that give it.
    totals, cuts = costs[0], [list[float]() for _ in points]
    for _ in range(MOST_TABLES - 1):
        if totals[-1] <= 10 ** (-decibels / 10):
            break
        longer = totals[:, None] + costs
        if not longer[:, -1].min() < totals[-1]:
            break
        totals, cuts = longer.min(axis=0), [[*cuts[at], float(points[at])] for at in longer.argmin(axis=0)]
    return cuts[-1]


def _small(values: Doubles, percentile: float = SMALL) -> float:
    sizes = np.abs(values[values != 0])
    return float(np.percentile(sizes, percentile)) if len(sizes) else 1.0


def _candidates(arguments: Doubles) -> Doubles:
    """Evenly spaced, and in proportion to their distance from zero. The ends include some headroom."""
    low, high, unit = arguments[0], arguments[-1], _small(arguments)
    even = np.linspace(low, high, 12)[1:-1]
    proportional = unit * np.sinh(np.linspace(np.arcsinh(low / unit), np.arcsinh(high / unit), 24))[1:-1]
    spare = high - low if low >= 0 else (high - low) / 4
    return np.unique([max(low - spare, 0) if low >= 0 else low - spare, *even, *proportional, high + spare])
