"""Raises precision where the accuracy check shows that it is lost. A network that is right pays nothing."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cnp.compiler.precision.blame import HARMLESS_DB, Culprit, culprits
from cnp.compiler.precision.centring import centred
from cnp.compiler.precision.gating import split_gates
from cnp.compiler.precision.terms import MOST_LEVEL, can_widen, widened
from cnp.compiler.quantise.accuracy import decibels
from cnp.compiler.quantise.accuracy_check import Cause
from cnp.compiler.quantise.layers import RangeError
from cnp.compiler.quantise.model import Attempt
from cnp.graph.boundary import Boundary
from cnp.graph.real import RealGraph
from cnp.graph.validation import validated
from cnp.microcode.arithmetic import ACTIVATION_BITS, Function

AMPLE_DB = 50.0  # for an output as a whole; below it, gates are tried
ENOUGH_DB = HARMLESS_DB - 3  # once precision is raised at all; above GOOD, as a margin for other inputs
WORTHWHILE_DB = 2.0
MOST_ROUNDS = 10
PATIENCE = 3  # rounds without a gain
LESSER = 1e-3  # a culprit with this share of the worst one's harm waits for a later round


def raise_precision(best: Attempt, with_host_ending: Callable[[], tuple[RealGraph, Boundary]]) -> Attempt:
    """Tries the cures, the cheapest first. If the result is still not good, it says what spoils it."""
    if best.accuracy.bits == ACTIVATION_BITS:
        if not best.accuracy.good and _ends_badly(best):
            best = _better(best, best.checker.with_boundary(*with_host_ending()))
        if not best.accuracy.good:
            inputs = [each for each in _worst(culprits(best)) if isinstance(each, str)]
            if shifted := centred(best.real, best.checker.boundary, best.seen, inputs):
                best = _better(best, best.checker.with_boundary(validated(shifted[0], "centred"), shifted[1]))
        coarse = best.accuracy.overall < AMPLE_DB or not best.accuracy.good
        if coarse and (gated := validated(split_gates(best.real), "split_gates")) is not best.real:
            best = _better(best, best.checker.attempt(gated))
        if not best.accuracy.good:
            best = _with_terms(best)
    if best.accuracy.good:
        return best
    found = culprits(best)
    culprit, harm = next(iter(found.items()), (None, 0.0))
    cause = Cause(culprit, decibels(1, harm), decibels(1, sum(found.values())))
    return replace(best, accuracy=replace(best.accuracy, cause=cause))


def _better(best: Attempt, other: Attempt) -> Attempt:
    before, after = best.accuracy.decibels, other.accuracy.decibels
    return other if after > before + WORTHWHILE_DB or before < ENOUGH_DB <= after else best


def _ends_badly(attempt: Attempt) -> bool:
    """Whether a function that gives an output is to blame. The host can compute that in float."""
    layers = [each for each in _worst(culprits(attempt)) if not isinstance(each, str)]
    endings = set(attempt.real.outputs)
    for layer in reversed(attempt.real.layers):
        if layer.geometry.target.tensor in endings and layer.weights[0].size == 1:
            endings.update(layer.geometry.reads)
    return any(
        each.function != Function.IDENTITY and each.geometry.target.tensor in endings for each in layers
    )


def _with_terms(plain: Attempt) -> Attempt:
    """Each round gives more terms to the tensors that are most to blame, which shows the next ones."""
    best = latest = plain
    origins = {layer: layer.geometry.target.tensor for layer in plain.real.layers}
    unable = {origins[layer] for layer in plain.real.layers if not can_widen(layer)}
    levels, idle = Counter[str](), 0
    for _ in range(MOST_ROUNDS):
        chosen = {origins[each] for each in _worst(culprits(latest)) if not isinstance(each, str)} - unable
        if not (chosen := {name for name in chosen if levels[name] < MOST_LEVEL}):
            break
        levels.update(chosen)
        real, origins = widened(plain, levels)
        try:
            latest = plain.checker.attempt(validated(real, "widened"))
        except RangeError:
            break
        best = _better(best, latest)
        idle = 0 if best is latest else idle + 1
        if best.accuracy.decibels >= ENOUGH_DB or idle == PATIENCE:
            break
    return best


def _worst(found: dict[Culprit, float]) -> list[Culprit]:
    """So many that the others together are harmless."""
    harms = np.array(list(found.values()))
    matter = np.cumsum(harms[::-1])[::-1] > 10 ** (-HARMLESS_DB / 10)
    return [each for n, each in enumerate(found) if matter[n] and harms[n] >= LESSER * harms[0]]
