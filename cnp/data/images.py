"""Turns image files into a model's input."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cnp.data.inputs import DataError, ModelInput, sample_shape, shape_text
from cnp.data.preprocessing import Preprocessing

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels
BILINEAR = 2  # by its number, as PYNQ's Pillow 9.0 has no Image.Resampling

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    channels_first: bool
    rows: int | None
    columns: int | None
    channels: int

    @property
    def shape(self) -> tuple[Any, ...]:
        """Of a batch of one."""
        size = (self.rows, self.columns)
        return (1, self.channels, *size) if self.channels_first else (1, *size, self.channels)


def find_images(path: Path) -> list[Path]:
    """The image itself, or those in and below a folder, in the order of their paths."""
    if not path.is_dir():
        if path.suffix.lower() not in SUFFIXES:
            raise DataError(f"{path}: expected a .npy, a .npz, a folder or an image ({' '.join(SUFFIXES)})")
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise DataError(f"the folder {path} holds no images ({' '.join(SUFFIXES)})")
    return found


def read_images(paths: Sequence[Path], model_input: ModelInput, preprocessing: Preprocessing) -> np.ndarray:
    """The images along a new first axis, each in the input's layout."""
    layout = image_layout(model_input)
    if not layout:
        raise DataError(
            f"the input {model_input.name!r} has the shape {shape_text(model_input.shape or ())}, which does "
            "not show how an image of 1, 3 or 4 channels goes in; give a .npy array instead"
        )
    _, rows, columns, channels = layout
    values, resized, transparent = [], [], []
    for path in paths:
        image = _open(path)
        rows, columns = rows or image.height, columns or image.width
        if image.size != (columns, rows):
            resized.append(path)
        if channels < 4 and _shows_through(image):
            transparent.append(path)
        values.append(_pixels(image, (columns, rows), channels, preprocessing.fit))
    for changed, change in (
        (resized, f"resized to {columns}x{rows} ({preprocessing.fit})"),
        (transparent, "read with transparency ignored"),
    ):
        if changed:
            log.warning("%d of %d images %s, such as %s", len(changed), len(paths), change, changed[0])
    return preprocess(values, model_input, layout, preprocessing)


def preprocess(
    pictures: Iterable[np.ndarray], model_input: ModelInput, layout: Layout, preprocessing: Preprocessing
) -> np.ndarray:
    """Each picture is [rows, columns, channels], from 0 to 255."""
    stacked = np.stack([preprocessing.apply(pixels) for pixels in pictures])
    if np.dtype(model_input.dtype).kind in "iu":
        stacked = np.rint(stacked)
    return stacked.transpose(0, 3, 1, 2) if layout.channels_first else stacked


def read_picture(
    path: Path, size: tuple[int, int] | None = None, fit: str = "stretch", channels: int = 3
) -> Image.Image:
    """In RGB, or RGBA, to draw on. `size` is columns and rows, by default the image's own."""
    image = _open(path)
    return Image.fromarray(np.rint(_pixels(image, size or image.size, channels, fit)).astype(np.uint8))


def image_layout(model_input: ModelInput) -> Layout | None:
    """None unless an image fits the input in exactly one way."""
    shape = sample_shape(model_input, rank=0)
    layouts = []
    if len(shape) in (3, 4):
        first, middle, last = shape[-3:]
        if first in MODES:
            layouts.append(Layout(True, middle, last, first))
        if last in MODES:
            layouts.append(Layout(False, first, middle, last))
    return layouts[0] if len(layouts) == 1 else None


def _open(path: Path) -> Image.Image:
    """The image as a viewer shows it, so turned as its EXIF data say."""
    with path.open("rb") as file:
        try:
            image = ImageOps.exif_transpose(Image.open(file))
        except Image.DecompressionBombError as error:
            raise DataError(f"{path} has too many pixels; scale it down first") from error
        except (OSError, SyntaxError, TypeError, ValueError) as error:
            raise DataError(f"{path} is truncated, damaged or not an image; replace or remove it") from error
    if image.mode == "F" or (image.mode == "I" and (np.asarray(image) >> 16).any()):
        raise DataError(f"{path} has 32-bit pixels, whose white is not defined; give a .npy array instead")
    return image


def _may_have_alpha(image: Image.Image) -> bool:
    return image.mode.endswith(("A", "a", "P")) or "transparency" in image.info


def _shows_through(image: Image.Image) -> bool:
    return _may_have_alpha(image) and bool(np.asarray(image.convert("RGBA"))[..., 3].min() < 255)


def _pixels(image: Image.Image, size: tuple[int, int], channels: int, fit: str) -> NDArray[np.float32]:
    """[rows, columns, channels], from 0 to 255."""
    deep_grey = image.mode.startswith("I")  # Pillow would clip its 16 bits, not scale them
    if deep_grey:
        image = Image.fromarray(np.asarray(image, np.float32) / np.float32(65535 / 255))
    else:
        image = image.convert("RGBA" if _may_have_alpha(image) else "RGB").convert(MODES[channels])
    resize = ImageOps.fit if fit == "crop" else Image.Image.resize
    pixels = np.asarray(resize(image, size, BILINEAR), np.float32)
    if deep_grey:
        return np.stack([pixels, pixels, pixels, np.full_like(pixels, 255)][:channels], axis=-1)
    return np.atleast_3d(pixels)
