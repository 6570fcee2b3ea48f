"""Gives a layer's subsampling a layer of its own, where the windows that it merges lie far apart.

One command has to make all the sums of a result, so the box around their windows must fit on chip.
"""

from dataclasses import replace

from cnp.compiler.mapping.counters import MOST_STRIDE, MOST_WORDS
from cnp.compiler.rewrite.copies import add_tensor, copying
from cnp.graph.fixed import FixedGraph
from cnp.graph.geometry import Geometry, Shape, Subsample, View
from cnp.microcode.arithmetic import Reduction
from cnp.microcode.machine import Machine


def _is_spread(geometry: Geometry, view: View, channels: int, machine: Machine) -> bool:
    """Even the least part of the layer, which is one tap unless it takes a maximum."""
    whole = geometry.reduction == Reduction.MAX and view is geometry.source
    sides = zip(geometry.subsample.size, view.step, geometry.kernel, geometry.dilation, strict=True)
    rows, columns = ((merged - 1) * step + (taps - 1) * gap * whole + 1 for merged, step, taps, gap in sides)
    words = rows * columns * min(channels, machine.banks)
    return rows > MOST_STRIDE or columns * channels > MOST_WORDS or words > machine.scratchpad_words // 2


def separate_subsampling(graph: FixedGraph, machine: Machine) -> FixedGraph:
    tensors, layers = dict(graph.tensors), []
    for layer in graph.layers:
        geometry = layer.geometry
        views = filter(None, (geometry.source, geometry.operand))
        if geometry.subsample.size == (1, 1) or not any(
            _is_spread(geometry, view, tensors[view.tensor].shape.channels, machine) for view in views
        ):
            layers.append(layer)
            continue
        shape = Shape(*geometry.size, geometry.channels)
        between = View(add_tensor(tensors, geometry.target.tensor, shape))
        merging = Geometry.elementwise(shape, between, geometry.target, subsample=geometry.subsample)
        layers.append(replace(layer, geometry=replace(geometry, target=between, subsample=Subsample())))
        layers.append(copying(f"{layer.name} (its pooling)", merging))
    return replace(graph, tensors=tensors, layers=layers)
