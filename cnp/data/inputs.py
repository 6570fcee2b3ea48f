"""What reading data needs to know of a model's input."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from cnp.microcode.errors import CnpError

Sample = dict[str, np.ndarray]  # a value for each input, in its shape and type, batch axis included
Ranges = dict[str, tuple[float, float]]  # the least and the greatest value of each input


class DataError(CnpError):
    """Samples that cannot be read, or do not suit the model."""


class ModelInput(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """None for a dynamic size, or if not even the rank is declared."""

    @property
    def dtype(self) -> Any: ...


def sample_shape(model_input: ModelInput, rank: int) -> tuple[int | None, ...]:
    """A dynamic batch is 1, and other dynamic sizes are None. `rank` serves if the model declares none."""
    sizes = (None,) * rank if model_input.shape is None else model_input.shape
    return (sizes[0] or 1, *sizes[1:]) if sizes else ()


def shape_text(shape: Sequence[int | str | None]) -> str:
    return "[" + ", ".join("any" if size is None else str(size) for size in shape) + "]"


def widened(ranges: Ranges, arrays: Mapping[str, np.ndarray]) -> Ranges:
    ends = {name: (*ranges.get(name, ()), each.min(), each.max()) for name, each in arrays.items()}
    return {name: (float(min(values)), float(max(values))) for name, values in ends.items()}
