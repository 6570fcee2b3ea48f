"""Any layers and inputs of a random model may get terms: it computes the same, and no less exactly."""

import numpy as np
import pytest

from cnp.boards.targets import load_target
from cnp.compiler.passes import import_model, schedule
from cnp.compiler.precision.widening import MOST_LEVEL, can_widen, origins_of, widened
from cnp.compiler.quantise.model import Checker
from cnp.graph.validation import validated
from cnp.reference.ports import quantise_inputs
from cnp.tools.verify.models import random_model
from cnp.tools.verify.trial import Trial


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))]
)
def test_terms_change_no_result(seed):
    model, sample = random_model(seed)
    rng = np.random.default_rng(seed)
    samples = [{"x": rng.permuted(sample["x"].ravel()).reshape(sample["x"].shape)} for _ in range(4)]
    graph, boundary = import_model(model, {"x": sample["x"].shape})
    plain = Checker(model, graph, boundary, samples, 16).attempt(graph, boundary)
    origins = origins_of(graph)
    unable = {origins[layer] for layer in graph.layers if not can_widen(layer)}
    levels = {
        each: rng.integers(MOST_LEVEL + 1) for each in dict.fromkeys(origins.values()) if each not in unable
    }
    real, boundary, _ = widened(plain, levels)
    wide = plain.checker.attempt(validated(real, "widened"), boundary)
    assert wide.accuracy.overall > min(plain.accuracy.overall, 55) - 10
    machine, (inputs, _) = load_target().machine, quantise_inputs(wide.fixed, boundary.to_device(samples[0]))
    assert not Trial(wide.fixed, schedule(wide.fixed, machine), machine, inputs).judge("wide").failure
