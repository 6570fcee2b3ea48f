"""Labels every pixel of a photo with a class, and draws the regions over it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from cnp.apps.scene import Scene, write_text
from cnp.apps.setup import DEFAULT_SETUP, Setup, read_image_model
from cnp.compiler.importer import model_inputs
from cnp.compiler.pipeline import Source
from cnp.data.images import read_picture
from cnp.data.preprocessing import Preprocessing
from cnp.data.samples import File, read_samples, require_images
from cnp.microcode.errors import CnpError

BACKGROUND = 0  # the class that is left uncoloured
TINT = 0.45
LEAST_SHARE = 0.005  # of the pixels, for a place in the legend
# Hues a golden angle apart, so that neighbouring classes differ most.
COLOURS = np.array(
    [ImageColor.getrgb(f"hsv({137.5 * label % 360}, 90%, 100%)") for label in range(64)], np.uint8
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Regions(Scene):
    path: Path
    labels: np.ndarray  # [rows, columns], at the size of the model's output
    classes: Sequence[str]
    crop: tuple[int, int] | None  # the columns and rows that the model saw, if not the whole photo

    def picture(self) -> Image.Image:
        photo = read_picture(self.path, self.crop, "crop")
        tints = Image.fromarray(COLOURS[self.labels % len(COLOURS)])
        mask = Image.fromarray(np.uint8((self.labels != BACKGROUND) * 255 * TINT))
        tints, mask = (each.resize(photo.size, Image.Resampling.NEAREST) for each in (tints, mask))
        photo.paste(tints, mask=mask)
        size = max(photo.height // 28, 10)
        listed = (label for label in self._shares() if label != BACKGROUND)
        for line, label in enumerate(listed):
            left, top = size / 2, size / 2 + 1.4 * size * line
            colour = tuple(COLOURS[label % len(COLOURS)].tolist())
            ImageDraw.Draw(photo).rectangle((left, top, left + size, top + size), colour, "white")
            write_text(photo, (left + 1.5 * size, top + size / 2), self._name(label), size, "lm")
        return photo

    def findings(self) -> dict[str, object]:
        shares = self._shares().items()
        return {"regions": [{"class": at, "name": self._name(at), "share": share} for at, share in shares]}

    def summary(self) -> str:
        return ", ".join(f"{share:.0%} {self._name(label)}" for label, share in self._shares().items())

    def _shares(self) -> dict[int, float]:
        """The largest first."""
        labels, counts = np.unique(self.labels, return_counts=True)
        ranked = sorted(zip((counts / self.labels.size).tolist(), labels.tolist(), strict=True), reverse=True)
        return {label: share for share, label in ranked if share >= LEAST_SHARE}

    def _name(self, label: int) -> str:
        return self.classes[label] if 0 <= label < len(self.classes) else f"class {label}"


def label_regions(
    model: Source,
    images: File | Sequence[File],
    setup: Setup = DEFAULT_SETUP,
    *,
    preprocessing: Preprocessing | None = None,
    classes: Sequence[str] = (),
) -> list[Regions]:
    """The model's first output is a map of class numbers, or of scores in the layout of its input."""
    return list(stream_regions(model, images, setup, preprocessing, classes))


def stream_regions(
    model: Source,
    images: File | Sequence[File],
    setup: Setup,
    preprocessing: Preprocessing | None,
    classes: Sequence[str],
) -> Iterator[Regions]:
    """One image after another, keeping none."""
    paths, (given, layout) = require_images(images), read_image_model(model, preprocessing)
    frames = read_samples(paths, model_inputs(given.model), given.preprocessing)
    program = setup.compile(given.model, frames)
    output, channel_axis = program.boundary.outputs[0], 1 if layout.channels_first else -1
    blank = np.zeros(np.abs(output.shape), output.dtype)
    _class_maps(blank, channel_axis)  # a refusal need not wait for the run
    batch, *shape = program.boundary.inputs[0].shape
    rows, columns = shape[1:] if layout.channels_first else shape[:2]
    crop = (columns, rows) if given.preprocessing and given.preprocessing.fit == "crop" else None
    regions = partial(Regions, program=program, classes=classes or given.classes, crop=crop)
    for number, result in enumerate(setup.run(program, frames)):
        maps = _class_maps(result.outputs[output.name], channel_axis)
        for path, labels in zip(paths[number * batch : (number + 1) * batch], maps, strict=False):
            yield regions(path=path, counters=result.counters[0], labels=labels)


def _class_maps(output: np.ndarray, channel_axis: int) -> np.ndarray:
    numbered = output.dtype.kind in "iub"
    if output.ndim == 4 and 1 < output.shape[channel_axis] < output[0].size:
        return output.argmax(axis=channel_axis)
    if numbered and (output.ndim == 3 or (output.ndim == 4 and output.shape[channel_axis] == 1)):
        return (output.squeeze(channel_axis) if output.ndim == 4 else output).astype(np.int64)
    raise CnpError(
        f"the model's first output is {output.dtype} {list(output.shape[1:])}; labelling needs a map of "
        "class numbers, or one with a score for each of at least two classes"
    )
