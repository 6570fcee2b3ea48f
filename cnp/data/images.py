"""Turns image files into a model's input."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cnp.data.blocks import convert, require_whole_batches
from cnp.data.inputs import DataError, ModelInput, sample_shape, shape_text
from cnp.data.lazy import Samples
from cnp.data.preprocessing import Preprocessing

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels
BILINEAR = 2  # by its number, as PYNQ's Pillow 9.0 has no Image.Resampling
ORIGIN = "the preprocessed images"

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


def read_images(paths: Sequence[Path], model_input: ModelInput, preprocessing: Preprocessing) -> Samples:
    layout, shape = image_layout(model_input), sample_shape(model_input, rank=0)
    if not layout:
        raise DataError(
            f"the input {model_input.name!r} has the shape {shape_text(model_input.shape or ())}, which does "
            "not show how an image of 1, 3 or 4 channels goes in; give a .npy array instead"
        )
    batch = (shape[0] or 1) if len(shape) == 4 else 1
    require_whole_batches(len(paths), batch, ORIGIN)
    own_columns, own_rows = _open(paths[0]).size
    size = (layout.columns or own_columns, layout.rows or own_rows)
    resized, transparent = set[int](), set[int]()

    def decode(index: int) -> np.ndarray:
        image = _open(paths[index])
        if image.size != size:
            resized.add(index)
        if layout.channels < 4 and _shows_through(image):
            transparent.add(index)
        pixels = _pixels(image, size, layout.channels, preprocessing.fit)
        return pixels.transpose(2, 0, 1) if layout.channels_first else pixels

    def read(number: int) -> dict[str, np.ndarray]:
        pixels = np.stack([decode(number * batch + index) for index in range(batch)])
        values = preprocess(pixels[np.newaxis] if len(shape) == 4 else pixels, model_input, preprocessing)
        return {model_input.name: convert(values, model_input, ORIGIN, number)}

    samples = Samples((partial(read, number) for number in range(len(paths) // batch)), "sample")
    for changed, change in (
        (resized, f"resized to {size[0]}x{size[1]} ({preprocessing.fit})"),
        (transparent, "read with transparency ignored"),
    ):
        if changed:
            log.warning(
                "%d of %d images %s, such as %s", len(changed), len(paths), change, paths[min(changed)]
            )
    return samples


def preprocess(pixels: np.ndarray, model_input: ModelInput, preprocessing: Preprocessing) -> np.ndarray:
    """The pixels run from 0 to 255, and their last three axes are in the input's layout."""
    layout = image_layout(model_input)
    axis = -3 if layout and layout.channels_first else -1
    values = np.moveaxis(preprocessing.apply(np.moveaxis(pixels, axis, -1)), -1, axis)
    return np.rint(values) if np.dtype(model_input.dtype).kind in "iu" else values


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
