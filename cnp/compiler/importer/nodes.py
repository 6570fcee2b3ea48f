"""A model as a list of nodes whose shapes are known, with all that is constant worked out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cnp.graph.boundary import Array, Port


@dataclass(eq=False)
class Edge:
    """One of the model's tensors. Its type and shape are None where they cannot be known."""

    name: str
    dtype: np.dtype[Any] | None = None
    sizes: tuple[int | None, ...] | None = None
    constant: Array | None = None

    @classmethod
    def of(cls, name: str, constant: Array) -> "Edge":
        return cls(name, constant.dtype, constant.shape, constant)

    @property
    def static(self) -> bool:
        return self.dtype is not None and self.sizes is not None and None not in self.sizes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(-1 if size is None else size for size in self.sizes or ())

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def real(self) -> bool:
        return self.dtype is not None and self.dtype.kind == "f"

    @property
    def port(self) -> Port:
        return Port(self.name, self.shape, np.dtype(self.dtype))

    @property
    def info(self) -> onnx.ValueInfoProto:
        if self.dtype is None:
            return helper.make_empty_tensor_value_info(self.name)
        return helper.make_tensor_value_info(
            self.name, helper.np_dtype_to_tensor_dtype(self.dtype), self.sizes
        )


@dataclass(eq=False)
class Node:
    proto: onnx.NodeProto
    version: int  # the opset in which the operator last changed; 0 if ONNX does not define it
    inputs: list[Edge | None]  # None where an optional input is left out
    captured: list[Edge] = field(default_factory=list)  # what its subgraphs read from outside
    outputs: list[Edge] = field(default_factory=list)
    unused: set[int] = field(default_factory=set)  # outputs that nothing reads
    fault: str = ""  # why the node is not valid ONNX

    @property
    def kind(self) -> str:
        proto = self.proto
        return proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"

    @property
    def name(self) -> str:
        return self.proto.name or next(filter(None, self.proto.output), "")

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"

    @property
    def reads(self) -> list[Edge]:
        return [*filter(None, self.inputs), *self.captured]

    @property
    def computed(self) -> list[Edge]:
        return [edge for edge in self.reads if edge.constant is None]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {each.name: _text(helper.get_attribute_value(each)) for each in self.proto.attribute}

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def input(self, index: int) -> Edge | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def shape(self, index: int = 0) -> tuple[int, ...]:
        edge = self.input(index)
        return edge.shape if edge else ()

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.outputs[0].shape

    def setting(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """What newer opsets pass as a constant input, and older ones as an attribute."""
        edge = self.input(index)
        if edge and edge.constant is not None and edge.constant.size:
            return edge.constant
        return self.get(attribute, default)

    def reals(self, index: int, default: Any = None) -> Array:
        return np.asarray(self.setting(index, default=default), np.float64)

    def integers(self, index: int, attribute: str = "", default: Iterable[int] = ()) -> list[int]:
        return [int(each) for each in np.ravel(self.setting(index, attribute, list(default)))]


@dataclass(eq=False)
class Network:
    inputs: list[Edge]
    outputs: list[Edge]
    nodes: list[Node]  # in order; each depends on an input, and an output depends on it
    opsets: dict[str, int]


def _text(value: Any) -> Any:
    if isinstance(value, list):
        return [_text(each) for each in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def nested_nodes(proto: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The node, and all the nodes of its subgraphs."""
    yield proto
    for attribute in proto.attribute:
        for inner in attribute.g.node:
            yield from nested_nodes(inner)


def submodel(
    nodes: list[Node], inputs: Iterable[Edge], outputs: Iterable[Edge], opsets: Mapping[str, int]
) -> bytes:
    """Some nodes as a model for onnxruntime. Constants that are not inputs become its weights."""
    given = {edge.name: edge for edge in inputs}
    wanted = list(dict.fromkeys(outputs))
    used = dict.fromkeys([*(edge for node in nodes for edge in node.reads), *wanted])
    made = {name for node in nodes for name in node.proto.output}
    weights = [
        numpy_helper.from_array(edge.constant, edge.name)
        for edge in used
        if edge.constant is not None and edge.name not in given and edge.name not in made
    ]
    results = [helper.make_empty_tensor_value_info(edge.name) for edge in wanted]
    graph = helper.make_graph(
        [node.proto for node in nodes], "part", [edge.info for edge in given.values()], results, weights
    )
    # The oldest opset that means the same, since onnxruntime trails the newest.
    oldest = max([7, *(node.version for node in nodes if "." not in node.kind)])
    nested = any(attribute.HasField("g") for node in nodes for attribute in node.proto.attribute)
    imports = [helper.make_opsetid(*each) for each in {**opsets, **({} if nested else {"": oldest})}.items()]
    model = helper.make_model(graph, opset_imports=imports)
    model.ir_version = max(4, helper.find_min_ir_version_for(imports, ignore_unknown=True))
    return model.SerializeToString()
