"""Builds small models from ONNX's text syntax, and runs what the importer makes of them."""

import numpy as np
import onnx
import pytest

from cnp.compiler.importer import import_model
from cnp.compiler.quantise import quantise
from cnp.graph.boundary import Boundary, open_session
from cnp.microcode.arithmetic import MAX_SUBSAMPLE, Function, Reduction
from cnp.reference import evaluate, evaluate_real
from cnp.reference.ports import quantise_input, real_values


def elements(view, shape):
    """The index of what a view shows."""
    rows, columns = (view.origin[side] + view.step[side] * np.arange(shape[side]) for side in range(2))
    return np.ix_(rows, columns, view.first_plane + np.arange(shape[2]))


def check_contract(graph):
    """Holds a graph to the rules that `Geometry` and `RealLayer` state."""
    given = {*graph.inputs, *graph.constants}
    written = {name: np.full(shape, name in given) for name, shape in graph.tensors.items()}
    for layer in graph.layers:
        geometry, source, operand = layer.geometry, layer.geometry.source, layer.geometry.operand
        assert layer.weights.shape == geometry.weight_shape
        assert layer.bias.shape == (geometry.planes,)
        assert min(*source.step, *geometry.target.step, *geometry.dilation, *geometry.size) >= 1
        assert max(geometry.subsample.size) <= MAX_SUBSAMPLE
        assert not np.mod(geometry.size, geometry.subsample.size).any()
        assert geometry.reduction != Reduction.MAX or np.prod(geometry.kernel) <= 64
        assert layer.slope is None or np.abs(layer.slope).max() < 2
        assert (layer.function == Function.TABLE) == (layer.curve is not None)
        assert geometry.target.tensor not in (source.tensor, operand and operand.tensor, *given)
        planes = written[source.tensor][..., source.first_plane :][..., : geometry.source_planes]
        assert planes.shape[2] == geometry.source_planes
        assert planes.all()
        if operand:
            assert min(operand.origin) >= 0
            assert written[operand.tensor][elements(operand, (*geometry.size, geometry.planes))].all()
        target = elements(geometry.target, geometry.result_shape)
        assert not written[geometry.target.tensor][target].any()
        written[geometry.target.tensor][target] = True
    assert all(each.all() for each in written.values())
    assert given.isdisjoint(graph.outputs)


class Imported:
    def __init__(self, model, sample):
        self.model, self.sample = model, sample
        self.graph, boundary = import_model(model, {name: array.shape for name, array in sample.items()})
        self.boundary = Boundary.from_bytes(boundary.to_bytes())
        self.layers = self.graph.layers
        check_contract(self.graph)

    def in_reals(self):
        inputs = self.boundary.to_device(self.sample)
        outputs = evaluate_real(self.graph, {name: tensor[None] for name, tensor in inputs.items()})
        return self.boundary.from_device({name: tensor[0] for name, tensor in outputs.items()}, self.sample)

    def in_fixed_point(self):
        inputs = self.boundary.to_device(self.sample)
        fixed = quantise(self.graph, [inputs])
        states = {name: quantise_input(tensor, fixed.tensors[name])[0] for name, tensor in inputs.items()}
        outputs, _ = evaluate(fixed, states)
        reals = {name: real_values(tensor, fixed.tensors[name]) for name, tensor in outputs.items()}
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
