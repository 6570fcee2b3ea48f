"""Reads a line of digits with the demo's LeNet, replicated so that one run scores every position."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from cnp.apps.demo import DATA
from cnp.apps.replicate import replicate
from cnp.apps.scene import MARK, Scene, write_text
from cnp.apps.setup import DEFAULT_SETUP, Setup
from cnp.compiler.description import read_description
from cnp.data.images import read_picture
from cnp.data.samples import File
from cnp.microcode.errors import CnpError

# The network learnt from digits that are 20 pixels high and centred by their mass.
DIGIT_HEIGHT = 20
DIGIT_WIDTH = 15  # on average; a much wider stretch of ink is several digits that touch
WIDEST_DIGIT = 23
INK = 0.25  # of the strongest, from which a pixel counts as written
LEAST_INK = 8  # pixels; less is a speck
MOST_COLUMNS = 20_000
MARGIN = 4
ZOOM = 3
LABEL_SIZE = 30


class Digit(NamedTuple):
    name: str
    left: int  # columns of the line
    right: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reading(Scene):
    line: np.ndarray  # the ink, [rows, columns] from 0 to 1, at the size that the network saw
    digits: list[Digit]

    @property
    def text(self) -> str:
        return "".join(digit.name for digit in self.digits)

    def picture(self) -> Image.Image:
        rows, columns = np.multiply(self.line.shape, ZOOM).tolist()
        picture = Image.new("RGB", (columns, rows + 3 * LABEL_SIZE // 2))
        picture.paste(Image.fromarray(self.line * 255).resize((columns, rows), Image.Resampling.BICUBIC))
        for name, left, right in self.digits:
            ImageDraw.Draw(picture).line((left * ZOOM, rows, right * ZOOM, rows), MARK, ZOOM)
            write_text(picture, ((left + right) * ZOOM / 2, rows + ZOOM), name, LABEL_SIZE, "ma")
        return picture

    def findings(self) -> dict[str, object]:
        return {"text": self.text}

    def summary(self) -> str:
        return self.text


def read_digits(image: File | None = None, setup: Setup = DEFAULT_SETUP) -> Reading:
    """The image holds one line, dark on light or light on dark. By default it is the demo's ten digits."""
    path = None if image is None else Path(image)
    lenet = read_description(DATA / "lenet.toml")
    network = replicate(lenet.model)
    (side, _), (_, stride) = network.window
    line = _scaled(_ink(path) if path else _demo_line(), side)
    places = _cut(line)
    strip, middles = _spaced(line, places, side // 2)
    frames = strip[np.newaxis, np.newaxis]
    program = setup.compile(network.sized(frames.shape), frames)
    (result,) = setup.run(program, frames)
    (scores,) = result.outputs.values()
    # The network has no class for a gap, so the ink says at which positions to believe it.
    centres = np.arange(scores.shape[-1]) * stride + side / 2
    best = np.argmax([np.interp(middles, centres, each) for each in scores[0, :, 0]], axis=0)
    digits = [Digit(lenet.classes[index], *place) for index, place in zip(best, places, strict=True)]
    return Reading(path=path, program=program, counters=result.counters[0], line=line, digits=digits)


def _scaled(ink: np.ndarray, side: int) -> np.ndarray:
    """The writing at the height that the network knows, in the middle of `side` rows."""
    rows, columns = np.nonzero(ink > INK)
    writing = Image.fromarray(ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1])
    width, height = (max(round(size * DIGIT_HEIGHT / _digit_height(ink)), 1) for size in writing.size)
    if width > MOST_COLUMNS:
        raise CnpError(
            f"the line is over {MOST_COLUMNS // DIGIT_HEIGHT:,} times as long as it is high; cut it up"
        )
    if height > 2 * side:
        raise CnpError("the writing is not one level line of digits; crop the image to one")
    scaled = np.asarray(writing.resize((width, min(height, side)), Image.Resampling.BILINEAR))
    above = int(np.clip(round(side / 2 - _middle(scaled.T)), 0, side - len(scaled)))
    return np.pad(scaled / scaled.max(), [(above, side - len(scaled) - above), (MARGIN, MARGIN)])


def _cut(line: np.ndarray) -> list[tuple[int, int]]:
    """The columns of each digit."""
    places: list[tuple[int, int]] = []
    for start, stop in _stretches(line):
        count = 1 if stop - start <= WIDEST_DIGIT else round((stop - start) / DIGIT_WIDTH)
        places += pairwise(np.linspace(start, stop, count + 1).round().astype(int).tolist())
    return places


def _spaced(line: np.ndarray, places: list[tuple[int, int]], gap: int) -> tuple[np.ndarray, list[float]]:
    """The digits with gaps between them, as the network never saw a neighbour; and their centres of mass."""
    parts, middles, column = [], [], gap
    for left, right in places:
        parts.append(np.pad(line[:, left:right], [(0, 0), (0, gap)]))
        middles.append(column + _middle(parts[-1]))
        column += parts[-1].shape[1]
    return np.hstack([np.zeros((len(line), gap), line.dtype), *parts]), middles


def _middle(ink: np.ndarray) -> float:
    """The column of the centre of mass."""
    return float(np.average(np.arange(ink.shape[1]), weights=ink.sum(axis=0)))


def _stretches(ink: np.ndarray) -> list[tuple[int, int]]:
    """The runs of columns that have writing."""
    written = ink > INK
    edges = np.flatnonzero(np.diff(written.any(axis=0), prepend=False, append=False)).reshape(-1, 2)
    return [(start, stop) for start, stop in edges.tolist() if written[:, start:stop].sum() >= LEAST_INK]


def _digit_height(ink: np.ndarray) -> float:
    """Of the typical digit, since a line may waver."""
    heights = [np.ptp(np.nonzero(ink[:, start:stop] > INK)[0]) + 1 for start, stop in _stretches(ink)]
    return float(np.median(heights))


def _ink(path: Path) -> np.ndarray:
    """From 0 for the ground, which is most of the image, to 1."""
    picture = read_picture(path, channels=4)
    opacity = picture.getchannel("A")
    grey = np.asarray(
        (picture if np.median(np.asarray(opacity)) else opacity).convert("F")
    )  # the ground may be transparent
    away = grey - np.median(grey)
    ink = (away if away.max() > -away.min() else -away).clip(min=0)
    if not ink.any() or not _stretches(ink / ink.max()):
        raise CnpError(f"{path} shows no writing; give an image of one line of digits on a plain ground")
    return ink / ink.max()


def _demo_line() -> np.ndarray:
    with np.load(DATA / "digits.npz") as demo:
        return np.hstack(demo["x"][:, 0])
