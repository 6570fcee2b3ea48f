"""Layers and tensors that the rewrites add."""

import numpy as np

from cnp.graph.fixed import FixedLayer, FixedTensor
from cnp.graph.geometry import Geometry, Shape
from cnp.microcode.commands import CHANNEL


def copying(name: str, geometry: Geometry) -> FixedLayer:
    """An elementwise layer that changes no value."""
    bounds = {"low": CHANNEL["low"].values[0], "high": CHANNEL["high"].values[-1]}
    return FixedLayer(
        name=name,
        geometry=geometry,
        weights=np.ones(geometry.weight_shape, np.int16),
        constants={f.name: np.full(geometry.channels, bounds.get(f.name, 0)) for f in CHANNEL.fields},
    )


def add_tensor(tensors: dict[str, FixedTensor], like: str, shape: Shape) -> str:
    name = like
    while name in tensors:
        name += "'"
    tensors[name] = FixedTensor(shape, np.ones(shape.channels), tensors[like].bits)
    return name
