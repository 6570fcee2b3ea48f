"""Walks a model once: fixes the input sizes, infers shapes, and evaluates what is constant."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cnp.compiler.importer.nodes import Edge, Network, Node, nested_nodes, submodel
from cnp.compiler.importer.reading import (
    ModelError,
    declared_shape,
    model_inputs,
    opsets,
    standard_domain,
    without_functions,
)
from cnp.compiler.importer.sliding import POOLS, pool_shape
from cnp.compiler.importer.synonyms import respell
from cnp.graph.boundary import Array, open_session

SHAPE_DATA = 64  # no constant with more elements than this decides a shape
RANDOM = ("Random", "Bernoulli", "Multinomial")


def fold_constants(model: onnx.ModelProto, sample_shapes: Mapping[str, tuple[int, ...]]) -> Network:
    model = without_functions(model)
    walk = _Walk(opsets(model))
    inputs = [Edge(each.name, each.dtype, tuple(sample_shapes[each.name])) for each in model_inputs(model)]
    walk.edges.update((edge.name, edge) for edge in inputs)
    walk.visit_graph(model.graph)
    outputs = [walk.output(info) for info in model.graph.output]
    return Network(inputs, outputs, _needed(walk.nodes, outputs), walk.opsets)


def evaluate(node: Node, opsets: Mapping[str, int]) -> list[Array]:
    """Runs a node whose inputs are all constant."""
    outputs = [Edge(name) for name in node.proto.output if name]
    return list(open_session(submodel([node], [], outputs, opsets)).run(None, {}))


class _Walk:
    def __init__(self, opsets: dict[str, int]) -> None:
        self.opsets = opsets
        self.edges: dict[str, Edge] = {}
        self.makers: dict[Edge, Node] = {}
        self.nodes: list[Node] = []

    def output(self, info: onnx.ValueInfoProto) -> Edge:
        if info.name not in self.edges:
            raise ModelError(f"no chain of nodes leads to the output {info.name!r}; export the model again")
        if info.type.WhichOneof("value") not in (None, "tensor_type"):
            raise ModelError(
                f"the output {info.name!r} is not a tensor; export the model without its last node"
            )
        edge = self.edges[info.name]
        edge.dtype = edge.dtype or _typed(info.name, info.type).dtype
        return edge

    def visit_graph(self, graph: onnx.GraphProto) -> None:
        for tensor in graph.initializer:
            try:
                self.edges[tensor.name] = Edge.of(tensor.name, numpy_helper.to_array(tensor))
            except (ValueError, TypeError, KeyError) as error:
                raise ModelError(f"the weights {tensor.name!r} are damaged ({error})") from error
        # Some converters list the nodes out of order, so each waits for what it reads.
        waiting = defaultdict(list)
        ready = list(reversed(graph.node))
        while ready:
            proto = ready.pop()
            if missing := next((name for name in proto.input if name and name not in self.edges), None):
                waiting[missing].append(proto)
            else:
                self.visit(proto)
                ready += [each for name in proto.output for each in waiting.pop(name, [])]

    def visit(self, proto: onnx.NodeProto) -> None:
        domain = standard_domain(proto.domain)
        known = domain in self.opsets and onnx.defs.has(proto.op_type, self.opsets[domain], domain)
        schema = onnx.defs.get_schema(proto.op_type, self.opsets[domain], domain) if known else None
        inputs = [self.edges[name] if name else None for name in proto.input]
        node = Node(proto, schema.since_version if schema else 0, inputs, self._captured(proto))
        if node.kind == "If" and (condition := node.setting(0)) is not None:
            self._take_branch(node, node.get("then_branch" if condition.item() else "else_branch"))
            return
        if plainer := respell(node, self.makers):
            for each in plainer:
                self.visit(each)
            return
        node.outputs = [Edge(name) for name in proto.output]
        if schema:
            self._work_out(node, schema)
        self.edges.update((edge.name, edge) for edge in node.outputs)
        if any(edge.name and edge.constant is None for edge in node.outputs):
            self.nodes.append(node)
            self.makers.update(dict.fromkeys(node.outputs, node))

    def _captured(self, proto: onnx.NodeProto) -> list[Edge]:
        _, *inner = nested_nodes(proto)
        names = dict.fromkeys(name for each in inner for name in each.input if name)
        return [self.edges[name] for name in names if name in self.edges]

    def _take_branch(self, node: Node, branch: onnx.GraphProto) -> None:
        self.visit_graph(branch)
        for inner, outer in zip(branch.output, node.proto.output, strict=True):
            self.visit(helper.make_node("Identity", [self.output(inner).name], [outer], node.name))

    def _work_out(self, node: Node, schema: onnx.defs.OpSchema) -> None:
        try:
            if (constant := _plain_constant(node)) is not None:
                node.outputs = [Edge.of(node.outputs[0].name, constant)]
            elif not node.computed and not node.kind.startswith(RANDOM):
                results = iter(evaluate(node, self.opsets))
                node.outputs = [Edge.of(e.name, next(results)) if e.name else e for e in node.outputs]
            elif all(edge.dtype is not None for edge in node.reads):
                self._infer(node, schema)
        except Exception as error:  # onnxruntime's errors have no closer base class
            node.fault = " ".join(str(error).split())

    def _infer(self, node: Node, schema: onnx.defs.OpSchema) -> None:
        data = {
            edge.name: numpy_helper.from_array(_widened(edge.constant), edge.name)
            for edge in node.reads
            if edge.constant is not None and edge.size <= SHAPE_DATA
        }
        types = onnx.shape_inference.infer_node_outputs(
            schema,
            node.proto,
            {edge.name: edge.info.type for edge in node.reads},
            data,
            opset_imports=[helper.make_opsetid(*each) for each in self.opsets.items()],
        )
        node.outputs = [_typed(name, types.get(name, onnx.TypeProto())) for name in node.proto.output]
        if not all(edge.static for edge in node.reads):
            return
        first = node.outputs[0]
        if node.kind in POOLS:
            first.sizes = pool_shape(node)
        elif not first.static and not schema.has_type_and_shape_inference_function:
            self._measure(node)
        elif node.kind == "Mul" and any(e.constant is not None and not e.constant.any() for e in node.reads):
            # Exporters write zeros_like this way.
            node.outputs = [Edge.of(first.name, np.zeros(first.shape, first.dtype))]

    def _measure(self, node: Node) -> None:
        """Runs a node on zeros, where ONNX defines it by other operators and infers no shapes."""
        inputs = [
            edge
            and (edge if edge.constant is not None else Edge.of(edge.name, np.zeros(edge.shape, edge.dtype)))
            for edge in node.inputs
        ]
        results = iter(evaluate(Node(node.proto, node.version, inputs), self.opsets))
        for edge in node.outputs:
            if edge.name:
                result = next(results)
                edge.dtype, edge.sizes = result.dtype, result.shape


def _plain_constant(node: Node) -> Array | None:
    """The commonest constants, and those that need only a shape. One that repeats takes no memory."""
    if node.kind == "Constant" and "value" in node.attributes:
        return numpy_helper.to_array(node.get("value"))
    first = node.input(0)
    if not first or not first.static:
        return None
    match node.kind:
        case "Shape":
            return np.array(first.shape[node.get("start") : node.get("end")], np.int64)
        case "Size":
            return np.array(first.size, np.int64)
        case "Identity":
            return first.constant
        case "ConstantOfShape" if first.constant is not None and "value" in node.attributes:
            return np.broadcast_to(numpy_helper.to_array(node.get("value")).reshape(()), node.integers(0))
        case "Expand" if first.constant is not None and not node.computed:
            return np.broadcast_to(first.constant, np.broadcast_shapes(first.shape, tuple(node.integers(1))))
    return None


def _widened(constant: Array) -> Array:
    """ONNX allows int32 axes in places where its inference reads only int64."""
    return constant.astype(np.int64) if constant.dtype == np.int32 else constant


def _typed(name: str, kind: onnx.TypeProto) -> Edge:
    element = kind.tensor_type.elem_type
    return Edge(name, helper.tensor_dtype_to_np_dtype(element) if element else None, declared_shape(kind))


def _needed(nodes: list[Node], outputs: Iterable[Edge]) -> list[Node]:
    """The nodes that the outputs depend on."""
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            node.unused = {index for index, edge in enumerate(node.outputs) if edge not in wanted}
            wanted.update(node.reads)
            kept.append(node)
    return kept[::-1]
