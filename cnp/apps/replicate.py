"""Turns a network that looks at one window into one that slides over an image of any size."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.version_converter
from onnx import helper, numpy_helper

from cnp.compiler.importer import ModelError, model_inputs
from cnp.compiler.importer.reading import declared_shape, opsets, without_functions
from cnp.graph.geometry import Pair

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
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        _declare(model.graph.input[0], shape)
        return model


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
    model = onnx.shape_inference.infer_shapes(model)  # and so a copy
    graph, (image,) = model.graph, model_inputs(model)
    _keep(graph.input, [image.name])
    _keep(graph.output, [output or names[0]])
    _drop_unused_nodes(graph)
    _dense_as_convolutions(graph)
    _drop_unused_nodes(graph)
    del graph.value_info[:]
    for port in (*graph.input, *graph.output):
        _declare(port, (None,) * 4)
    model.ir_version = max(model.ir_version, helper.find_min_ir_version_for(model.opset_import, True))
    return SlidingNetwork(model, _window(graph))


def _declare(port: onnx.ValueInfoProto, shape: tuple[int | None, ...]) -> None:
    port.CopyFrom(helper.make_tensor_value_info(port.name, port.type.tensor_type.elem_type, shape))


def _keep(items: Any, names: list[str] | set[str]) -> None:
    for index in reversed(range(len(items))):
        if items[index].name not in names:
            del items[index]


def _drop_unused_nodes(graph: onnx.GraphProto) -> None:
    needed = {graph.output[0].name}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(graph.node[index].input)
    _keep(graph.initializer, needed)


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _dense_as_convolutions(graph: onnx.GraphProto) -> None:
    shapes = {each.name: declared_shape(each.type) or () for each in (*graph.input, *graph.value_info)}
    constants = {each.name: each for each in graph.initializer}
    vectors: dict[str, tuple[Any, ...]] = {}  # the planes, rows and columns that each stands for
    for node in graph.node:
        if not node.input:
            continue
        source, result, attributes = node.input[0], node.output[0], _attributes(node)
        if node.op_type in FLATTENING and len(shapes.get(result, ())) == 2:
            vectors[result] = vectors.get(source) or shapes.get(source, ())[1:]
            node.CopyFrom(helper.make_node("Identity", [source], [result], node.name))
        elif vectors.keys().isdisjoint(node.input):
            continue
        elif node.op_type == "Gemm" and source in vectors and constants.keys() >= {*node.input[1:]}:
            arrays = _kernels(
                node, [numpy_helper.to_array(constants[n]) for n in node.input[1:]], vectors[source]
            )
            names = [f"{result}/{role}" for role in ("kernels", "bias")]
            graph.initializer.extend(map(numpy_helper.from_array, arrays, names))
            node.CopyFrom(helper.make_node("Conv", [source, *names], [result], node.name))
            vectors[result] = (len(arrays[0]), 1, 1)
        elif node.op_type in ("Softmax", "LogSoftmax"):
            node.CopyFrom(helper.make_node(node.op_type, [source], [result], node.name, axis=1))
            vectors[result] = vectors[source]
        elif "axis" in attributes or any(
            math.prod(constants[n].dims) > 1 for n in node.input if n in constants
        ):
            raise _not_sliding(node)
        else:
            vectors[result] = next(vectors[name] for name in node.input if name in vectors)


def _kernels(node: onnx.NodeProto, arrays: list[np.ndarray], source: tuple[Any, ...]) -> list[np.ndarray]:
    """The weights and the bias of the convolution that equals a Gemm."""
    attributes = _attributes(node)
    weights = (arrays[0] if attributes.get("transB") else arrays[0].T) * attributes.get("alpha", 1)
    if len(source) != 3 or None in source or math.prod(source) != weights.shape[1]:
        raise _not_sliding(node)
    bias = np.zeros(len(weights), weights.dtype) + sum(arrays[1:]) * attributes.get("beta", 1)
    return [weights.reshape(-1, *source), bias.ravel()]


def _not_sliding(node: onnx.NodeProto) -> ModelError:
    return ModelError(
        f"the {node.op_type} node {node.name or node.output[0]!r} cannot slide over a larger image; "
        "export the dense layers as convolutions"
    )


def _window(graph: onnx.GraphProto) -> Window:
    weights = {each.name: tuple(each.dims) for each in graph.initializer}
    windows = {graph.input[0].name: Window()}
    for node in graph.node:
        if not (read := [windows[name] for name in node.input if name in windows]):
            continue
        size, stride = np.max(read, axis=0)
        if node.op_type in SLIDING:
            attributes = _attributes(node)
            kernel = attributes.get("kernel_shape") or weights.get(node.input[1], ())[2:]
            if len(kernel) != 2:
                raise _not_sliding(node)
            reach = (np.array(kernel) - 1) * attributes.get("dilations", 1)
            padding = np.reshape(attributes.get("pads", [0] * 4), (2, 2)).sum(axis=0)
            if not attributes.get("auto_pad", b"").startswith(b"SAME"):
                size = size + (reach - padding) * stride
            stride = stride * attributes.get("strides", 1)
        windows |= dict.fromkeys(node.output, Window(tuple(size.tolist()), tuple(stride.tolist())))
    return windows.get(graph.output[0].name, Window())
