"""The ONNX nodes of each type of layer."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnp.compiler.description import schema
from cnp.compiler.description.builder import Builder
from cnp.compiler.description.schema import ACTIVATIONS, KeyMistake
from cnp.compiler.description.weights import Floats, SeededWeights, Sizes


def add_layer(builder: Builder, keys: dict[str, Any]) -> None:
    if not isinstance(kind := keys.get("type"), str) or kind not in TYPES:
        raise KeyMistake("type", f"must be one of {', '.join(TYPES)}")
    table, build = TYPES[kind]
    layer = schema.validate(table, keys)
    builder.begin_layer(layer.name)
    build(builder, layer)
    for activation in layer.activation:
        if activation not in ACTIVATIONS:
            raise KeyMistake("activation", f"must be one of {', '.join(ACTIVATIONS)}, not {activation!r}")
        axis = {"axis": 1} if activation == "softmax" else {}
        builder.apply(ACTIVATIONS[activation], builder.value, **axis)
    builder.value.name = layer.name


def convolution(builder: Builder, layer: schema.Convolution) -> None:
    sources = _channels(builder)
    given = {"groups": layer.groups > 1, "table": layer.table is not None, "connections": layer.connections}
    if len(chosen := [key for key, present in given.items() if present]) > 1:
        raise KeyMistake(chosen[1], f"cannot be given with `{chosen[0]}`")
    if sources % layer.groups or layer.planes % layer.groups:
        raise KeyMistake(
            "groups", f"must divide both {sources} input channels and {layer.planes} output channels"
        )
    reach = [step * (size - 1) + 1 for step, size in zip(layer.dilation, layer.kernel, strict=True)]
    builder.resize((layer.planes, *_positions(builder, "kernel", reach, layer.stride, layer.padding)))
    shape = (layer.planes, sources // layer.groups, *layer.kernel)
    sparse = layer.table is not None or layer.connections
    weights = _sparse_weights(builder, layer, shape) if sparse else builder.weight(shape)
    bias = [builder.bias(layer.planes)] if layer.bias else []
    window = {"strides": layer.stride, "pads": layer.padding * 2, "dilations": layer.dilation}
    builder.apply("Conv", builder.value, weights, *bias, group=layer.groups, **window)


def subsample(builder: Builder, layer: schema.Subsample) -> None:
    channels, stride = _channels(builder), layer.stride or layer.size
    builder.resize((channels, *_positions(builder, "size", layer.size, stride, (0, 0))))
    operator = "MaxPool" if layer.mode == "max" else "AveragePool"
    builder.apply(operator, builder.value, kernel_shape=layer.size, strides=stride)
    if layer.trainable:
        gain = builder.weights.take(f"{layer.name}.weight", [(channels,)], 1.0, 0.1)
        builder.apply("Mul", builder.value, gain.reshape(-1, 1, 1))
        builder.apply("Add", builder.value, builder.bias(channels).reshape(-1, 1, 1))


def dense(builder: Builder, layer: schema.Dense) -> None:
    weights = builder.weight((layer.planes, math.prod(builder.shape)))
    if len(builder.shape) > 1:
        builder.apply("Flatten", builder.value)
    bias = [builder.bias(layer.planes)] if layer.bias else []
    builder.apply("Gemm", builder.value, weights, *bias, transB=1)
    builder.resize((layer.planes,))


def contrast(builder: Builder, layer: schema.Contrast) -> None:
    """Takes away the local mean and divides by the local deviation, both over all the channels."""
    channels = _channels(builder)
    if any(size % 2 == 0 for size in layer.kernel):
        raise KeyMistake("kernel", "must be odd, so that the window has a centre")
    if layer.divide and layer.floor is None:
        raise KeyMistake("floor", "is missing; it is the least deviation to divide by, in the input's units")
    if not layer.divide and layer.floor is not None:
        raise KeyMistake("floor", "has no use with `divide = false`")
    builder.reserve((2, channels, *layer.kernel))
    offsets = [np.arange(size) - size // 2 for size in layer.kernel]
    window = np.outer(*(np.exp(-0.5 * (offset / (layer.sigma or np.inf)) ** 2) for offset in offsets))
    window = np.tile(window / (channels * window.sum()), (1, channels, 1, 1))
    pads = [size // 2 for size in layer.kernel] * 2
    source = builder.value
    centred = builder.apply("Sub", source, builder.apply("Conv", source, window, pads=pads))
    if layer.divide:
        variance = builder.apply("Conv", builder.apply("Mul", centred, centred), window, pads=pads)
        deviation = builder.apply("Max", builder.apply("Sqrt", variance), np.array(layer.floor))
        builder.apply("Div", centred, deviation)


def activation(builder: Builder, layer: schema.Layer) -> None:
    if not layer.activation:
        raise KeyMistake("activation", "is missing")


TYPES: dict[str, tuple[type[schema.Layer], Callable[[Builder, Any], None]]] = {
    "convolution": (schema.Convolution, convolution),
    "subsample": (schema.Subsample, subsample),
    "dense": (schema.Dense, dense),
    "contrast": (schema.Contrast, contrast),
    "activation": (schema.Layer, activation),
}


def _channels(builder: Builder) -> int:
    if len(builder.shape) == 1:
        raise KeyMistake("type", "needs rows and columns, and a dense layer before it has left none")
    return builder.shape[0]


def _positions(
    builder: Builder, key: str, reach: Sequence[int], stride: Sequence[int], padding: Sequence[int]
) -> Sizes:
    """Rows and columns of windows."""
    padded = np.add(builder.shape[1:], np.multiply(2, padding))
    if (padded < reach).any():
        raise KeyMistake(key, f"spans {reach[0]}x{reach[1]}, and its input is only {padded[0]}x{padded[1]}")
    return tuple(((padded - reach) // stride + 1).tolist())


def _sparse_weights(builder: Builder, layer: schema.Convolution, shape: Sizes) -> Floats:
    builder.reserve(shape)
    channels, sources, *kernel = shape
    table = layer.table if layer.table is not None else _seeded_table(builder, layer, sources)
    targets, origins = _connections(table, channels, sources)
    spread = math.sqrt(channels / (len(targets) * math.prod(kernel)))
    stored = builder.weights.take(f"{layer.name}.weight", [(len(targets), *kernel), shape], 0.0, spread)
    weights = np.zeros(shape, np.float32)
    weights[targets, origins] = stored[targets, origins] if stored.shape == shape else stored
    return weights


def _seeded_table(builder: Builder, layer: schema.Convolution, sources: int) -> list[list[int]]:
    if not isinstance(builder.weights, SeededWeights):
        raise KeyMistake("connections", "draws a table from `seed`; with a weights file, give `table`")
    count = layer.connections or 0
    if not layer.planes <= count <= layer.planes * sources:
        raise KeyMistake("connections", f"must be from {layer.planes} to {layer.planes * sources}")
    shares = map(len, np.array_split(np.arange(count), layer.planes))
    return [builder.weights.rng.choice(sources, share, replace=False).tolist() for share in shares]


def _connections(table: list[list[int]], channels: int, sources: int) -> NDArray[np.intp]:
    """The output channels and the input channels of the kernels, in the table's order."""
    if len(table) != channels:
        raise KeyMistake("table", f"has {len(table)} rows; give one for each of the {channels} channels")
    for channel, row in enumerate(table):
        if not row or max(row) >= sources or len(set(row)) < len(row):
            raise KeyMistake(
                "table",
                f"gives channel {channel} the inputs {row}; list some of 0 to {sources - 1}, each once",
            )
    return np.array([(channel, source) for channel, row in enumerate(table) for source in row]).T
