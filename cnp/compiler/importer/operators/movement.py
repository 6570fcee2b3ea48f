"""Operators that only pick and reorder elements."""

from itertools import accumulate, pairwise

import numpy as np

from cnp.compiler.importer.algebra import Term
from cnp.compiler.importer.builder import Builder
from cnp.compiler.importer.nodes import Node
from cnp.compiler.importer.pointwise import constant_like
from cnp.compiler.importer.rules import Role, for_inference, one_output, rule
from cnp.compiler.importer.values import Value, concatenate
from cnp.graph.boundary import Array


@rule("Identity Reshape Flatten Squeeze Unsqueeze", Role.MOVES, integers=True)
def reshape(builder: Builder, node: Node, x: Value) -> Value:
    return x.reshape(*node.result_shape)


@rule("Dropout", Role.MOVES, for_inference, one_output)
def dropout(builder: Builder, node: Node, x: Value) -> Value:
    return x


def to_reals(node: Node) -> bool:
    """The new type must be floating-point, or hold every value of the old."""
    old, new = node.reads[0].dtype, node.outputs[0].dtype
    return node.outputs[0].real or np.can_cast(np.dtype(old), np.dtype(new))


@rule("Cast", Role.MOVES, to_reals, integers=True)
def cast(builder: Builder, node: Node, x: Value) -> Value:
    return x


@rule("Transpose", Role.MOVES, integers=True)
def transpose(builder: Builder, node: Node, x: Value) -> Value:
    return x.transpose(*node.get("perm", reversed(range(len(x.shape)))))


@rule("Slice", Role.MOVES, integers=True)
def slice_(builder: Builder, node: Node, x: Value) -> Value:
    starts, ends = node.integers(1, "starts"), node.integers(2, "ends")
    axes, steps = node.integers(3, "axes", range(len(starts))), node.integers(4, "", [1] * len(starts))
    index = [slice(None)] * len(x.shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


def no_empty_part(node: Node) -> bool:
    """No part may be empty."""
    return all(edge.size for edge in node.outputs)


@rule("Split", Role.MOVES, no_empty_part, integers=True)
def split(builder: Builder, node: Node, x: Value) -> list[Value]:
    axis = node.get("axis", 0)
    cuts = accumulate((edge.shape[axis] for edge in node.outputs), initial=0)
    return [x.take(range(start, stop), axis) for start, stop in pairwise(cuts)]


def indices_inside(node: Node) -> bool:
    """The indices must lie inside the axis."""
    length, indices = node.shape()[node.get("axis", 0)], node.setting(1)
    return bool(((-length <= indices) & (indices < length)).all())


@rule("Gather", Role.MOVES, indices_inside, integers=True)
def gather(builder: Builder, node: Node, x: Value) -> Value:
    return x.take(np.ravel(node.setting(1)), node.get("axis", 0)).reshape(*node.result_shape)


@rule("Expand", Role.MOVES, integers=True)
def expand(builder: Builder, node: Node, x: Value) -> Value:
    return x.broadcast(node.result_shape)


@rule("Tile", Role.MOVES, integers=True)
def tile(builder: Builder, node: Node, x: Value) -> Value:
    for axis, length in enumerate(node.result_shape):
        x = x.take(np.arange(length) % x.shape[axis], axis)
    return x


@rule("Concat", Role.ELEMENTWISE, integers=True, computed=None)
def concat(builder: Builder, node: Node, *parts: Term) -> Value:
    axis, like = node.get("axis"), next(part for part in parts if isinstance(part, Value))
    values = [
        part if isinstance(part, Value) else _beside(builder, like, part, axis) for part in parts if part.size
    ]
    return concatenate(values, axis)


def _beside(builder: Builder, x: Value, constants: Array, axis: int) -> Value:
    """Constants to join to a value, laid out like it."""
    if not constants.any():
        return Value.zeros(constants.shape)
    return constant_like(builder, x.take(np.arange(constants.shape[axis]) % x.shape[axis], axis), constants)


@rule("Pad", Role.ELEMENTWISE, integers=True)
def pad(builder: Builder, node: Node, x: Value) -> Value:
    """Zeros before a convolution become its own padding. Other padding takes copies."""
    pads, mode = node.integers(1, "pads"), node.get("mode", "constant")
    filler = float(np.ravel(node.setting(2, "value", 0))[0])
    for axis, before, after in zip(
        node.integers(3, "", range(len(x.shape))), pads, pads[len(pads) // 2 :], strict=False
    ):
        length, widths = x.shape[axis], (max(0, before), max(0, after))
        if mode != "constant":
            kept = np.arange(max(0, -before), length - max(0, -after))
            x = x.take(np.pad(kept, widths, mode), axis)
        elif before or after:
            edge = x.take([0], axis)
            edge = constant_like(builder, edge, np.array(filler)) if filler else edge.zeroed()
            places = np.arange(-before, length + after)
            x = concatenate([x, edge], axis).take(np.where(places < 0, length, places.clip(max=length)), axis)
    return x


@rule("DepthToSpace", Role.MOVES, integers=True)
def depth_to_space(builder: Builder, node: Node, x: Value) -> Value:
    (batch, _, rows, columns), block = x.shape, node.get("blocksize")
    if node.get("mode", "DCR") == "DCR":
        x = x.reshape(batch, block, block, -1, rows, columns).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, -1, block, block, rows, columns).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(*node.result_shape)


@rule("SpaceToDepth", Role.MOVES, integers=True)
def space_to_depth(builder: Builder, node: Node, x: Value) -> Value:
    (batch, channels, rows, _), block = x.shape, node.get("blocksize")
    order = (0, 3, 5, 1, 2, 4) if node.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return (
        x.reshape(batch, channels, rows // block, block, -1, block)
        .transpose(*order)
        .reshape(*node.result_shape)
    )
