"""The short-time Fourier transform."""

import numpy as np

from cnp.compiler.importer.builder import Builder
from cnp.compiler.importer.nodes import Node
from cnp.compiler.importer.operators.images import Images
from cnp.compiler.importer.rules import Role, rule
from cnp.compiler.importer.sliding import Slide
from cnp.compiler.importer.values import Value
from cnp.compiler.importer.windows import convolve


@rule("STFT", Role.VECTOR)
def short_time_fourier(builder: Builder, node: Node, x: Value) -> Value:
    """A strided convolution with the window's sines and cosines."""
    batch, frames, bins, _ = node.result_shape
    window = node.reals(2) if node.input(2) else np.ones(node.integers(3)[0])
    turns = np.outer(np.arange(bins), np.arange(len(window))) % len(window) / len(window)
    signal = x.reshape(batch, x.shape[1], -1).transpose(0, 2, 1)  # real, or real and imaginary
    basis = (np.exp(-2j * np.pi * turns) * window)[:, None] * np.array([[1], [1j]])[: signal.shape[1]]
    weights = np.stack([basis.real, basis.imag], axis=1).reshape(2 * bins, *basis.shape[1:]).round(12)
    images = Images(signal)
    sides = images.sides([Slide(frames, len(window), node.integers(1)[0])], Slide(1))
    result = images.each(
        lambda grid: convolve(builder, grid, images.kernels(weights), np.zeros(2 * bins), sides)
    )
    return result.transpose(0, 2, 1).reshape(*node.result_shape)
