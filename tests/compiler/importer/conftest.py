"""Runs what the importer makes of small models."""

import numpy as np
import pytest

from cnp.compiler.passes import import_model
from cnp.compiler.quantise import quantise
from cnp.graph.boundary import Boundary, open_session
from cnp.reference import evaluate, evaluate_real
from cnp.reference.ports import quantise_input, real_values


class Imported:
    def __init__(self, model, sample):
        self.model, self.sample = model, sample
        self.graph, boundary = import_model(model, {name: array.shape for name, array in sample.items()})
        self.boundary = Boundary.from_bytes(boundary.to_bytes())
        self.layers = self.graph.layers

    def in_reals(self):
        inputs = self.boundary.to_device(self.sample)
        outputs = evaluate_real(self.graph, {name: tensor[None] for name, tensor in inputs.items()})
        return self.boundary.from_device({name: tensor[0] for name, tensor in outputs.items()}, self.sample)

    def in_fixed_point(self):
        inputs = self.boundary.to_device(self.sample)
        fixed = quantise(self.graph, [inputs])
        activations = {
            name: quantise_input(tensor, fixed.tensors[name])[0] for name, tensor in inputs.items()
        }
        outputs, _ = evaluate(fixed, activations)
        reals = real_values(fixed, outputs)
        return self.boundary.from_device(reals, self.sample)

    def agrees(self, tolerance=2e-4):
        """Asserts that the layers, in real numbers, give what onnxruntime does."""
        session = open_session(self.model.SerializeToString())
        wanted, got = session.run(None, self.sample), self.in_reals()
        assert list(got) == [output.name for output in session.get_outputs()]
        for want, have in zip(wanted, got.values(), strict=True):
            np.testing.assert_allclose(have, want, 0, tolerance * np.abs(want).max(initial=0), strict=True)
        return self


@pytest.fixture(scope="session")
def imported():
    """Imports a model, given a sample of its inputs."""
    return Imported


@pytest.fixture(scope="session")
def lowered(model_of):
    """Imports a model given as text."""
    return lambda body, **settings: Imported(*model_of(body, **settings))
