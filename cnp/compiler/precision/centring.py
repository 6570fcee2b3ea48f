"""Lets the host subtract an input's mean, where that is large beside its spread, as a year's is."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cnp.compiler.optimise.fusion import fold_affine_layers, fuse_elementwise
from cnp.compiler.quantise.calibration import Calibration
from cnp.graph.boundary import Boundary
from cnp.graph.geometry import Geometry, View
from cnp.graph.real import RealGraph, RealLayer
from cnp.graph.wiring import with_geometry

FAR_OFF = 2  # a channel's centre over half its spread; nearer to zero, centring gains under 2 bits


def centred(
    graph: RealGraph, boundary: Boundary, seen: Calibration, inputs: Collection[str]
) -> tuple[RealGraph, Boundary] | None:
    """The device adds each offset again, which folds into the bias of what reads the input."""
    tensors, layers, feeds = dict(graph.tensors), graph.layers, []
    for feed in boundary.feeds:
        ((name, shape),) = feed.tensors.items()
        low, high = seen.inputs[name]
        centres = np.where((np.abs(low + high) > FAR_OFF * (high - low)) & (low < high), (low + high) / 2, 0)
        if (
            name in inputs
            and name not in graph.feedback.values()
            and feed.port.dtype.kind == "f"
            and centres.any()
        ):
            restored = f"{name}/restored{len(tensors)}"
            tensors[restored] = shape
            geometry = Geometry.elementwise(shape, View(name), View(restored))
            first = RealLayer(
                name=name, geometry=geometry, weights=np.ones(geometry.weight_shape), bias=centres
            )
            layers = [first, *(_reading(layer, name, restored) for layer in layers)]
            feed = replace(feed, centres=tuple(centres.tolist()))
        feeds.append(feed)
    if layers is graph.layers:
        return None
    graph = fold_affine_layers(fuse_elementwise(replace(graph, tensors=tensors, layers=layers)))
    return graph, replace(boundary, feeds=feeds)


def _reading(layer: RealLayer, old: str, new: str) -> RealLayer:
    views = {role: getattr(layer.geometry, role) for role in ("source", "operand")}
    moved = {role: replace(view, tensor=new) for role, view in views.items() if view and view.tensor == old}
    return with_geometry(layer, **moved)
