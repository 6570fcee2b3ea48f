"""Matrix products."""

from math import prod

import numpy as np

from cnp.compiler.importer.algebra import Term, add, affine
from cnp.compiler.importer.builder import Builder
from cnp.compiler.importer.linear import computed_product, matmul
from cnp.compiler.importer.nodes import Node
from cnp.compiler.importer.rules import Role, rule
from cnp.compiler.importer.values import Value, stack
from cnp.graph.boundary import Array


def few_products(node: Node) -> bool:
    """If neither factor is constant, there must be at most 2**24 products."""
    if any(edge.constant is not None for edge in node.reads[:2]):
        return True
    if node.kind == "Einsum":
        sizes = {
            label: size
            for labels, edge in zip(_labels(node), node.reads, strict=False)
            for label, size in zip(labels, edge.shape, strict=False)
        }
        return prod(sizes.values()) <= 1 << 24
    return node.outputs[0].size * node.shape()[0 if node.get("transA") else -1] <= 1 << 24


@rule("MatMul", Role.VECTOR, few_products, computed=None)
def matrix_product(builder: Builder, node: Node, a: Term, b: Term) -> Value:
    """Slow if neither factor is constant, as in attention: a convolver then does one product a clock."""
    a = a[None] if len(a.shape) == 1 else a
    b = b[:, None] if len(b.shape) == 1 else b
    return _product(builder, a, b).reshape(*node.result_shape)


@rule("Gemm", Role.VECTOR, few_products, computed=None)
def gemm(builder: Builder, node: Node, a: Term, b: Term, c: Term | None = None) -> Value:
    a = _swapped(a) if node.get("transA") and len(a.shape) > 1 else a
    b = _swapped(b) if node.get("transB") else b
    result = affine(builder, matrix_product(builder, node, a, b), node.get("alpha", 1.0))
    return result if c is None else add(builder, result, c, node.get("beta", 1.0))


def plain_equation(node: Node) -> bool:
    """The equation must be like `nchw,dc->ndhw`: two factors, no dots, each letter in several terms."""
    terms = _labels(node)
    letters = "".join(terms)
    distinct = all(len(set(term)) == len(term) for term in terms)
    return (
        len(terms) == 3 == len(node.reads) + 1
        and letters.isalpha()
        and distinct
        and min(map(letters.count, letters)) > 1
    )


@rule("Einsum", Role.VECTOR, plain_equation, few_products, computed=None)
def einsum(builder: Builder, node: Node, a: Term, b: Term) -> Value:
    first, second, wanted = _labels(node)
    sizes = dict(zip(first + second, a.shape + b.shape, strict=True))
    batch = [each for each in wanted if each in first and each in second]
    rows, columns = ([each for each in wanted if each not in other] for other in (second, first))
    inner = [each for each in first if each not in wanted]

    def matrices(term: Term, labels: str, *groups: list[str]) -> Term:
        ordered = term.transpose(*(labels.index(each) for group in groups for each in group))
        return ordered.reshape(*(prod(sizes[each] for each in group) for group in groups))

    result = _product(
        builder, matrices(a, first, batch, rows, inner), matrices(b, second, batch, inner, columns)
    )
    order = batch + rows + columns
    return result.reshape(*(sizes[each] for each in order)).transpose(*map(order.index, wanted))


def _labels(node: Node) -> list[str]:
    return list(node.get("equation").replace(" ", "").replace("->", ",").split(","))


def _product(builder: Builder, a: Term, b: Term) -> Value:
    """a @ b for stacks of matrices."""
    if isinstance(a, Value) and isinstance(b, Value):
        return computed_product(builder, a, b)
    if isinstance(b, Value):
        return _product(builder, _swapped(b), _swapped(a)).move(_swapped_array)
    a = a if isinstance(a, Value) else builder.constant(a)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, shape = a.broadcast(batch + a.shape[-2:]), (*batch, a.shape[-2], b.shape[-1])
    if b.size == b.shape[-2] * b.shape[-1]:
        return matmul(builder, a, b.reshape(b.shape[-2:]))
    b = np.broadcast_to(b, batch + b.shape[-2:])
    return stack([matmul(builder, a[index], b[index]) for index in np.ndindex(batch)]).reshape(*shape)


def _swapped_array(array: Array) -> Array:
    return array.swapaxes(-1, -2)


def _swapped(term: Term) -> Term:
    return term.move(_swapped_array) if isinstance(term, Value) else _swapped_array(term)
