"""Column unrolling, for layers with too few output channels to fill the lanes.

Where a tensor's pixels lie together, the results of n neighbouring columns are n times as many
neighbouring words. They are the channels of a wider kernel that steps n columns at a time.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from cnp.compiler.mapping.counters import MOST_WORDS
from cnp.compiler.mapping.pieces import Piece, batch_weights, divides, whole_piece
from cnp.graph.fixed import FixedGraph, FixedLayer
from cnp.graph.geometry import View
from cnp.microcode.arithmetic import Reduction
from cnp.microcode.machine import Machine

MOST_KERNEL_SETS = 3  # a layer with more wastes little in its last one
MOST_COLUMNS = 64  # of the wider kernel


def unroll_factors(layer: FixedLayer, graph: FixedGraph, blocked: bool, machine: Machine) -> tuple[int, ...]:
    """How many columns at once are worth trying. `blocked` is about the layer's target."""
    geometry, channels = layer.geometry, layer.geometry.channels
    views = [view for view in (geometry.target, geometry.operand) if view]
    together = all(v.step[1] == 1 and graph.tensors[v.tensor].shape.channels == channels for v in views)
    if blocked or not together or geometry.subsample.size[1] > 1 or divides(layer):
        return ()
    if geometry.reduction != Reduction.CONVOLVE or channels > MOST_KERNEL_SETS * machine.lanes:
        return ()
    filling = machine.lanes // math.gcd(channels, machine.lanes)
    # More kernel sets than that share the window's reads, where those are what takes the time.
    counts = {filling, filling * max(MOST_KERNEL_SETS * machine.lanes // (filling * channels), 1)} - {1}
    widest = min(MOST_COLUMNS, MOST_WORDS // graph.tensors[geometry.source.tensor].shape.channels)
    return tuple(sorted(n for n in counts if n <= geometry.size[1] and _width(layer, n) <= widest))


def _width(layer: FixedLayer, count: int) -> int:
    geometry = layer.geometry
    return (geometry.kernel[1] - 1) * geometry.dilation[1] + (count - 1) * geometry.source.step[1] + 1


@lru_cache(maxsize=256)
def unrolled(layer: FixedLayer, count: int) -> Piece:
    geometry = layer.geometry
    dense = batch_weights(whole_piece(layer), range(geometry.channels))
    weights = np.zeros((count, *dense.shape[:3], _width(layer, count)), np.int16)
    taps = np.arange(geometry.kernel[1]) * geometry.dilation[1]
    for column, kernels in enumerate(weights):
        kernels[..., column * geometry.source.step[1] + taps] = dense

    def stretched(view: View) -> View:
        return replace(view, step=(view.step[0], view.step[1] * count))

    wider = replace(
        geometry,
        source=stretched(geometry.source),
        target=stretched(geometry.target),
        operand=geometry.operand and stretched(geometry.operand),
        channels=count * geometry.channels,
        groups=1,
        kernel=(geometry.kernel[0], weights.shape[-1]),
        dilation=(geometry.dilation[0], 1),
    )
    constants = {name: np.tile(values, count) for name, values in layer.constants.items()}
    return whole_piece(replace(layer, geometry=wider, weights=np.concatenate(weights), constants=constants))
