"""Seeded layer shapes and small networks that nobody chose, to find where the schedule is weak."""

import numpy as np
from onnx import ModelProto

from cnp.tools.bench.sketch import FeatureMap, Sketch

MOST_PRODUCTS = 60e6
MOST_ACTIVATIONS = 1e6
KINDS = ("conv", "conv", "pointwise", "depthwise", "network")


def _spread(rng: np.random.Generator, least: int, most: int) -> int:
    """Small and large are equally likely."""
    return round(np.exp(rng.uniform(np.log(least), np.log(most))))


def _network(net: Sketch, rng: np.random.Generator) -> FeatureMap:
    x = net.conv(net.input, _spread(rng, 6, 40), 3)
    for _ in range(rng.integers(2, 7)):
        channels = _spread(rng, 8, 96)
        match rng.integers(5):
            case 0:
                x = net.add(x, net.conv(net.conv(x, channels, 3), x.channels, 3, then=None), "Relu")
            case 1:
                x = net.separable(x, channels, int(rng.integers(1, 3)))
            case 2:
                x = net.concat(*(net.conv(x, channels // 2, kernel) for kernel in (1, 3)))
            case 3:
                x = net.pool(net.conv(x, channels, 3), "Max", 3, 2, pads=[1] * 4)
            case _:
                x = net.conv(x, channels, 5, 2, "Tanh")
    return x


def random_shape(seed: int) -> tuple[str, ModelProto]:
    """A name that says what it is, and the model."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    if kind == "network":
        shape = (_spread(rng, 1, 4), _spread(rng, 16, 96), _spread(rng, 16, 96))
        net = Sketch(*shape, seed)
        return f"network {'x'.join(map(str, shape))}", net.classify(_network(net, rng), _spread(rng, 2, 100))
    while True:
        inputs, rows, columns = _spread(rng, 1, 400), _spread(rng, 3, 600), _spread(rng, 3, 600)
        outputs = inputs if kind == "depthwise" else _spread(rng, 1, 400)
        kernel = 1 if kind == "pointwise" else int(rng.choice([2, 3, 3, 3, 5, 5, 7, 9]))
        stride, groups = int(rng.choice([1, 1, 1, 2, 2, 3])), inputs if kind == "depthwise" else 1
        products = rows * columns * outputs * inputs // groups * (kernel / stride) ** 2
        if (
            MOST_PRODUCTS / 1000 <= products <= MOST_PRODUCTS
            and rows * columns * max(inputs, outputs) <= MOST_ACTIVATIONS
        ):
            break
    net = Sketch(inputs, rows, columns, seed)
    name = f"{kind} {kernel}x{kernel}/{stride} {inputs}x{rows}x{columns} to {outputs}"
    return name, net.model(net.conv(net.input, outputs, kernel, stride, groups=groups))
