"""Large values, other samples and the host's nodes hide no error from the accuracy check."""

import numpy as np
import pytest

import cnp
from cnp.compiler import passes
from cnp.compiler.quantise import model as checking
from cnp.compiler.quantise.accuracy_check import AccuracyError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(16, 4)).astype(np.float32)
# The scores are a small difference of large values, and the boxes are large.
FRAGILE = "a = MatMul(x, up)  b = Relu(a)  scores = MatMul(b, down)  boxes = MatMul(x, wide)  "
LARGE = RNG.normal(size=(4, 4)) * 4000
CONSTANTS = dict(
    x=(1, 4),
    up=np.float32(np.hstack([LARGE, LARGE + RNG.normal(size=(4, 4))])),
    down=np.float32(np.vstack([np.eye(4), -np.eye(4)])),
    wide=np.float32(LARGE),
)


@pytest.fixture(autouse=True)
def without_cures(monkeypatch):
    monkeypatch.setattr(passes, "raise_precision", lambda attempt, _: attempt)


def test_a_branch_is_judged_by_its_own_size(model_of):
    model, _ = model_of(FRAGILE + "y = Concat<axis=1>(boxes, scores)", named=True, **CONSTANTS)
    with pytest.raises(AccuracyError, match=r"in channel \d of 'scores' \([6-9]\d\.\d overall\).*node 'a'"):
        cnp.compile(model, X)


def test_a_sample_is_judged_by_its_own_size(model_of):
    model, _ = model_of("a = Mul(x, x)  y = Conv(a, w)", x=(1, 1, 64), w=(2, 1, 3))
    samples = RNG.normal(size=(16, 1, 64)) * np.geomspace([[1]], [[0.003]], 16)
    with pytest.raises(AccuracyError, match=r"in sample 1\d \([4-9]\d\.\d overall\)"):
        cnp.compile(model, samples)


@pytest.mark.parametrize(
    "ending",
    ["best, y = TopK(scores, two)", "kept = Greater(scores, zero)  y = NonZero(kept)"],
    ids=["TopK", "a threshold"],
)
def test_what_the_host_is_given_is_judged(model_of, ending):
    model, _ = model_of(FRAGILE + ending, two=[2], zero=0.0, **CONSTANTS)
    with pytest.raises(AccuracyError, match="'scores'"):
        cnp.compile(model, X)


def test_near_ties_may_change_places(model_of):
    nearly_equal = np.float32(1 + 1e-6 * RNG.normal(size=(4, 50)))
    model, _ = model_of("a = MatMul(x, w)  best, y = TopK(a, ten)", x=(1, 4), w=nearly_equal, ten=[10])
    assert cnp.compile(model, X).accuracy.good


def test_one_of_many_scores_may_be_near_zero_by_chance(model_of):
    model, _ = model_of("a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, v)", x=(1, 4), w=(4, 64), v=(64, 1000))
    assert cnp.compile(model, 1 + X[:2] / 100).accuracy.decibels > 50


def test_a_large_network_is_checked_on_eight_samples(model_of, monkeypatch):
    monkeypatch.setattr(checking, "OUTPUT_WORK", 1)
    assert cnp.compile(model_of("y = MatMul(x, w)", x=(1, 4), w=(4, 4))[0], X).accuracy.samples == 8


def test_some_samples_are_tried_with_the_ranges_of_the_others(model_of):
    model, _ = model_of("y = MatMul(x, w)", x=(1, 4), w=(4, 4))
    assert not cnp.compile(model, X).accuracy.warning
    warning = cnp.compile(model, X * np.where(np.arange(16) == 15, 30, 1)[:, None]).accuracy.warning
    assert warning.startswith("sample 15 has") and "ranges that the others set" in warning


def test_a_loop_is_judged_closed_and_whole(model_of):
    """Each step is right, but adds less than the state's rounding can hold."""
    model, _ = model_of("y = Add(x_sum, x)", x=(1, 4), x_sum=(1, 4))
    steps = np.full((900, 4), 0.05)
    steps[0] = 1000
    steps[-30] = -1020
    states = np.cumsum(steps, axis=0) - steps
    assert cnp.compile(model, {"x": steps[:800], "x_sum": states[:800]}).accuracy.good
    with pytest.raises(AccuracyError, match=r"in samples 8\d\d to"):
        cnp.compile(model, steps, feedback={"y": "x_sum"})
