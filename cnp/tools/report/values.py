"""What the layers computed: their error, their saturation and pictures of their channels."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from PIL import Image

from cnp.compiler.importer.feedback import with_states
from cnp.compiler.passes import import_model
from cnp.compiler.pipeline import Source, read_model
from cnp.compiler.quantise.accuracy import decibels
from cnp.data.inputs import Sample
from cnp.graph.fixed import Activations, FixedGraph
from cnp.graph.real import RealLayer
from cnp.program.program import Program
from cnp.reference.fixed import run_layers
from cnp.reference.real import run_layers as run_real_layers
from cnp.runtime.batch import inputs_with_states
from cnp.tools.provenance import require_source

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
    """Decibels against float by layer name, with the error of all the layers before.

    Layers that the compiler added write tensors that the model lacks, and have no figure.
    """
    source = read_model(model).model
    require_source(program, source)
    powers: defaultdict[RealLayer, np.ndarray] = defaultdict(lambda: np.zeros(2))
    steps = with_states(source, samples, program.boundary.feedback)
    shapes = {name: values.shape for name, values in steps[0].items()}
    real, boundary = import_model(source, shapes, steps, feedback=program.boundary.feedback)
    for sample, (inputs, _) in zip(steps, inputs_with_states(program, samples), strict=True):
        computed = _all_tensors(program.graph, inputs)
        reals = _batch(boundary.to_device(sample))
        for layer in run_real_layers(real, reals):
            view, shape = layer.geometry.target, layer.geometry.result_shape
            if view.tensor in computed and computed[view.tensor].shape == reals[view.tensor].shape:
                wanted = view.select(reals[view.tensor], shape).astype(np.float64)
                got = view.select(computed[view.tensor] * program.graph.tensors[view.tensor].scale, shape)
                powers[layer] += (np.square(wanted).sum(), np.square(wanted - got).sum())
    figures = sorted(((decibels(*each.tolist()), layer.name) for layer, each in powers.items()), reverse=True)
    return {name: figure for figure, name in figures}  # the worst of those that share a name


def _all_tensors(graph: FixedGraph, inputs: Mapping[str, Activations]) -> dict[str, Activations]:
    tensors = _batch(inputs)
    kept = dict(tensors)
    for _ in run_layers(graph, tensors):
        kept |= tensors
    return kept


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


def _batch(inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values[np.newaxis] for name, values in inputs.items()}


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
