"""One ONNX graph that shrinks a frame level by level, and runs a copy of a network on each level."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.compose
import onnx_ir as ir

from cnp.apps.replicate import Pair, SlidingNetwork
from cnp.compiler.importer.reading import opsets
from cnp.data.images import Layout
from cnp.graph.tape import Tape
from cnp.microcode.errors import CnpError

FRAME = "frame"
MOST_PHASES = 8  # along each axis; a step is rounded to a fraction with no larger a denominator
LEAST_STEP, MOST_STEP = 1.1, 4.0
CUBIC_REACH = 2  # pixels of the smaller level
LEAST_INSIDE = 0.25  # of a filter's weight; a pixel with less lies beyond the level, and is cut off


class Level(NamedTuple):
    output: str
    scale: float  # pixels of the frame for one of the level
    size: Pair


@dataclass(frozen=True)
class Pyramid:
    model: onnx.ModelProto  # takes FRAME, and gives a map for each level; both in the network's own layout
    levels: list[Level]


def build_pyramid(network: SlidingNetwork, frame: Layout, step: float, least_scale: float = 1) -> Pyramid:
    """Levels go on while the network's window fits. Those finer than `least_scale` are not searched."""
    if not LEAST_STEP <= step <= MOST_STEP:
        raise CnpError(f"the step between levels must be from {LEAST_STEP} to {MOST_STEP}, not {step}")
    assert frame.rows and frame.columns
    ratio = Fraction(step).limit_denominator(MOST_PHASES)
    graph, levels = _Graph(network, frame), []
    image, size, scale = graph.planar(graph.input), (frame.rows, frame.columns), Fraction(1)
    while _fits(network.window.size, size):
        if scale * ratio > least_scale:
            levels.append(Level(graph.search(image), float(scale), size))
        rows, columns = (min(round(side / ratio), side - 1) for side in size)
        smaller = (rows, columns)
        if min(smaller) < 2 or not _fits(network.window.size, smaller):
            break
        image, size, scale = graph.reduce(image, size, smaller, ratio), smaller, scale * ratio
    if not levels:
        rows, columns = (round(side * max(least_scale, 1)) for side in network.window.size)
        raise CnpError(
            f"an image of {frame.columns}x{frame.rows} is smaller than the least box, {columns}x{rows}; "
            "give a larger one"
        )
    return Pyramid(graph.model(*graph.maps), levels)


def _fits(window: Pair, size: Pair) -> bool:
    return window[0] <= size[0] and window[1] <= size[1]


def phase_filters(ratio: Fraction, first: bool) -> tuple[np.ndarray, int]:
    """For each of the pixels that `ratio.numerator` pixels become, its weights; and their margin on the left.

    The first level is filtered with a triangle, as by any bilinear resize. Triangles in series would blur
    more with each level, so later ones mix in a cubic, which adds no variance, to keep the blur as it is.
    """
    step, centres = float(ratio), (np.arange(ratio.denominator) + 0.5) * float(ratio)
    margin = math.ceil(CUBIC_REACH * step)
    pixels = np.arange(-margin, ratio.numerator + margin) + 0.5
    distance = np.abs(pixels - centres[:, None]) / step
    triangle = np.maximum(1 - distance, 0)
    near, far = np.polyval([1.5, -2.5, 0, 1], distance), np.polyval([-0.5, 2.5, -4, 2], distance)
    cubic = np.select([distance < 1, distance < CUBIC_REACH], [near, far])
    weights = triangle if first else triangle + (cubic - triangle) / step**2
    used = np.flatnonzero(np.abs(weights).max(axis=0) > 1e-9)
    return weights[:, used[0] : used[-1] + 1] / weights.sum(axis=1, keepdims=True), margin - int(used[0])


class _Graph(Tape):
    def __init__(self, network: SlidingNetwork, frame: Layout) -> None:
        super().__init__(FRAME, frame.shape, opsets(network.model))
        self.network, self.frame, self.level = network.model, frame, 0
        self.maps: list[ir.Value] = []

    def planar(self, image: ir.Value) -> ir.Value:
        return image if self.frame.channels_first else self._node("Transpose", image, perm=[0, 3, 1, 2])

    def search(self, image: ir.Value) -> str:
        """Adds a copy of the network, and gives the name of its output."""
        copy = ir.from_proto(onnx.compose.add_prefix(self.network, f"level{self.level}/")).graph
        source, nodes = copy.inputs.pop(), list(copy)
        order = [0, 1, 2, 3] if self.frame.channels_first else [0, 2, 3, 1]
        source.replace_all_uses_with(self.add("Transpose", image, name=str(source.name), perm=order))
        self.maps.append(copy.outputs.pop())
        copy.remove(nodes)
        self.graph.extend(nodes)
        while copy.initializers:
            self.graph.register_initializer(copy.initializers.popitem()[1])
        return str(self.maps[-1].name)

    def reduce(self, image: ir.Value, size: Pair, smaller: Pair, ratio: Fraction) -> ir.Value:
        """A strided convolution makes each phase of the smaller level, and the phases are interleaved."""
        filters, margin = phase_filters(ratio, first=self.level == 0)
        self.level += 1
        (phases, taps), stride, channels = filters.shape, ratio.numerator, self.frame.channels
        kernels = np.einsum("ay,bx->abyx", filters, filters).reshape(-1, 1, taps, taps)
        ends, inside = [], []
        for old, new in zip(size, smaller, strict=True):
            pixels = np.arange(math.ceil(new / phases))[:, None] * stride + np.arange(taps) - margin
            ends.append(max(int(pixels.max()) + 1 - old, 0))
            inside.append((filters @ ((pixels >= 0) & (pixels < old)).T).clip(min=LEAST_INSIDE))
        gains = 1 / np.einsum("ay,bx->abyx", *inside)  # make up for the weights that fall beyond an edge
        kernels = np.tile(kernels, (channels, 1, 1, 1)).astype(np.float32)
        gains = np.tile(gains.reshape(1, -1, *gains.shape[2:]), (1, channels, 1, 1)).astype(np.float32)
        pads = [margin, margin, *ends]
        image = self._node("Conv", image, kernels, strides=[stride] * 2, pads=pads, group=channels)
        image = self._node("Mul", image, gains)
        image = self._node("DepthToSpace", image, blocksize=phases, mode="CRD")
        return self._node("Slice", image, [0, 0], smaller, [2, 3])

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> ir.Value:
        return self.add(operator, *inputs, name=f"pyramid{self.level}/{operator}", **attributes)
