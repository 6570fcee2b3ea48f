"""Turns a model into layers for the device and a boundary for the host."""

from collections.abc import Collection

import numpy as np

from cnp.compiler.importer.algebra import Term
from cnp.compiler.importer.builder import Builder, Refusal
from cnp.compiler.importer.copies import as_tensor
from cnp.compiler.importer.feedback import Feedback
from cnp.compiler.importer.feeds import feed
from cnp.compiler.importer.nodes import Edge, Network, Node, submodel
from cnp.compiler.importer.operators import RULES
from cnp.compiler.importer.operators.quantised import has_coarse_quantiser
from cnp.compiler.importer.partition import UnsupportedModel
from cnp.compiler.importer.pointwise import Layout
from cnp.compiler.importer.reading import ModelError
from cnp.compiler.importer.rules import INVALID
from cnp.compiler.importer.values import ZERO, Value
from cnp.graph.boundary import Boundary, Placement, open_session
from cnp.graph.real import RealGraph
from cnp.graph.wiring import Wiring


def lower(
    network: Network, device: list[Node], host: list[Node], feedback: Feedback, like_states: Collection[str]
) -> tuple[RealGraph, Boundary]:
    builder = Builder(has_coarse_quantiser(device))
    read = {edge for node in device for edge in node.reads}
    states = {name: output for output, name in feedback.items()}
    fed = {
        edge: feed(builder, edge, device, edge.name in states or edge.name in like_states)
        for edge in network.inputs
        if edge in read
    }
    wanted = {*network.outputs, *(edge for node in host for edge in node.computed)}
    made = {
        edge: value for edge, value in _lower_nodes(builder, device, fed, wanted).items() if edge not in fed
    }
    for edge in network.inputs:
        if edge.name in states:
            _feed_back(builder, edge, states[edge.name], fed, made, host)
    results = [_result(builder, edge, value) for edge, value in made.items()]
    builder.graph.outputs = list(dict.fromkeys(tensor for result in results for tensor in result.tensors))
    graph = Wiring(builder.graph).graph()  # without the layers that no output needs
    if not graph.inputs:
        raise ModelError("the model computes nothing from its inputs, so there is nothing to compile")
    feeds = [_placement(builder, edge, value) for edge, value in fed.items()]
    return graph, Boundary(
        inputs=[edge.port for edge in network.inputs],
        outputs=[edge.port for edge in network.outputs],
        feeds=[each for each in feeds if each.tensors.keys() <= set(graph.inputs)],
        results=results,
        host_ops=list(dict.fromkeys(node.kind for node in host)),
        host_nodes=[str(node) for node in host],
        host_subgraph=_host_subgraph(network, host, set(made)),
        feedback=dict(feedback),
    )


def _feed_back(
    builder: Builder,
    state: Edge,
    output: str,
    fed: dict[Edge, Value],
    made: dict[Edge, Value],
    host: list[Node],
) -> None:
    """Gathers the output into a tensor that is laid out as the state is."""
    result = next((edge for edge in made if edge.name == output), None)
    reader = next((node for node in host if state in node.reads), None)
    if reader or not result:
        reason = f"{reader} reads it on the host" if reader else f"the device does not compute {output!r}"
        raise ModelError(f"the state {state.name!r} cannot stay on the device, since {reason}")
    if state not in fed:
        return
    builder.label, feed = output, _placement(builder, state, fed[state])
    ((name, shape),) = feed.tensors.items()
    order = np.argsort(feed.offsets.ravel()).reshape(shape)
    grid = made[result].move(lambda values: values.ravel()[order])
    builder.copies.pop(grid.key, None)  # another state may be the same, and each needs a tensor
    try:
        copy = as_tensor(builder, grid).tensor
    except Refusal as refusal:
        raise ModelError(f"cannot feed back the output {output!r}: {refusal}") from refusal
    builder.graph.feedback[copy] = name
    made[result] = builder.whole(copy).move(lambda values: values.ravel()[feed.offsets])


def _lower_nodes(
    builder: Builder, nodes: list[Node], fed: dict[Edge, Value], wanted: set[Edge]
) -> dict[Edge, Value]:
    """The values of the wanted edges that the nodes make or are fed."""
    values, reasons = dict(fed), {}
    last_reader = {edge: node for node in nodes for edge in node.computed}
    for node in nodes:
        try:
            values.update(_lower_node(builder, node, values))
        except Refusal as refusal:
            reasons[node] = str(refusal)
            # Stand-ins let the later nodes be checked too.
            values.update((edge, Value.zeros(edge.shape)) for edge in node.outputs if edge.static)
        for edge in {*node.computed, *node.outputs} - wanted:
            if last_reader.get(edge, node) is node:
                values.pop(edge, None)  # a padded value's map is as large as its tensor
    if reasons:
        raise UnsupportedModel(reasons)
    return {edge: value for edge, value in values.items() if edge in wanted}


def _lower_node(builder: Builder, node: Node, values: dict[Edge, Value]) -> dict[Edge, Value]:
    builder.label, rule = node.name, RULES[node.kind]
    indices = range(len(node.inputs)) if rule.computed is None else rule.computed
    results = rule.apply(builder, node, *(_term(node.input(index), values) for index in indices))
    for edge, value in results.items():
        if edge.static and value.shape != edge.shape:
            raise Refusal(f"{INVALID} it gives the shape {value.shape}, where ONNX infers {edge.shape}.")
    return results


def _term(edge: Edge | None, values: dict[Edge, Value]) -> Term | None:
    if edge is None:
        return None
    return values[edge] if edge.constant is None else edge.constant.astype(np.float64)


def _result(builder: Builder, edge: Edge, value: Value) -> Placement:
    """The host only reorders, so what it would have to repeat or fill in is copied on the device."""
    builder.label = edge.name
    if edge.port.dtype.kind not in "fiub":
        raise ModelError(
            f"the result {edge.name!r} is not a tensor of plain numbers; dequantise it in the model"
        )
    given = {*builder.graph.inputs, *builder.graph.constants}
    if not (value.channel == ZERO).any() and given.isdisjoint(builder.tensors_of(value)):
        placement = _placement(builder, edge, value)
        if np.bincount(placement.offsets.ravel()).max() == 1:
            return placement
    layout = Layout(value)
    try:
        copy = as_tensor(builder, layout.grid(value))
    except Refusal as refusal:
        raise ModelError(f"cannot compile the output {edge.name!r}: {refusal}") from refusal
    return _placement(builder, edge, layout.value(builder.whole(copy.tensor)))


def _placement(builder: Builder, edge: Edge, value: Value) -> Placement:
    tensors = builder.tensors_of(value)
    channels = np.concatenate([builder.channels_of(tensor) for tensor in tensors])
    channel = np.asarray(np.searchsorted(channels, value.channel), np.int32)
    shapes = {tensor: builder.graph.tensors[tensor] for tensor in tensors}
    return Placement(edge.port, shapes, (value.row, value.column, channel))


def _host_subgraph(network: Network, host: list[Node], from_device: set[Edge]) -> bytes:
    """Gives every output that the device does not, constants and untouched inputs included."""
    outputs = [edge for edge in network.outputs if edge not in from_device]
    if not outputs:
        return b""
    given = {*from_device, *network.inputs}
    inputs = [edge for edge in [*(each for node in host for each in node.reads), *outputs] if edge in given]
    subgraph = submodel(host, inputs, outputs, network.opsets)
    try:
        open_session(subgraph)
    except Exception as error:  # onnxruntime's errors have no closer base class
        nodes = ", ".join(map(str, host))
        raise ModelError(
            f"neither the device nor onnxruntime can evaluate the model's last nodes ({nodes}): {error}"
        ) from error
    return subgraph
