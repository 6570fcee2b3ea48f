"""Operators that choose elements by constant indices or masks, as assignments to slices do."""

import numpy as np

from cnp.compiler.importer.algebra import Term
from cnp.compiler.importer.builder import Builder, Refusal
from cnp.compiler.importer.folding import evaluate
from cnp.compiler.importer.nodes import Edge, Node
from cnp.compiler.importer.rules import INVALID, Role, rule
from cnp.compiler.importer.values import Value, concatenate

SETTLED_OPSET = 18  # later ones add only types and reductions


def no_reduction(node: Node) -> bool:
    """Updates must replace the elements, not combine with them."""
    return bool(node.get("reduction", "none") == "none")


@rule("GatherND GatherElements", Role.ELEMENTWISE, integers=True, prefers_host=True)
def gather(builder: Builder, node: Node, x: Value) -> Value:
    return _choose(builder, node, {0: x})


@rule("ScatterND ScatterElements", Role.ELEMENTWISE, no_reduction, computed=(0, 2), integers=True)
def scatter(builder: Builder, node: Node, x: Term, updates: Term) -> Value:
    return _choose(builder, node, {0: x, 2: updates})


@rule("Where", Role.ELEMENTWISE, computed=(1, 2), integers=True, prefers_host=True)
def where(builder: Builder, node: Node, x: Term, y: Term) -> Value:
    return _choose(builder, node, {1: x, 2: y})


def _choose(builder: Builder, node: Node, terms: dict[int, Term]) -> Value:
    """Numbers the elements of some inputs, and has onnxruntime show where the numbers go."""
    inputs, parts, count = list(node.inputs), [], 0
    proto = type(node.proto)()
    proto.CopyFrom(node.proto)
    for index, term in terms.items():
        proto.input[index] += f"/numbers{index}"
        inputs[index] = Edge.of(proto.input[index], np.arange(count, count + term.size).reshape(term.shape))
        parts.append((term if isinstance(term, Value) else builder.constant(term)).reshape(term.size))
        count += term.size
    if (indices := inputs[1]) and 1 not in terms:
        inputs[1] = Edge.of(indices.name, np.asarray(indices.constant, np.int64))
    try:
        (numbers,) = evaluate(Node(proto, min(node.version, SETTLED_OPSET), inputs), {})
    except Exception as error:  # onnxruntime's errors have no closer base class
        raise Refusal(f"{INVALID} {error}") from error
    return concatenate(parts, 0)[numbers]
