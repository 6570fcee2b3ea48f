"""Neighbouring columns as extra output planes, for layers with too few planes to fill the convolvers.

Where a tensor's pixels lie together, the results of n neighbouring columns are n times as many
neighbouring words. They are the planes of a wider kernel that steps n columns at a time.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from cnp.compiler.mapping.pieces import Piece, batch_weights, divides, whole_piece
from cnp.graph.fixed import FixedGraph, FixedLayer
from cnp.graph.geometry import View
from cnp.microcode.arithmetic import Reduction
from cnp.microcode.machine import Machine

MOST_GROUPS = 3  # a layer with more wastes little in its last one
MOST_COLUMNS = 64  # of the wider kernel


def column_counts(layer: FixedLayer, graph: FixedGraph, blocked: bool, machine: Machine) -> tuple[int, ...]:
    """How many columns at once are worth trying. `blocked` is about the layer's target."""
    geometry, planes = layer.geometry, layer.geometry.planes
    views = [view for view in (geometry.target, geometry.operand) if view]
    together = all(view.step[1] == 1 and graph.tensors[view.tensor].shape.planes == planes for view in views)
    if blocked or not together or geometry.subsample.size[1] > 1:
        return ()
    if (
        geometry.reduction != Reduction.CONVOLVE
        or divides(layer)
        or planes > MOST_GROUPS * machine.convolvers
    ):
        return ()
    filling = machine.convolvers // math.gcd(planes, machine.convolvers)
    # More groups than that share the window's reads, where those are what takes the time.
    counts = {filling, filling * max(MOST_GROUPS * machine.convolvers // (filling * planes), 1)} - {1}
    return tuple(sorted(n for n in counts if n <= geometry.size[1] and _width(layer, n) <= MOST_COLUMNS))


def _width(layer: FixedLayer, count: int) -> int:
    geometry = layer.geometry
    return (geometry.kernel[1] - 1) * geometry.dilation[1] + (count - 1) * geometry.source.step[1] + 1


@lru_cache(maxsize=256)
def widened(layer: FixedLayer, count: int) -> Piece:
    geometry = layer.geometry
    dense = batch_weights(whole_piece(layer), range(geometry.planes))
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
        planes=count * geometry.planes,
        groups=1,
        kernel=(geometry.kernel[0], weights.shape[-1]),
        dilation=(geometry.dilation[0], 1),
    )
    constants = {name: np.tile(values, count) for name, values in layer.constants.items()}
    return whole_piece(replace(layer, geometry=wider, weights=np.concatenate(weights), constants=constants))
