"""Pools, and reductions over axes."""

from functools import reduce

import numpy as np

from cnp.compiler.importer.algebra import affine, leaky, multiply
from cnp.compiler.importer.builder import Builder
from cnp.compiler.importer.linear import mean, reduce_axes, total
from cnp.compiler.importer.nodes import Node
from cnp.compiler.importer.operators.images import Images
from cnp.compiler.importer.pointwise import root
from cnp.compiler.importer.rules import Role, one_or_two_dimensions, one_output, rule
from cnp.compiler.importer.sliding import Slide, padding, slides
from cnp.compiler.importer.values import Value
from cnp.compiler.importer.windows import pool
from cnp.microcode.arithmetic import Reduction


def windows_meet_input(node: Node) -> bool:
    """No window may lie wholly in the padding."""
    return all(
        slide.taps_within(0, length).all()
        for slide, length in zip(slides(node), node.shape()[2:], strict=True)
    )


@rule("MaxPool", Role.IMAGE, one_or_two_dimensions, windows_meet_input, one_output, integers=True)
def max_pool(builder: Builder, node: Node, x: Value) -> Value:
    """Up to 4x4, without overlap or padding, it is free after a convolution."""
    return _pooled(builder, node, x, Reduction.MAX, 1)


@rule("AveragePool", Role.IMAGE, one_or_two_dimensions, windows_meet_input)
def average_pool(builder: Builder, node: Node, x: Value) -> Value:
    """Up to 4x4, without overlap or padding, it is free after a convolution."""
    counted = int(node.get("count_include_pad", 0))
    axes = zip(slides(node), x.shape[2:], padding(node), strict=True)
    taps = [
        slide.taps_within(-before * counted, length + after * counted)
        for slide, length, (before, after) in axes
    ]
    counts = reduce(np.multiply.outer, taps)
    return affine(builder, _pooled(builder, node, x, Reduction.SUM, 1 / counts.max()), counts.max() / counts)


def _pooled(builder: Builder, node: Node, x: Value, reduction: Reduction, weight: float) -> Value:
    images = Images(x)
    sides = images.sides(slides(node), Slide(1))
    return images.each(lambda grid: pool(builder, grid, sides, reduction, weight))


@rule("GlobalAveragePool GlobalMaxPool", Role.IMAGE)
def global_pool(builder: Builder, node: Node, x: Value) -> Value:
    reduction = Reduction.MAX if node.kind == "GlobalMaxPool" else Reduction.SUM
    return reduce_axes(builder, x, range(2, len(x.shape)), reduction)


@rule("ReduceMean ReduceSum ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare", Role.ELEMENTWISE)
def reduction(builder: Builder, node: Node, x: Value) -> Value:
    """Over any axes."""
    everything = () if node.get("noop_with_empty_axes") else range(len(x.shape))
    axes = [axis % len(x.shape) for axis in node.integers(1, "axes") or everything]
    match node.kind:
        case "ReduceMean":
            x = mean(builder, x, axes)
        case "ReduceSum":
            x = total(builder, x, axes)
        case "ReduceMax":
            x = reduce_axes(builder, x, axes, Reduction.MAX)
        case "ReduceMin":
            x = affine(builder, reduce_axes(builder, affine(builder, x, -1), axes, Reduction.MAX), -1)
        case "ReduceL1":
            x = total(builder, leaky(builder, x, np.array(-1.0)), axes)
        case kind:
            x = total(builder, multiply(builder, x, x), axes)
            x = root(builder, x) if kind == "ReduceL2" else x
    return x.reshape(*node.result_shape)
