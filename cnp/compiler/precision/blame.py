"""Finds whose rounding spoils the results, by adding only some layers' rounding to a run in float."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cnp.compiler.quantise.accuracy import EXACT_DB, Arrays, host_arrays
from cnp.compiler.quantise.model import Attempt
from cnp.graph.fixed import Activations, FixedGraph
from cnp.graph.real import RealGraph, RealLayer, Reals
from cnp.reference import evaluate_real, fixed, real
from cnp.reference.ports import quantise_input, real_values

Culprit = RealLayer | str  # or an input tensor
HARMLESS_DB = 47.0
MOST_RUNS = 400  # in float; after them, a stretch of layers shares its blame evenly
_known: WeakKeyDictionary[Attempt, dict[Culprit, float]] = WeakKeyDictionary()


def culprits(attempt: Attempt) -> dict[Culprit, float]:
    """The badness that each causes alone in the worst sample; the worst first."""
    if attempt not in _known:
        _known[attempt] = _blame(attempt)
    return _known[attempt]


def _blame(attempt: Attempt) -> dict[Culprit, float]:
    """Halves stretches of layers until they are single, or do less than their share of harm."""
    checker, graph, number = attempt.checker, attempt.real, int(np.argmax(attempt.badness))
    sample, boundary = checker.compared[number], checker.boundary
    inputs = boundary.to_device(sample)
    errors = dict(_own_errors(graph, attempt.fixed, inputs))
    exact, found = host_arrays(boundary, _run(graph, inputs, errors, ()), sample), {}
    stretches: list[Sequence[Culprit]] = [list(errors)]
    for runs, stretch in enumerate(stretches):
        got = host_arrays(boundary, _run(graph, inputs, errors, set(stretch)), sample)
        harm = min(checker.yardstick.badness(number, got, exact), 10 ** (EXACT_DB / 10))
        if harm <= 10 ** (-HARMLESS_DB / 10) * len(stretch) / len(errors):
            continue
        if len(stretch) == 1 or runs > MOST_RUNS:
            found |= dict.fromkeys(stretch, harm / len(stretch))
        else:
            stretches += [stretch[: len(stretch) // 2], stretch[len(stretch) // 2 :]]
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _own_errors(graph: RealGraph, quantised: FixedGraph, inputs: Arrays) -> Iterator[tuple[Culprit, Reals]]:
    """What each layer gives in fixed point, less what it gives in float, from the same rounded sources."""
    exact = {name: values[np.newaxis] for name, values in inputs.items()}

    def rounded(names: Iterable[str]) -> dict[str, Activations]:
        return {
            name: quantise_input(np.nan_to_num(exact[name]), quantised.tensors[name])[0] for name in names
        }

    for name, values in real_values(quantised, rounded(graph.inputs)).items():
        yield name, (values - exact[name]).astype(np.float32)
    for layer, integers in zip(real.run_layers(graph, exact), quantised.layers, strict=True):
        view, tensors = layer.geometry.target, rounded(layer.geometry.reads)
        alone: dict[str, Any] = {"inputs": list(tensors), "outputs": [view.tensor], "constants": {}}
        wanted = evaluate_real(replace(graph, layers=[layer], **alone), real_values(quantised, tensors))
        list(fixed.run_layers(replace(quantised, layers=[integers], **alone), tensors))
        error = real_values(quantised, tensors)[view.tensor] - wanted[view.tensor]
        yield layer, view.select(error, layer.geometry.result_shape).astype(np.float32)


def _run(
    graph: RealGraph, inputs: Arrays, errors: dict[Culprit, Reals], chosen: Collection[Culprit]
) -> Arrays:
    tensors = {name: inputs[name][np.newaxis] + errors[name] * (name in chosen) for name in graph.inputs}
    for layer in real.run_layers(graph, tensors):
        if layer in chosen:
            view = layer.geometry.target
            view.select(tensors[view.tensor], layer.geometry.result_shape)[:] += errors[layer]
    return {name: tensors[name][0] for name in graph.outputs}
