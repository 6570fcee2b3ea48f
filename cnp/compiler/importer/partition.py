"""Decides which nodes the device runs and which the host, and refuses a model that fits neither."""

from collections.abc import Collection

from cnp.compiler.importer.nodes import Edge, Network, Node, nested_nodes
from cnp.compiler.importer.operators import RULES
from cnp.compiler.importer.reading import ModelError
from cnp.compiler.importer.rules import INVALID

# The work that the processor exists for. The host never does it, so what feeds it is on the device too.
HEAVY = ("Conv", "Gemm", "MatMul", "Einsum", "Attention", "Pool", "LSTM", "GRU", "RNN")
# The device's own functions, which no mere preference for the host takes from it.
NATIVE = ("Relu", "Tanh", "Sqrt")
UNKNOWN = "The device has no such operator."
NOT_ONNX = "The operator is not part of ONNX at the model's opset."


class UnsupportedModel(ModelError):
    def __init__(self, reasons: dict[Node, str]) -> None:
        self.reasons = reasons
        count = "1 node" if len(reasons) == 1 else f"{len(reasons)} nodes"
        lines = [f"  {node}: {reason}" for node, reason in reasons.items()]
        cure = "Replace them, or cut the model short of them; docs/operators.md lists what is supported."
        super().__init__("\n".join([f"cannot compile {count} of the model:", *lines, cure]))


def partition(
    network: Network, host_ends: bool = False, fed_back: Collection[str] = ()
) -> tuple[list[Node], list[Node]]:
    """The device's nodes, and the host subgraph. With `host_ends`, that has all after the heavy work."""
    states = [edge for edge in network.outputs if edge.name in fed_back]
    needed, kept = (_feeding(network.nodes, words, states) for words in (HEAVY, HEAVY + NATIVE))
    device, host, reasons = [], [], {}
    on_host: set[Edge] = set()
    refused: set[Edge] = set()
    hidden: set[Edge] = set()  # constants, but for a refusal
    on_device: set[Edge] = set()
    for node in network.nodes:
        objection = _objection(node)
        follows_host = bool(on_host.intersection(node.reads))
        if node.fault or (objection and (node in needed or not node.version)):
            # A node may only suffer from an earlier one's fault, which hides a shape.
            lost = any(edge in refused and not (edge.static and edge.size) for edge in node.reads)
            if node.kind in ("Shape", "Size") or hidden.issuperset(node.computed):
                hidden.update(node.outputs if lost else ())
            if not lost or not (node.kind in RULES or hidden.issuperset(node.outputs)):
                reasons[node] = objection
            refused.update(node.outputs)
        elif (
            objection
            or follows_host
            or _prefers_host(node, on_device, kept)
            or (host_ends and node not in needed)
        ):
            host.append(node)
            on_host.update(node.outputs)
        else:
            device.append(node)
            on_device.update(node.outputs)
    if reasons:
        raise UnsupportedModel(reasons)
    if host_ends and not device:
        return partition(network)
    if host and not device:
        raise UnsupportedModel({node: _objection(node) for node in host if _objection(node)})
    return device, host


def _objection(node: Node) -> str:
    if node.fault:
        return f"{INVALID} {node.fault}"
    if not node.version:
        return NOT_ONNX
    if node.kind not in RULES:
        return UNKNOWN
    return " ".join(RULES[node.kind].objections(node))


def _prefers_host(node: Node, on_device: set[Edge], kept: set[Node]) -> bool:
    if node in kept:
        return False
    if on_device.intersection(node.reads):
        return RULES[node.kind].prefers_host
    # An integer input that only the host reads, such as an image's size, stays exact there.
    return bool(kept) and not any(edge.real for edge in node.computed)


def _feeding(nodes: list[Node], words: tuple[str, ...], states: list[Edge]) -> set[Node]:
    """The nodes whose operator has one of the words in its name, and all that they or the states need."""
    needed, edges = set(), set(states)
    for node in reversed(nodes):
        named = any(word in each.op_type for each in nested_nodes(node.proto) for word in words)
        if named or edges.intersection(node.outputs):
            needed.add(node)
            edges.update(node.reads)
    return needed
