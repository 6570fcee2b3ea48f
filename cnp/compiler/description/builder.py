"""Grows an ONNX graph along a chain of layers."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cnp.compiler.description.schema import DescriptionError, Input
from cnp.compiler.description.weights import Floats, Sizes, Weights, spread_for

OPSET = 17
MAX_VALUES = 1 << 28  # in one tensor, and in all the weights: an ONNX model holds less than 2 GB


class Builder:
    """`value` is the latest result, whose `shape` is [planes, rows, columns] or just [planes]."""

    def __init__(self, source: Input, weights: Weights) -> None:
        self.weights = weights
        self.value = self.layer = source.name
        self.resize((source.planes, source.rows, source.columns))
        self.input = self._port()
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.reserved = 0
        self.begun = False

    def resize(self, shape: Sizes) -> None:
        if math.prod(shape) > MAX_VALUES:
            raise DescriptionError(f"its shape {list(shape)} has more than {MAX_VALUES:,} values")
        self.shape = shape

    def reserve(self, shape: Sizes) -> None:
        """Comes before an array of weights is made."""
        self.reserved += math.prod(shape)
        if self.reserved > MAX_VALUES:
            raise DescriptionError(
                f"with its {list(shape)}, the network has more than {MAX_VALUES:,} weights"
            )

    def weight(self, shape: Sizes) -> Floats:
        self.reserve(shape)
        return self.weights.take(f"{self.layer}.weight", [shape], 0.0, spread_for(shape))

    def bias(self, planes: int) -> Floats:
        return self.weights.take(f"{self.layer}.bias", [(planes,)], 0.0, 0.1)

    def apply(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Adds a node, whose result becomes `value`."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.value = f"{self.layer}/{operator}{len(self.nodes)}"
        # A layer's first node has its name, which reports and the micro-program then show.
        name = self.value if self.begun or operator == "Flatten" else self.layer
        self.nodes.append(helper.make_node(operator, names, [self.value], name, **attributes))
        self.begun |= name == self.layer
        return self.value

    def begin_layer(self, name: str) -> None:
        self.layer, self.begun = name, False

    def end_layer(self) -> None:
        """Gives the result its layer's name."""
        self.value = self.nodes[-1].output[0] = self.layer

    def model(self) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "description", [self.input], [self._port()], self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets)
        )

    def _constant(self, values: np.ndarray) -> str:
        name = f"{self.layer}/constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def _port(self) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.value, onnx.TensorProto.FLOAT, [1, *self.shape])
