"""Builds small models from ONNX's text syntax, and runs what the importer makes of them."""

import numpy as np
import onnx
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


def text_model(body, opset=18, outputs="y", **tensors):
    """Tensors whose names start with x are inputs, and the rest constants. A tuple is the shape of noise."""
    rng = np.random.default_rng(0)

    def array(value):
        if isinstance(value, np.ndarray):
            return value
        value = rng.normal(size=value) if isinstance(value, tuple) else np.array(value)
        return value.astype(np.float32) if value.dtype.kind == "f" else value

    arrays = {name: array(value) for name, value in tensors.items()}
    sample = {name: value for name, value in arrays.items() if name.startswith("x")}
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g () => () {{ {body} }}')
    for name, value in arrays.items():
        if name in sample:
            element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, value.shape))
        else:
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs.split()))
    return model, sample


@pytest.fixture(scope="session")
def imported():
    """Imports a model, given a sample of its inputs."""
    return Imported


@pytest.fixture(scope="session")
def model_of():
    return text_model


@pytest.fixture(scope="session")
def lowered():
    """Imports a model given as text."""
    return lambda body, **settings: Imported(*text_model(body, **settings))
