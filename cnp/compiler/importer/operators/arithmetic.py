"""Broadcasting arithmetic."""

from functools import partial, reduce

import numpy as np

from cnp.compiler.importer import algebra
from cnp.compiler.importer.algebra import Term, add, affine, divide, multiply
from cnp.compiler.importer.builder import Builder
from cnp.compiler.importer.nodes import Node
from cnp.compiler.importer.pointwise import root, table
from cnp.compiler.importer.rules import Role, rule
from cnp.compiler.importer.values import Value

OPERATIONS = {
    "Add": add,
    "Sum": add,
    "Mean": add,
    "Sub": algebra.subtract,
    "Mul": multiply,
    "Div": divide,
    "Max": algebra.maximum,
    "Min": algebra.minimum,
}
POWERS = (-2, -1, -0.5, 0.5, 1, 1.5, 2, 3, 4)


@rule(" ".join(OPERATIONS), Role.ELEMENTWISE, computed=None)
def arithmetic(builder: Builder, node: Node, *terms: Term) -> Value:
    """With broadcasting."""
    if len(terms) > 2:
        terms = tuple(sorted(terms, key=lambda term: not isinstance(term, Value)))
    result = reduce(partial(OPERATIONS[node.kind], builder), terms)
    assert isinstance(result, Value)
    return affine(builder, result, 1 / len(terms)) if node.kind == "Mean" else result


@rule("Neg", Role.ELEMENTWISE)
def negate(builder: Builder, node: Node, x: Value) -> Value:
    return affine(builder, x, -1)


@rule("Sqrt", Role.ELEMENTWISE)
def square_root(builder: Builder, node: Node, x: Value) -> Value:
    """Gives 0 for a negative argument."""
    return root(builder, x)


@rule("Reciprocal", Role.ELEMENTWISE)
def reciprocal(builder: Builder, node: Node, x: Value) -> Value:
    return divide(builder, np.ones(()), x)


def one_exponent(node: Node) -> bool:
    """The exponent must be the same for all elements."""
    return len(np.unique(node.reals(1))) == 1


@rule("Pow", Role.ELEMENTWISE, one_exponent)
def power(builder: Builder, node: Node, x: Value) -> Value:
    """By products and roots for -2, -1, -0.5, 0.5, 1.5, 2, 3 and 4; otherwise by a table."""
    exponent = float(node.reals(1).flat[0])
    if exponent not in POWERS:
        least = np.finfo(np.float32).tiny if exponent % 1 else -np.inf
        return table(builder, x, lambda a: np.maximum(a, least) ** exponent).broadcast(node.result_shape)
    factors = [x] * int(abs(exponent)) + ([root(builder, x)] if exponent % 1 else [])
    result = reduce(partial(multiply, builder), factors)
    return (divide(builder, np.ones(()), result) if exponent < 0 else result).broadcast(node.result_shape)
