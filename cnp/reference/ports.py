"""The host's arithmetic: real values to activations and back."""

import numpy as np
from numpy.typing import NDArray

from cnp.graph.fixed import Activations, FixedTensor
from cnp.graph.real import Reals


def quantise_input(real: Reals, tensor: FixedTensor) -> tuple[Activations, int]:
    """The nearest activations, ties to even, and how many of them were clipped."""
    highest = (1 << tensor.bits - 1) - 1
    rounded = np.rint(real / tensor.scale)
    clipped = rounded.clip(-highest - 1, highest)
    return clipped.astype(np.int16), int(np.count_nonzero(clipped != rounded))


def real_values(activations: Activations, tensor: FixedTensor) -> NDArray[np.float64]:
    return activations * tensor.scale
