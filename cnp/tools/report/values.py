"""What the layers computed: their error, their saturation and pictures of their channels."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from PIL import Image

from cnp.compiler.importer import model_inputs
from cnp.compiler.passes import import_model
from cnp.compiler.pipeline import Source, read_model
from cnp.compiler.quantise.accuracy import compare_layers
from cnp.compiler.quantise.gating import split_gates
from cnp.data.inputs import Sample
from cnp.graph.fixed import Activations, FixedGraph
from cnp.graph.real import RealGraph
from cnp.microcode.errors import CnpError
from cnp.program.program import Program
from cnp.reference.fixed import run_layers

MOST_PICTURED = 24  # tensors, evenly spaced
MOST_CHANNELS = 16
THUMBNAIL = (128, 96)
VECTOR_COLUMNS = 128
COLOURS = colormaps["RdBu_r"]


class Features(NamedTuple):
    name: str
    shape: tuple[int, ...]  # rows, columns, channels
    least: float
    most: float
    pictures: list[Image.Image]  # of the first channels, or one of a whole vector


def layer_errors(program: Program, model: Source, samples: Sequence[Sample]) -> dict[str, float]:
    """Decibels against float by layer name, with the error of all the layers before."""
    source, shapes = read_model(model).model, {port.name: port.shape for port in program.boundary.inputs}
    real = None
    if shapes.keys() == {each.name for each in model_inputs(source)}:
        imported, _ = import_model(source, shapes)
        real = next((each for each in (imported, split_gates(imported)) if _alike(each, program.graph)), None)
    if real is None:
        raise CnpError("the model has other layers than the program; give the one that it was compiled from")
    compared = compare_layers(real, program.graph, [program.boundary.to_device(each) for each in samples])
    return {layer.name: layer.decibels for layer in sorted(compared, key=lambda layer: -layer.decibels)}


def _alike(real: RealGraph, fixed: FixedGraph) -> bool:
    return [layer.geometry for layer in real.layers] == [layer.geometry for layer in fixed.layers]


def layer_saturation(graph: FixedGraph, samples: Sequence[Mapping[str, Activations]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for inputs in samples:
        for layer, count in zip(graph.layers, run_layers(graph, _batch(inputs)), strict=True):
            counts[layer.name] += count
    return counts


def feature_maps(graph: FixedGraph, inputs: Mapping[str, Activations]) -> list[Features]:
    """The inputs, then the tensors that layers complete, each under the name of its last layer."""
    completing = list({layer.geometry.target.tensor: layer for layer in graph.layers}.values())
    chosen = {completing[round(at)] for at in np.linspace(0, len(completing) - 1, MOST_PICTURED)}
    found = [_features(name, activations * graph.tensors[name].scale) for name, activations in inputs.items()]
    tensors = _batch(inputs)
    for layer, _ in zip(graph.layers, run_layers(graph, tensors), strict=True):
        if layer in chosen:
            name = layer.geometry.target.tensor
            found.append(_features(layer.name, tensors[name][0] * graph.tensors[name].scale))
    return found


def _batch(inputs: Mapping[str, Activations]) -> dict[str, Activations]:
    return {name: activations[np.newaxis] for name, activations in inputs.items()}


def _features(name: str, values: np.ndarray) -> Features:
    rows, columns, channels = values.shape
    if rows * columns == 1:
        width = min(channels, max(VECTOR_COLUMNS, math.isqrt(channels)))
        pictures = [_picture(np.pad(values.ravel(), (0, -channels % width)).reshape(-1, width))]
    else:
        pictures = [_picture(values[..., channel]) for channel in range(min(channels, MOST_CHANNELS))]
    return Features(name, values.shape, float(values.min()), float(values.max()), pictures)


def _picture(channel: np.ndarray) -> Image.Image:
    """Zero is white, and the channel's own peak full red or blue."""
    picture = Image.fromarray(COLOURS(0.5 + channel / (2 * np.abs(channel).max() or 1), bytes=True)[..., :3])
    picture.thumbnail(THUMBNAIL)
    return picture
