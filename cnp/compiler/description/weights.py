"""A description's weights, from a file or from a seed."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from cnp.compiler.description.schema import DescriptionError, KeyMistake
from cnp.data.arrays import read_arrays

Floats = NDArray[np.float32]
Sizes = tuple[int, ...]


class SeededWeights:
    """Random numbers that keep each layer's results about as large as its inputs."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def take(self, name: str, shapes: list[Sizes], mean: float, spread: float) -> Floats:
        return mean + spread * self.rng.standard_normal(shapes[0], np.float32)

    def check_all_taken(self) -> None:
        pass


class StoredWeights:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.arrays = dict(_read(path))

    def take(self, name: str, shapes: list[Sizes], mean: float, spread: float) -> Floats:
        """The array of that name, which must have one of the shapes."""
        if name not in self.arrays:
            left = ", ".join(self.arrays) or "none"
            raise DescriptionError(f"{self.path.name} has no array {name!r}; its unused arrays are: {left}")
        values = self.arrays.pop(name)
        subject = f"array {name!r} of {self.path.name}"
        if getattr(values, "shape", None) not in shapes:
            wanted = " or ".join(str(list(shape)) for shape in shapes)
            raise DescriptionError(f"{subject} has the shape {list(np.shape(values))}, not {wanted}")
        if values.dtype.kind not in "fiu" or not (np.abs(values) <= np.finfo(np.float32).max).all():
            raise DescriptionError(f"{subject} must hold finite real numbers, with no NaN")
        return values.astype(np.float32)

    def check_all_taken(self) -> None:
        if self.arrays:
            raise KeyMistake(
                "weights",
                f"holds arrays that no layer uses: {', '.join(self.arrays)}; describe their layers, or "
                f"remove them from {self.path.name}",
            )


Weights = SeededWeights | StoredWeights


def spread_for(shape: Sizes) -> float:
    return 1 / math.sqrt(math.prod(shape[1:]))


def _read(path: Path) -> Mapping[str, NDArray]:
    if not path.is_file():
        raise KeyMistake("weights", f"names {path}, which is not a file")
    if path.suffix.lower() == ".safetensors":
        try:
            return load_file(path)
        except (SafetensorError, TypeError, AttributeError) as error:  # the last two: types that NumPy lacks
            raise KeyMistake("weights", f"cannot be read ({error}); save {path} again in float32") from error
    if path.suffix.lower() == ".npz" and isinstance(arrays := read_arrays(path), dict):
        return arrays
    raise KeyMistake("weights", f"must be a .npz or .safetensors file of named arrays, and {path} is not")
