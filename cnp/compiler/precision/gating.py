"""Rewrites curves such as SiLU and HardSwish as x * gate(x).

They grow for ever, so one table must stretch over all their arguments, and its segments are then too
long for the knee. Their gate is flat outside the knee, and a product has a scale for each channel.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cnp.compiler.quantise.tables import clipped_curve
from cnp.graph.geometry import Geometry, Shape, Subsample, View
from cnp.graph.real import RealGraph, RealLayer, Reals
from cnp.graph.wiring import with_geometry
from cnp.microcode.arithmetic import Function
from cnp.microcode.datapath import TAPS

NEAR_ZERO = 1e-9
FAR_ARGUMENTS = np.array([[-1e3, 1e3], [-1e7, 1e7]])
FLAT = 1e-5
CHEAP_TAPS = 2 * TAPS  # a sum this short costs less to compute twice than to store and read twice


def split_gates(graph: RealGraph, with_offsets: bool = False) -> RealGraph:
    """The same function in more layers; `graph` itself if no curve has a gate.

    `with_offsets` also takes x * gate(x) + c, as when a learnt scale and bias follow the curve.
    """
    tensors, layers = dict(graph.tensors), []
    for layer in graph.layers:
        if _has_gate(layer):
            layers += _gated(layer, tensors)
        elif with_offsets and layer.curve and _has_gate(through_zero := _through_zero(layer)):
            layers += _with_offset(layer, through_zero, tensors)
        else:
            layers.append(layer)
    return replace(graph, tensors=tensors, layers=layers) if len(layers) > len(graph.layers) else graph


def _through_zero(layer: RealLayer) -> RealLayer:
    curve = partial(clipped_curve, layer)
    offset = curve(np.zeros(1))[0]
    return replace(layer, curve=lambda x: (curve(x) - offset).astype(x.dtype), low=-np.inf, high=np.inf)


def _with_offset(layer: RealLayer, through_zero: RealLayer, tensors: dict[str, Shape]) -> list[RealLayer]:
    target, shape = layer.geometry.target, layer.geometry.result_shape
    tensors[name := f"{target.tensor}/product{len(tensors)}"] = shape
    adding = Geometry.elementwise(shape, View(name), target)
    weights, bias = np.ones(adding.weight_shape), clipped_curve(layer, np.zeros(shape.channels))
    return [
        *_gated(with_geometry(through_zero, target=View(name)), tensors),
        RealLayer(name=layer.name, geometry=adding, weights=weights, bias=bias),
    ]


def _gate(curve: Callable[[Reals], Reals], arguments: Reals) -> Reals:
    nonzero = np.where(np.abs(arguments) < NEAR_ZERO, NEAR_ZERO, arguments.astype(np.float64))
    return (curve(nonzero) / nonzero).astype(arguments.dtype)


def _has_gate(layer: RealLayer) -> bool:
    if layer.function != Function.TABLE or layer.curve is None:
        return False
    with np.errstate(all="ignore"):
        far, farther = _gate(layer.curve, FAR_ARGUMENTS)
        size = np.abs(farther).max()
        flat = np.abs(far - farther).max() < FLAT * size < np.inf
        return bool(flat and np.abs(layer.curve(np.zeros(1))).max() < NEAR_ZERO * size)


def _gated(layer: RealLayer, tensors: dict[str, Shape]) -> list[RealLayer]:
    geometry, channels = layer.geometry, layer.geometry.channels
    assert layer.curve

    def into_new_tensor(source: RealLayer, role: str) -> RealLayer:
        name = f"{geometry.target.tensor}/{role}{len(tensors)}"
        tensors[name] = Shape(*geometry.size, channels)
        whole = replace(source.geometry, target=View(name), subsample=Subsample())
        return replace(source, geometry=whole, low=-np.inf, high=np.inf)

    layers = []
    argument = layer
    if geometry.operand or math.prod(geometry.weight_shape[1:]) > CHEAP_TAPS:
        layers.append(into_new_tensor(replace(layer, function=Function.IDENTITY, curve=None), "argument"))
        shape, source = Shape(*geometry.size, channels), layers[0].geometry.target
        copy = Geometry.elementwise(shape, source, geometry.target, subsample=geometry.subsample)
        ones = np.ones(copy.weight_shape)
        argument = replace(layer, geometry=copy, weights=ones, bias=np.zeros(channels), gain=None)
    gate = into_new_tensor(replace(argument, curve=partial(_gate, layer.curve)), "gate")
    product = replace(argument.geometry, operand=gate.geometry.target)
    return [
        *layers,
        gate,
        replace(argument, geometry=product, function=Function.PRODUCT, curve=None, gain=None),
    ]
