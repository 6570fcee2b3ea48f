"""The table of operators. A limit's docstring is both its error message and its row in the docs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import onnx

from cnp.compiler.importer.builder import Builder, Refusal
from cnp.compiler.importer.nodes import Edge, Node
from cnp.compiler.importer.values import Value

INVALID = "The node is not valid:"

Limit = Callable[[Node], bool]
# Takes the builder, the node, and its `computed` inputs as values or arrays of reals. Gives a value,
# or one for each output.
Lowering = Callable[..., Any]


class Role(Enum):
    MOVES = auto()  # picks and reorders elements
    ELEMENTWISE = auto()  # keeps the meaning of each axis
    IMAGE = auto()  # wants its channels on axis 1
    VECTOR = auto()  # wants its channels on the last axis


@dataclass(frozen=True)
class Rule:
    kinds: tuple[str, ...]
    lower: Lowering
    role: Role
    limits: tuple[Limit, ...] = ()
    computed: tuple[int, ...] | None = (0,)  # inputs that need not be constant; None for all
    integers: bool = False  # it is exact on integers too
    prefers_host: bool = False  # at the end of a model, where the host is quicker and more exact

    def objections(self, node: Node) -> Iterator[str]:
        if any(edge and edge.constant is None and not self.takes(at) for at, edge in enumerate(node.inputs)):
            yield self.constant_inputs(node.kind)
        elif broken := [limit for limit in EVERYWHERE if not limit(node)]:
            yield sentence(broken[0])
        else:
            limits = self.limits if self.integers else (*self.limits, real_numbers)
            yield from (sentence(limit) for limit in limits if not limit(node))

    def apply(self, builder: Builder, node: Node, *terms: Any) -> dict[Edge, Value]:
        try:
            results = self.lower(builder, node, *terms)
        except (ValueError, IndexError) as error:  # ONNX's inference leaves many shapes unchecked
            raise Refusal(f"{INVALID} its inputs and attributes do not fit together ({error}).") from error
        return dict(zip(node.outputs, [results] if isinstance(results, Value) else results, strict=False))

    def takes(self, index: int) -> bool:
        return self.computed is None or index in self.computed

    def constant_inputs(self, *kinds: str) -> str:
        inputs = [each for kind in kinds for each in enumerate(onnx.defs.get_schema(kind).inputs)]
        names = dict.fromkeys(f"`{each.name}`" for index, each in inputs if not self.takes(index))
        return f"{', '.join(names)} must be constant." if names else ""


RULES: dict[str, Rule] = {}


def rule(kinds: str, role: Role, *limits: Limit, **options: Any) -> Callable[[Lowering], Lowering]:
    """Registers a lowering. Its docstring tells users what it does."""

    def register(lower: Lowering) -> Lowering:
        RULES.update(dict.fromkeys(kinds.split(), Rule(tuple(kinds.split()), lower, role, limits, **options)))
        return lower

    return register


def sentence(function: Callable[..., Any]) -> str:
    return " ".join((function.__doc__ or "").split())


def static_shapes(node: Node) -> bool:
    """Shapes must not depend on the data."""
    return all(edge.static for edge in [*node.reads, node.outputs[0]])


def plain_types(node: Node) -> bool:
    """Computed tensors must hold float16, float32, float64 or integers."""
    edges = [*node.computed, node.outputs[0]]
    return all(
        edge.dtype is not None and (np.issubdtype(edge.dtype, np.number) or "int" in edge.dtype.name)
        for edge in edges
    )


def some_elements(node: Node) -> bool:
    """Computed tensors must not be empty, which a kernel larger than its input makes them."""
    return all(edge.size for edge in [*node.computed, node.outputs[0]])


EVERYWHERE = (static_shapes, plain_types, some_elements)


def real_numbers(node: Node) -> bool:
    """Arithmetic must be on floating-point tensors."""
    return all(edge.real for edge in [*node.computed, node.outputs[0]])


def one_output(node: Node) -> bool:
    """Only the first output may be used."""
    return all(index in node.unused for index in range(1, len(node.outputs)))


def for_inference(node: Node) -> bool:
    """Training mode must be off: in PyTorch, call `model.eval()` before the export."""
    return not np.any(node.setting(2) if node.kind == "Dropout" else node.get("training_mode"))


def one_or_two_dimensions(node: Node) -> bool:
    """There must be one or two spatial dimensions."""
    return len(node.shape()) in (3, 4)
