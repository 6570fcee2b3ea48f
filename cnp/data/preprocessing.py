"""How an image's pixels become a model's input."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cnp.microcode.errors import CnpError

FITS = ("stretch", "crop")


@dataclass(frozen=True)
class Preprocessing:
    """input = (pixel * scale - mean) / std, where a pixel runs from 0 to 255.

    `mean` and `std` have one value, or one for each channel in the model's order, so after `bgr`.
    An image of another size than the input is stretched to it, or scaled and cropped at its centre.
    """

    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    fit: str = "stretch"

    def __post_init__(self) -> None:
        for name, values in (("scale", (self.scale,)), ("mean", self.mean), ("std", self.std)):
            if not values or not all(map(math.isfinite, values)):
                raise CnpError(f"preprocessing: {name} must be given in finite numbers, not {values}")
            if name != "mean" and 0 in values:
                raise CnpError(f"preprocessing: {name} must not be 0")
        if self.fit not in FITS:
            raise CnpError(f"preprocessing: fit must be {' or '.join(FITS)}, not {self.fit!r}")

    def check_channels(self, channels: int) -> None:
        for name, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, channels):
                raise CnpError(
                    f"preprocessing: {name} has {len(values)} values, but the model's input has "
                    f"{channels} channel(s); give one value, or one for each channel"
                )

    def apply(self, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
        """Takes and gives [..., channels]; the channels come as grey, RGB or RGBA."""
        channels = pixels.shape[-1]
        if self.bgr and channels >= 3:
            pixels = pixels[..., [2, 1, 0, *range(3, channels)]]
        return ((pixels.astype(np.float64) * self.scale - self.mean) / self.std).astype(np.float32)
