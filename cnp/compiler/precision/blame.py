"""Finds whose rounding spoils the results, by adding only some layers' rounding to a run in float."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from cnp.compiler.quantise.accuracy import EXACT_DB, Arrays, host_arrays
from cnp.compiler.quantise.calibration import batch_size, stacked
from cnp.compiler.quantise.model import Attempt
from cnp.graph.fixed import FixedGraph
from cnp.graph.real import TERM, RealGraph, RealLayer, Reals
from cnp.reference import evaluate_real, fixed, real
from cnp.reference.ports import quantise_input, quantise_inputs, real_values

Culprit = RealLayer | str  # or an input tensor
Errors = dict[Culprit, Reals]  # [steps, rows, columns, channels]
HARMLESS_DB = 47.0
MOST_RUNS = 200  # in float; after them, a stretch of layers shares its blame evenly
MOST_TOGETHER = 128  # stretches in one run
MOST_STEPS = 320  # of a loop, up to its worst one
MOST_ERRORS = 1 << 26  # in all those steps
_known: WeakKeyDictionary[Attempt, dict[Culprit, float]] = WeakKeyDictionary()


def culprits(attempt: Attempt) -> dict[Culprit, float]:
    """The badness that each causes alone in the worst sample; the worst first."""
    if attempt not in _known:
        _known[attempt] = _blame(attempt)
    return _known[attempt]


def _blame(attempt: Attempt) -> dict[Culprit, float]:
    """Cuts stretches of layers up until they are single, or do less than their share of harm."""
    checker, graph, number = attempt.checker, attempt.real, int(np.argmax(attempt.badness))
    count = min(
        MOST_ERRORS // sum(map(math.prod, graph.tensors.values())), number % checker.span + 1, MOST_STEPS
    )
    steps = checker.compared[number + 1 - (max(count, 1) if graph.feedback else 1) : number + 1]
    inputs = stacked(graph, [attempt.boundary.to_device(sample) for sample in steps])
    errors = dict(_own_errors(graph, attempt.fixed, inputs))
    together = min(batch_size(graph), MOST_TOGETHER)

    def outcomes(stretches: Sequence[Sequence[Culprit]]) -> Iterator[Arrays]:
        for first in range(0, len(stretches), together):
            for tensors in _run(graph, inputs, errors, stretches[first : first + together]):
                yield host_arrays(attempt.boundary, tensors, steps[-1])

    def badness(got: Arrays) -> float:
        return min(checker.yardstick.badness(number, got, exact), 10 ** (EXACT_DB / 10))

    (exact, worst), found, runs = outcomes([[], list(errors)]), dict[Culprit, float](), 0
    # A loop's steps stand for the stretch that was judged, and for all that led to it.
    measured = 10 ** (-attempt.accuracy.decibels / 10)
    weight = max(measured / (badness(worst) or 1), 1.0) if graph.feedback else 1.0
    suspects = [list(errors)]
    while suspects:
        parts = max(together // len(suspects), 2)
        stretches = [part for suspect in suspects for part in _cut(suspect, parts)]
        suspects, runs = [], runs + math.ceil(len(stretches) / together)
        for stretch, got in zip(stretches, outcomes(stretches), strict=True):
            harm = weight * badness(got)
            if harm <= 10 ** (-HARMLESS_DB / 10) * len(stretch) / len(errors):
                continue
            if len(stretch) == 1 or runs > MOST_RUNS:
                found |= dict.fromkeys(stretch, harm / len(stretch))
            else:
                suspects.append(stretch)
    share = min(measured / (sum(found.values()) or 1), 1.0) if graph.feedback else 1.0
    return {each: share * found[each] for each in sorted(found, key=lambda each: -found[each])}


def _cut(stretch: list[Culprit], parts: int) -> list[list[Culprit]]:
    size = math.ceil(len(stretch) / parts)
    return [stretch[first : first + size] for first in range(0, len(stretch), size)]


def _own_errors(graph: RealGraph, quantised: FixedGraph, inputs: Arrays) -> Iterator[tuple[Culprit, Reals]]:
    """What each layer gives in fixed point, less what it gives in float from the same sources."""
    tensors, _ = quantise_inputs(quantised, inputs)
    for name, values in real_values(quantised, tensors).items():
        if name not in graph.feedback.values():
            yield name, (values - inputs[name]).astype(np.float32)
    exact = dict(inputs)
    for layer, _ in zip(real.run_layers(graph, exact), fixed.run_layers(quantised, tensors), strict=True):
        view, shape = layer.geometry.target, layer.geometry.result_shape
        if not (layer.rounds and layer.step is not None):  # the finer digits make up for a coarse one
            reals = real_values(quantised, {name: tensors[name] for name in layer.geometry.tensors})
            got = reals.pop(view.tensor)
            alone = replace(graph, layers=[layer], inputs=list(reals), outputs=[view.tensor], constants={})
            yield layer, view.select(got - evaluate_real(alone, reals)[view.tensor], shape).astype(np.float32)
        if TERM not in view.tensor:  # or later layers would be blamed for saturating on wrong values
            right, _ = quantise_input(np.nan_to_num(exact[view.tensor]), quantised.tensors[view.tensor])
            view.select(tensors[view.tensor], shape)[:] = view.select(right, shape)


def _run(
    graph: RealGraph, inputs: Arrays, errors: Errors, stretches: Sequence[Sequence[Culprit]]
) -> list[Arrays]:
    """For each stretch, the last step's outputs if only that stretch has its errors."""
    owners = {culprit: at for at, stretch in enumerate(stretches) for culprit in stretch}
    state: dict[str, Reals] = {}
    for step in range(len(inputs[graph.inputs[0]])):
        tensors = {name: np.repeat(each[[step]], len(stretches), 0) for name, each in inputs.items()} | state
        for name in filter(owners.__contains__, graph.inputs):
            tensors[name][owners[name]] += errors[name][step]
        for layer in real.run_layers(graph, tensors):
            if layer in owners:
                view, shape = layer.geometry.target, layer.geometry.result_shape
                view.select(tensors[view.tensor], shape)[owners[layer]] += errors[layer][step]
        state = {name: tensors[kept] for kept, name in graph.feedback.items()}
    return [{name: tensors[name][at] for name in graph.outputs} for at in range(len(stretches))]
