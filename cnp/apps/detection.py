"""Finds objects of any size, by sliding a network over a pyramid that the device builds."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cnp.apps.boxes import Box, find_hits, merge_hits
from cnp.apps.pyramid import Pyramid, build_pyramid
from cnp.apps.replicate import replicate
from cnp.apps.scene import MARK, Scene
from cnp.apps.setup import DEFAULT_SETUP, Setup, read_image_model
from cnp.compiler.importer import model_inputs
from cnp.compiler.pipeline import Source
from cnp.data.images import read_picture
from cnp.data.preprocessing import Preprocessing
from cnp.data.progress import with_progress
from cnp.data.samples import File, read_samples, require_images
from cnp.graph.boundary import open_session
from cnp.microcode.errors import CnpError

LEAST_WINDOW = 4  # a network that pads every layer has a window of one pixel, which says nothing
PROBE_WINDOWS = 8
MUST_SLIDE = "a detector must take float32 images of any size, and give a map of scores in the same layout"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Detections(Scene):
    path: Path
    boxes: list[Box]  # the best first

    def picture(self) -> Image.Image:
        picture = read_picture(self.path)
        for box in self.boxes:
            ImageDraw.Draw(picture).rectangle(box[:4], outline=MARK, width=max(picture.width // 400, 2))
        return picture

    def findings(self) -> dict[str, object]:
        return {"boxes": [box._asdict() for box in self.boxes]}

    def summary(self) -> str:
        return f"{len(self.boxes)} box{'es' * (len(self.boxes) != 1)}"


class Detector:
    """A network that scores a window, as a detector. Call it on images.

    The score is `plane` of `output`. `step` is the ratio between levels, and `smallest` the width of the
    least box that matters. `window` is a box's side on its own level, by default what the network looks at.
    """

    def __init__(
        self,
        model: Source,
        *,
        preprocessing: Preprocessing | None = None,
        output: str | None = None,
        plane: int | None = None,
        threshold: float = 0.8,
        step: float = 1.5,
        smallest: int = 0,
        window: int | None = None,
    ) -> None:
        given, self._layout = read_image_model(model, preprocessing)
        self.preprocessing, self.network = given.preprocessing, replicate(given.model, output)
        self.channel, self.threshold, self.step, self.smallest = plane, threshold, step, smallest
        self.box_size = self.network.window.size if window is None else (window, window)
        if not math.isfinite(threshold):
            raise CnpError(f"the threshold must be a finite number, not {threshold}")
        self._check_scores()
        if min(self.box_size) < LEAST_WINDOW:
            raise CnpError(
                f"a window of {min(self.box_size)} pixel(s) is too small for a box; give --window, the "
                "side of the patches on which the network was trained"
            )

    def __call__(self, images: File | Sequence[File], setup: Setup = DEFAULT_SETUP) -> list[Detections]:
        """In the order of the images. Those of one size share a program."""
        paths = require_images(images)
        found = {scene.path: scene for scene in self.stream(paths, setup)}
        return [found[path] for path in paths]

    def stream(self, images: File | Sequence[File], setup: Setup = DEFAULT_SETUP) -> Iterator[Detections]:
        """One size after another, keeping no frame and no program."""
        paths, by_size = require_images(images), defaultdict(list)
        for path in with_progress(paths, len(paths), "image", "Sorting by size"):
            by_size[read_picture(path).size].append(path)
        for (columns, rows), alike in by_size.items():
            pyramid = self.pyramid(rows, columns)
            frames = read_samples(alike, model_inputs(pyramid.model), self.preprocessing)
            program = setup.compile(pyramid.model, frames)
            for path, result in zip(alike, setup.run(program, frames), strict=True):
                boxes = self.boxes(pyramid, {name: maps[0] for name, maps in result.outputs.items()})
                yield Detections(path=path, program=program, counters=result.counters[0], boxes=boxes)

    def pyramid(self, rows: int, columns: int) -> Pyramid:
        frame = self._layout._replace(rows=rows, columns=columns)
        return build_pyramid(self.network, frame, self.step, self.smallest / self.box_size[1])

    def boxes(self, pyramid: Pyramid, maps: Mapping[str, np.ndarray]) -> list[Box]:
        """From the pyramid's outputs for one frame, without their batch axis."""
        hits = []
        for level in pyramid.levels:
            scores = maps[level.output].take(self.channel or 0, axis=0 if self._layout.channels_first else -1)
            hits.append(find_hits(scores, self.threshold, self.network.window, self.box_size, level.scale))
        return merge_hits(np.concatenate(hits))

    def _check_scores(self) -> None:
        """On a blank probe: that the output is a map of the windows, and has the channel."""
        size, stride = self.network.window
        rows, columns = np.multiply(stride, PROBE_WINDOWS - 1) + size
        try:
            session = open_session(self.network.model.SerializeToString())
            blank = np.zeros(self._layout._replace(rows=rows, columns=columns).shape, np.float32)
            found = session.run(None, {session.get_inputs()[0].name: blank})[0].shape[1:]
        except Exception as error:  # onnxruntime's errors have no base of their own
            reason = " ".join(str(error).split())
            raise CnpError(
                f"the model fails on an image of {columns}x{rows}; {MUST_SLIDE} ({reason})"
            ) from error
        positions = found[1:] if self._layout.channels_first else found[:-1]
        if len(positions) != 2 or any(abs(count - PROBE_WINDOWS) > 1 for count in positions):  # pools round
            raise CnpError(
                f"the model gives {list(found)} for {PROBE_WINDOWS} x {PROBE_WINDOWS} windows; {MUST_SLIDE}"
            )
        channels = found[0 if self._layout.channels_first else -1]
        if self.channel not in range(channels) and (self.channel, channels) != (None, 1):
            raise CnpError(
                f"the model scores {channels} channel(s); choose one with --plane 0 to {channels - 1}"
            )
