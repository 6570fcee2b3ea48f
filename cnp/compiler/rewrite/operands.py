"""Copies an operand that lies in the layer's own source, far from the window.

A fusion group holds one box of each tensor, and a box around both could outgrow the scratchpad.
"""

from dataclasses import replace

import numpy as np

from cnp.graph.fixed import FixedGraph, FixedLayer, FixedTensor
from cnp.graph.geometry import Geometry, Shape, View
from cnp.microcode.commands import CHANNEL
from cnp.microcode.machine import Machine

SMALL_SHARE = 8  # a tensor that fits the scratchpad this many times is held whole at no risk


def _is_far(geometry: Geometry, operand: View, machine: Machine, shape: Shape) -> bool:
    source = geometry.source
    if operand.tensor != source.tensor or np.prod(shape) * SMALL_SHARE <= machine.scratchpad_words:
        return False
    offsets = np.subtract(operand.origin, source.origin)
    in_window = ((offsets >= 0) & (offsets < np.multiply(geometry.kernel, geometry.dilation))).all()
    return not (in_window and operand.step == source.step and operand.first_channel == source.first_channel)


def _copy(layer: FixedLayer, operand: View, name: str) -> FixedLayer:
    channels = layer.geometry.channels
    rows, columns = (
        count if step else 1 for count, step in zip(layer.geometry.size, operand.step, strict=True)
    )
    source = replace(operand, step=(operand.step[0] or 1, operand.step[1] or 1))
    bounds = {"low": CHANNEL["low"].values[0], "high": CHANNEL["high"].values[-1]}
    return FixedLayer(
        name=f"{layer.name} (its operand)",
        geometry=Geometry.elementwise(Shape(rows, columns, channels), source, View(name)),
        weights=np.ones((channels, 1, 1, 1), np.int16),
        constants={field.name: np.full(channels, bounds.get(field.name, 0)) for field in CHANNEL.fields},
    )


def separate_operands(graph: FixedGraph, machine: Machine) -> FixedGraph:
    tensors, layers = dict(graph.tensors), []
    for layer in graph.layers:
        geometry, operand = layer.geometry, layer.geometry.operand
        if operand and _is_far(geometry, operand, machine, tensors[operand.tensor].shape):
            name = operand.tensor
            while name in tensors:
                name += "'"
            layers.append(_copy(layer, operand, name))
            shape = layers[-1].geometry.result_shape
            tensors[name] = FixedTensor(shape, np.ones(shape.channels), tensors[operand.tensor].bits)
            view = View(name, step=(min(operand.step[0], 1), min(operand.step[1], 1)))
            layer = replace(layer, geometry=replace(geometry, operand=view))
        layers.append(layer)
    return replace(graph, tensors=tensors, layers=layers)
