"""Writes ONNX models, for descriptions, applications, benchmarks and random tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir


class Tape(ir.tape.Tape):
    """A graph under construction, with one input of floats. A node's other inputs may be arrays."""

    def __init__(self, name: str, shape: Sequence[int], opsets: dict[str, int]) -> None:
        self.input = ir.val(name, ir.DataType.FLOAT, shape)
        self.graph = ir.Graph([self.input], [], nodes=[], opset_imports=opsets, name="cnp")
        super().__init__(self.graph)

    def add(self, operator: str, *inputs: Any, name: str, **attributes: Any) -> ir.Value:
        """The node and its result both get the name. An input that is None is left out."""
        values = list(inputs)
        for index, each in enumerate(inputs):
            if not isinstance(each, ir.Value | None):
                values[index] = self.initializer(ir.tensor(np.asarray(each)), f"{name}/{index}")
        return self.op(operator, values, attributes, name=name, output=ir.val(name))

    def model(self, *outputs: ir.Value) -> onnx.ModelProto:
        self.graph.outputs[:] = outputs
        return to_model(self.graph)


def to_model(graph: ir.Graph) -> onnx.ModelProto:
    """In the oldest format that its opsets allow, since onnxruntime trails the newest."""
    opsets = [onnx.helper.make_opsetid(*each) for each in graph.opset_imports.items()]
    return ir.to_proto(ir.Model(graph, ir_version=onnx.helper.find_min_ir_version_for(opsets, True)))
