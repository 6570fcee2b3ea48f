"""The host's arithmetic: real values to activations and back."""

from collections.abc import Mapping

import numpy as np

from cnp.graph.fixed import Activations, FixedGraph, FixedTensor
from cnp.graph.real import Reals


def quantise_input(real: Reals, tensor: FixedTensor) -> tuple[Activations, int]:
    """The nearest activations, ties to even, and how many of them were clipped."""
    highest = (1 << tensor.bits - 1) - 1
    rounded = np.rint(real / tensor.scale)
    clipped = rounded.clip(-highest - 1, highest)
    return clipped.astype(np.int16), int(np.count_nonzero(clipped != rounded))


def quantise_inputs(graph: FixedGraph, reals: Mapping[str, Reals]) -> tuple[dict[str, Activations], int]:
    """The same for those of a graph's inputs that are given."""
    found = {name: quantise_input(reals[name], graph.tensors[name]) for name in graph.inputs if name in reals}
    return {name: values for name, (values, _) in found.items()}, sum(count for _, count in found.values())


def real_values(graph: FixedGraph, tensors: Mapping[str, Activations]) -> dict[str, Reals]:
    return {name: values * graph.tensors[name].scale for name, values in tensors.items()}
