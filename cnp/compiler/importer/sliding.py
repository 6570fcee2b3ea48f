"""How a window slides along one axis, and ONNX's rules for working that out."""

from dataclasses import dataclass

import numpy as np

from cnp.compiler.importer.nodes import Node
from cnp.graph.boundary import Array

POOLS = ("MaxPool", "AveragePool", "LpPool")


@dataclass(frozen=True)
class Slide:
    size: int  # positions
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    origin: int = 0  # of the first tap; negative where there is padding

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def end(self) -> int:
        """Just past the last tap."""
        return self.origin + (self.size - 1) * self.stride + self.extent

    def taps_within(self, start: int, stop: int) -> Array:
        """For each position, how many taps fall in a range."""
        taps = self.origin + np.add.outer(
            np.arange(self.size) * self.stride, np.arange(self.kernel) * self.dilation
        )
        return np.asarray(((taps >= start) & (taps < stop)).sum(axis=1))


def window_axes(node: Node) -> list[tuple[int, int, int, int]]:
    """For each spatial axis of a convolution or pool: its length, kernel, stride and dilation."""
    lengths = node.shape()[2:]
    kernel = node.get("kernel_shape") or node.shape(3 if node.kind == "QLinearConv" else 1)[2:]
    ones = [1] * len(lengths)
    return list(zip(lengths, kernel, node.get("strides", ones), node.get("dilations", ones), strict=True))


def padding(node: Node) -> list[tuple[int, int]]:
    """Before and after each spatial axis of a convolution or pool."""
    axes, mode = window_axes(node), node.get("auto_pad", "NOTSET")
    if mode not in ("SAME_UPPER", "SAME_LOWER"):
        return stated_padding(node)
    totals = [
        max(0, (length - 1) // stride * stride + (kernel - 1) * dilation + 1 - length)
        for length, kernel, stride, dilation in axes
    ]
    return [share_padding(total, mode) for total in totals]


def stated_padding(node: Node) -> list[tuple[int, int]]:
    rank = len(node.shape()) - 2
    pads = node.get("pads") if node.get("auto_pad") != "VALID" and node.get("pads") else [0] * 2 * rank
    return list(zip(pads[:rank], pads[rank:], strict=True))


def share_padding(total: int, mode: str) -> tuple[int, int]:
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return before, total - before


def slides(node: Node) -> list[Slide]:
    result = []
    for (length, kernel, stride, dilation), (before, after) in zip(
        window_axes(node), padding(node), strict=True
    ):
        room = before + length + after - (kernel - 1) * dilation - 1
        size = room // stride + 1
        # Rounding up adds a window, unless it would start beyond the input.
        if node.get("ceil_mode") and room % stride and size * stride < before + length:
            size += 1
        result.append(Slide(max(size, 0), kernel, stride, dilation, -before))
    return result


def pool_shape(node: Node) -> tuple[int, ...]:
    """ONNX's own inference counts a window too many under `ceil_mode` before opset 22."""
    return (*node.shape()[:2], *(slide.size for slide in slides(node)))
