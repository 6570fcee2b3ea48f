"""Models that were quantised to integers. Those of 8 bits run at the device's own, finer, precision."""

from collections.abc import Sequence
from dataclasses import replace

import ml_dtypes
import numpy as np

from cnp.compiler.importer.algebra import affine
from cnp.compiler.importer.builder import Builder
from cnp.compiler.importer.nodes import Edge, Node
from cnp.compiler.importer.operators.convolution import convolution, matching_channels
from cnp.compiler.importer.operators.matrices import matrix_product
from cnp.compiler.importer.pointwise import apply, clip
from cnp.compiler.importer.rules import Role, one_or_two_dimensions, rule
from cnp.compiler.importer.values import Lineage, Value, along
from cnp.graph.boundary import Array

COARSE_LEVELS = 128


def has_coarse_quantiser(nodes: Sequence[Node]) -> bool:
    """One of a narrow type, or one that a Clip narrows."""
    levels = {node.outputs[0] for node in nodes if node.kind == "QuantizeLinear"}
    spans = [_limits(edge) for edge in levels]
    for node in nodes:
        if node.kind == "Clip" and node.inputs[0] in levels:
            low, high = _limits(node.outputs[0])
            spans.append((node.reals(1, low).item(), node.reals(2, high).item()))
    return any(high - low < COARSE_LEVELS for low, high in spans)


def _limits(edge: Edge) -> tuple[float, float]:
    limits = ml_dtypes.iinfo(edge.port.dtype)
    return int(limits.min), int(limits.max)


def whole_axis(node: Node) -> bool:
    """Scales must be for a tensor or an axis, not for blocks."""
    return not node.get("block_size")


@rule("QuantizeLinear", Role.ELEMENTWISE, whole_axis, integers=True, prefers_host=True)
def quantize(builder: Builder, node: Node, x: Value) -> Value:
    """On the device it clips. It rounds too if any quantiser of the model has fewer than 8 bits."""
    return _quantised(builder, node, x, 1, node.get("axis", 1))


@rule("DequantizeLinear", Role.ELEMENTWISE, whole_axis, integers=True)
def dequantize(builder: Builder, node: Node, x: Value) -> Value:
    return _dequantised(builder, node, x, node.get("axis", 1))


@rule("QLinearConv", Role.IMAGE, one_or_two_dimensions, matching_channels, integers=True)
def quantised_conv(builder: Builder, node: Node, x: Value) -> Value:
    """Its result is quantised as by QuantizeLinear."""
    bias = node.reals(8, 0) * node.reals(1).ravel() * node.reals(4).ravel()
    result = convolution(builder, node, _dequantised(builder, node, x, 1), _weights(node, 0), bias)
    return _quantised(builder, node, result, 6, 1)


def plain_scales(node: Node) -> bool:
    """Each scale must be a number or a vector."""
    return all(len(node.shape(index)) < 2 for index in (1, 4, 6))


@rule("QLinearMatMul", Role.VECTOR, plain_scales, integers=True)
def quantised_matmul(builder: Builder, node: Node, x: Value) -> Value:
    """Its result is quantised as by QuantizeLinear."""
    result = matrix_product(builder, node, _dequantised(builder, node, x, -2), _weights(node, -1))
    return _quantised(builder, node, result, 6, -2)


def _scale_and_zero(node: Node, first: int, axis: int, rank: int) -> tuple[Array, Array]:
    scale, zero = (
        along(each, axis, rank) if each.size > 1 else each.reshape(())
        for each in (node.reals(first), node.reals(first + 1, 0))
    )
    return scale, zero


def _weights(node: Node, axis: int) -> Array:
    scale, zero = _scale_and_zero(node, 4, axis, len(node.shape(3)))
    return np.asarray((node.reals(3) - zero) * scale)


def _dequantised(builder: Builder, node: Node, x: Value, axis: int) -> Value:
    scale, zero = _scale_and_zero(node, 1, axis, len(x.shape))
    return affine(builder, x, scale, -zero * scale)


def _quantised(builder: Builder, node: Node, x: Value, first: int, axis: int) -> Value:
    scale, zero = _scale_and_zero(node, first, axis, len(x.shape))
    low, high = _limits(node.outputs[0])
    with np.errstate(divide="ignore"):
        levels = affine(builder, x, 1 / scale, zero)
    if not builder.rounds:
        return clip(builder, levels, low, high)
    lineage = Lineage(levels, lambda a: np.rint(np.clip(a, low, high)))
    return replace(apply(builder, levels, lineage, low=low, high=high, rounds=True), lineage=None)
