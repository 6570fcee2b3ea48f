"""Turns a network that looks at one window into one that slides over an image of any size."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.version_converter
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from cnp.compiler.importer import ModelError, model_inputs
from cnp.compiler.importer.reading import opsets, without_functions
from cnp.graph.geometry import Pair
from cnp.graph.tape import to_model

LEAST_OPSET = 13  # from here on, a Softmax works along one axis
SLIDING = ("Conv", "MaxPool", "AveragePool", "LpPool")
FLATTENING = ("Flatten", "Reshape")


class Window(NamedTuple):
    """Position [y, x] of a map looks at `size` pixels from `stride` * [y, x] on. Padding does not count."""

    size: Pair = (1, 1)
    stride: Pair = (1, 1)


@dataclass(frozen=True)
class SlidingNetwork:
    model: onnx.ModelProto  # with one output, and no fixed sizes
    window: Window

    def sized(self, shape: tuple[int, ...]) -> onnx.ModelProto:
        graph = ir.from_proto(self.model).graph
        graph.inputs[0].shape = ir.Shape(shape)
        return to_model(graph)


def replicate(model: onnx.ModelProto, output: str | None = None) -> SlidingNetwork:
    """Keeps one output, by default the first. Dense layers become convolutions."""
    names = [each.name for each in model.graph.output]
    if output not in (None, *names):
        raise ModelError(f"the model has the outputs {names}, but no {output!r}")
    model = without_functions(model)
    if opsets(model)[""] < LEAST_OPSET:
        try:
            model = onnx.version_converter.convert_version(model, LEAST_OPSET)
        except RuntimeError as error:
            raise ModelError(f"export the model with opset {LEAST_OPSET} or later ({error})") from error
    sliding, (image,) = ir.from_proto(onnx.shape_inference.infer_shapes(model)), model_inputs(model)
    graph = sliding.graph
    graph.inputs[:] = [each for each in graph.inputs if each.name == image.name]
    graph.outputs[:] = [graph.outputs[names.index(output or names[0])]]
    RemoveUnusedNodesPass()(sliding)
    _dense_as_convolutions(graph)
    RemoveUnusedNodesPass()(sliding)
    for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
        value.shape = ir.Shape([None] * 4) if value.is_graph_input() or value.is_graph_output() else None
    return SlidingNetwork(to_model(graph), _window(graph))


def _become(node: ir.Node, operator: str, *constants: np.ndarray, **attributes: Any) -> None:
    """The node keeps its name, its first input and its result."""
    tape, node.op_type = ir.tape.Tape(node.graph), operator
    node.attributes.clear()
    node.attributes.update({each.name: each for each in ir.convenience.convert_attributes(attributes)})
    node.resize_inputs(1 + len(constants))
    for index, array in enumerate(constants, 1):
        name = f"{node.outputs[0].name}/{operator}{index}"
        node.replace_input_with(index, tape.initializer(ir.tensor(array), name))


def _dense_as_convolutions(graph: ir.Graph) -> None:
    vectors: dict[Any, tuple[Any, ...]] = {}  # the channels, rows and columns that each stands for
    for node in graph:
        inputs, result = [each for each in node.inputs if each is not None], node.outputs[0]
        constants = [each.const_value.numpy() for each in inputs if each.const_value is not None]
        if node.op_type in FLATTENING and len(result.shape or ()) == 2:
            vectors[result] = vectors.get(inputs[0]) or tuple(inputs[0].shape or ())[1:]
            _become(node, "Identity")
        elif vectors.keys().isdisjoint(inputs):
            continue
        elif node.op_type == "Gemm" and inputs[0] in vectors and len(constants) == len(inputs) - 1:
            kernels, bias = _kernels(node, constants, vectors[inputs[0]])
            _become(node, "Conv", kernels, bias)
            vectors[result] = (len(kernels), 1, 1)
        elif node.op_type in ("Softmax", "LogSoftmax"):
            _become(node, node.op_type, axis=1)
            vectors[result] = vectors[inputs[0]]
        elif "axis" in node.attributes or any(each.size > 1 for each in constants):
            raise _not_sliding(node)
        else:
            vectors[result] = next(vectors[each] for each in inputs if each in vectors)


def _kernels(node: ir.Node, arrays: list[np.ndarray], source: tuple[Any, ...]) -> list[np.ndarray]:
    """The weights and the bias of the convolution that equals a Gemm."""
    given = node.attributes
    weights = (arrays[0] if given.get_int("transB") else arrays[0].T) * given.get_float("alpha", 1.0)
    if [type(size) for size in source] != [int] * 3 or math.prod(source) != weights.shape[1]:
        raise _not_sliding(node)
    bias = np.zeros(len(weights), weights.dtype) + sum(arrays[1:]) * given.get_float("beta", 1.0)
    return [weights.reshape(-1, *source), bias.ravel()]


def _not_sliding(node: ir.Node) -> ModelError:
    return ModelError(
        f"the {node.op_type} node {node.name or node.outputs[0].name!r} cannot slide over a larger image; "
        "export the dense layers as convolutions"
    )


def _window(graph: ir.Graph) -> Window:
    windows = {graph.inputs[0]: Window()}
    for node in graph:
        if not (read := [windows[each] for each in node.inputs if each in windows]):
            continue
        size, stride = np.max(read, axis=0)
        if node.op_type in SLIDING:
            given, weights = node.attributes, getattr(node.inputs[:2][-1], "shape", None) or ()
            if len(kernel := given.get_ints("kernel_shape") or tuple(weights)[2:]) != 2:
                raise _not_sliding(node)
            reach = (np.array(kernel) - 1) * given.get_ints("dilations", [1, 1])
            padding = np.reshape(given.get_ints("pads", [0] * 4), (2, 2)).sum(axis=0)
            if not given.get_string("auto_pad", "").startswith("SAME"):
                size = size + (reach - padding) * stride
            stride = stride * given.get_ints("strides", [1, 1])
        windows |= dict.fromkeys(node.outputs, Window(tuple(size.tolist()), tuple(stride.tolist())))
    return windows.get(graph.outputs[0], Window())
