"""Grows an ONNX graph along a chain of layers."""

import math
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from cnp.compiler.description.schema import DescriptionError, Input
from cnp.compiler.description.weights import Floats, Sizes, Weights, spread_for
from cnp.graph.tape import Tape

OPSET = 17
MAX_VALUES = 1 << 28  # in one tensor, and in all the weights: an ONNX model holds less than 2 GB


class Builder:
    """`value` is the latest result, whose `shape` is [channels, rows, columns] or just [channels]."""

    def __init__(self, source: Input, weights: Weights) -> None:
        self.weights = weights
        self.resize((source.planes, source.rows, source.columns))
        self.tape = Tape(source.name, (1, *self.shape), {"": OPSET})
        self.value, self.layer = self.tape.input, source.name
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

    def bias(self, channels: int) -> Floats:
        return self.weights.take(f"{self.layer}.bias", [(channels,)], 0.0, 0.1)

    def apply(self, operator: str, *inputs: ir.Value | np.ndarray, **attributes: Any) -> ir.Value:
        """Adds a node, whose result becomes `value`."""
        floats = (each if isinstance(each, ir.Value) else np.asarray(each, np.float32) for each in inputs)
        name = f"{self.layer}/{operator}{len(self.tape.graph)}"
        self.value = self.tape.add(operator, *floats, name=name, **attributes)
        # A layer's first node has its name, which reports and the micro-program then show.
        if not self.begun and operator != "Flatten":
            self.tape.graph[-1].name, self.begun = self.layer, True
        return self.value

    def begin_layer(self, name: str) -> None:
        self.layer, self.begun = name, False

    def model(self) -> onnx.ModelProto:
        self.value.dtype, self.value.shape = ir.DataType.FLOAT, ir.Shape((1, *self.shape))
        return self.tape.model(self.value)
