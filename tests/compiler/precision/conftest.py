"""Compiles a small model, and measures it against onnxruntime on samples that it has not seen."""

import numpy as np
import pytest

import cnp
from cnp.graph.boundary import open_session


def decibels(wanted, got, axes=None):
    """The least ratio, where `axes` are those that are summed over."""
    powers = [np.square(each, dtype=np.float64).sum(axes) for each in (wanted, wanted - got)]
    return 10 * np.log10(np.min(powers[0] / np.maximum(powers[1], 1e-300)))


class Tried:
    def __init__(self, model, samples, seen, **settings):
        self.model, self.feedback = model, settings.get("feedback", {})
        self.unseen = {name: values[seen:] for name, values in samples.items()}
        self.network = cnp.compile(
            model, {name: values[:seen] for name, values in samples.items()}, **settings
        )
        self.accuracy, self.program = self.network.accuracy, self.network.program

    def in_float(self):
        session, rows = open_session(self.model.SerializeToString()), []
        names, states = [each.name for each in session.get_outputs()], self.feedback.values()
        state = {
            each.name: np.zeros(each.shape, np.float32)
            for each in session.get_inputs()
            if each.name in states
        }
        for values in zip(*self.unseen.values(), strict=True):
            sample = {name: each[None] for name, each in zip(self.unseen, values, strict=True)}
            rows.append(dict(zip(names, session.run(None, sample | state), strict=True)))
            state = {name: rows[-1][output] for output, name in self.feedback.items()}
        return {name: np.concatenate([row[name] for row in rows]) for name in names}

    def decibels(self, each=None, rows=slice(None)):
        """Of the output y, in its worst slice along the axis `each`."""
        self.network.reset()
        wanted, got = self.in_float()["y"][rows], self.network(self.unseen, "reference").outputs["y"][rows]
        return decibels(wanted, got, tuple(axis for axis in range(wanted.ndim) if axis != each))

    def assert_exact_in_the_rtl(self, count=2):
        self.network.reset()
        few = {name: values[:count] for name, values in self.unseen.items()}
        wanted, got = (self.network(few, backend) for backend in ("reference", "rtl"))
        np.testing.assert_equal(got.outputs, wanted.outputs)
        assert got.saturated == wanted.saturated


@pytest.fixture(scope="session")
def tried(model_of):
    """Tensors whose names start with x hold the samples, of which the first `seen` calibrate."""

    def try_model(body, seen=32, settings=None, states=None, **tensors):
        samples = {name: np.asarray(each) for name, each in tensors.items() if name.startswith("x")}
        samples = {
            name: np.float32(each) if each.dtype.kind == "f" else each for name, each in samples.items()
        }
        shapes = {name: each[:1] for name, each in samples.items()}
        model, _ = model_of(body, named=True, **tensors | shapes | (states or {}))
        return Tried(model, samples, seen, **settings or {})

    return try_model
