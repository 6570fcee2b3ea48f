"""Nodes that are only another spelling of plainer ones."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cnp.compiler.importer.nodes import Edge, Node
from cnp.graph.boundary import Array


def respell(node: Node, makers: Mapping[Edge, Node]) -> list[onnx.NodeProto] | None:
    """The nodes to read in place of one, if there are plainer ones."""
    match node.kind:
        case "CastLike" if (like := node.reads[-1].dtype) is not None:
            return _call(node, "Cast", node.reads[0].name, to=helper.np_dtype_to_tensor_dtype(like))
        case "ImageScaler" if node.reads[0].dtype is not None:
            return _scaled_image(node)
        case "Where" if _guards_softplus(node, makers):
            return _call(node, "Identity", node.reads[2].name)
        case "SequenceAt" if node.setting(1) is not None and (maker := makers.get(node.reads[0])):
            if (
                maker.kind == "SplitToSequence"
                and maker.computed == maker.reads[:1]
                and maker.reads[0].static
            ):
                return _part(node, maker)
    return None


def _call(node: Node, kind: str, source: str, *constants: Array, **attributes: Any) -> list[onnx.NodeProto]:
    """A node that gives the outputs of `node`, after Constant nodes for its further inputs."""
    names = [f"{node.proto.output[0]}/{kind}/{index}" for index in range(len(constants))]
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values))
        for name, values in zip(names, constants, strict=True)
    ]
    return [*nodes, helper.make_node(kind, [source, *names], node.proto.output, node.name, **attributes)]


def _scaled_image(node: Node) -> list[onnx.NodeProto]:
    """An operator that ONNX withdrew, with which older CNTK and Core ML models begin."""
    source = node.reads[0]
    bias = np.array(node.get("bias", [0]), source.dtype).reshape(-1, 1, 1)
    scaling = _call(node, "Mul", source.name, np.array(node.get("scale", 1), source.dtype))
    scaling[-1].output[0] += "/scaled"
    return [*scaling, *_call(node, "Add", scaling[-1].output[0], bias)]


def _guards_softplus(node: Node, makers: Mapping[Edge, Node]) -> bool:
    """PyTorch writes where(x > 20, x, softplus(x)), and from 15 on the two are equal in float32."""
    test, x, softplus = makers.get(node.reads[0]), node.reads[1], makers.get(node.reads[2])
    if not test or not softplus or (test.kind, softplus.kind) != ("Greater", "Softplus"):
        return False
    threshold = test.reads[1].constant
    return (
        test.reads[0] is softplus.reads[0] is x
        and threshold is not None
        and threshold.size == 1
        and threshold.item() >= 15
    )


def _part(node: Node, split: Node) -> list[onnx.NodeProto] | None:
    """PyTorch may write `chunk` and `unbind` as a sequence that is taken apart again."""
    axis, lengths = split.get("axis", 0), np.asarray(split.setting(1, default=1))
    length, position = split.shape()[axis], int(node.setting(1).item())
    cuts = accumulate(lengths, initial=0) if lengths.ndim else [*range(0, length, int(lengths)), length]
    parts = [np.arange(start, stop) for start, stop in pairwise(cuts)]
    if not -len(parts) <= position < len(parts):
        return None
    drops_axis = not split.input(1) and not split.get("keepdims", 1)
    return _call(
        node, "Gather", split.reads[0].name, parts[position].reshape(() if drops_axis else -1), axis=axis
    )
