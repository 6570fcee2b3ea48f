"""What every application gives for an image: a picture of its findings, and the figures of the run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from cnp.program.program import Program
from cnp.runtime.device import Counters

MARK = (0, 230, 118)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scene(ABC):
    path: Path | None
    program: Program
    counters: Counters  # the reference has only `saturated`

    @property
    def cycles(self) -> int:
        """On the reference, the prediction."""
        return self.counters.get("cycles", self.program.executable.predicted_cycles)

    @property
    def frames_per_second(self) -> float:
        return self.program.samples_per_second(self.cycles)

    @abstractmethod
    def picture(self) -> Image.Image: ...

    @abstractmethod
    def findings(self) -> dict[str, object]:
        """Ready for JSON."""

    @abstractmethod
    def summary(self) -> str: ...


def write_text(picture: Image.Image, corner: tuple[float, float], text: str, size: int, anchor: str) -> None:
    """White with a dark outline, which shows on any ground."""
    font = ImageFont.load_default(size)
    ImageDraw.Draw(picture).text(corner, text, "white", font, anchor, stroke_width=1, stroke_fill="black")
