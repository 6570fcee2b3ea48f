"""Runs a program once in the RTL, and describes that run."""

import base64
import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import CLexer

from cnp.api import Network
from cnp.compiler.codegen.commands import Schedule
from cnp.compiler.pipeline import Source
from cnp.data.samples import Data, File, read_samples
from cnp.data.writing import picture_bytes, write_whole
from cnp.microcode.commands import UNITS
from cnp.program.program import Program
from cnp.runtime.batch import inputs_with_states
from cnp.runtime.cautions import warn_of_ranges, warn_of_saturation
from cnp.tools.report import charts
from cnp.tools.report.commands import schedule_of
from cnp.tools.report.costs import Cause, Cost, share_cycles
from cnp.tools.report.timeline import Timeline, perfetto_trace, record_timeline
from cnp.tools.report.values import Features, feature_maps, layer_errors, layer_saturation
from cnp.tools.verify.results import compare

MOST_SAMPLES = 8  # for error and saturation
MOST_SOURCE_LINES = 2000

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Report:
    title: str
    program: Program
    schedule: Schedule
    timeline: Timeline
    exact: bool  # the RTL gave the reference's outputs
    layers: list[Cost]
    fusion_groups: list[Cost]
    samples: int  # over which error and saturation are taken
    decibels: dict[str, float]  # by layer name; empty without the model
    saturated: Counter[str]
    clipped_inputs: int
    features: list[Features]

    def html(self) -> str:
        """One page that needs no other file, no network and no script."""
        templates = Environment(
            loader=PackageLoader("cnp.tools.report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters |= {"number": "{:,.0f}".format, "percent": "{:.1%}".format, "uri": _data_uri}
        lines = self.program.executable.source.splitlines()
        return templates.get_template("page.html").render(
            vars(self),
            charts=charts,
            units=UNITS,
            causes=list(Cause),
            spent=sum((layer.spent for layer in self.layers), Counter[Cause]()),
            hues={layer.name: index for index, layer in enumerate(self.layers)},
            source=highlight("\n".join(lines[:MOST_SOURCE_LINES]), CLexer(), HtmlFormatter(nowrap=True)),
            more_lines=max(len(lines) - MOST_SOURCE_LINES, 0),
        )

    def save(self, path: File) -> None:
        write_whole(Path(path), self.html().encode(errors="backslashreplace"))

    def save_trace(self, path: File) -> None:
        """The timeline, for Perfetto."""
        write_whole(Path(path), perfetto_trace(self.timeline, self.program))


def make_report(network: Network, data: Data, model: Source | None = None, title: str = "cnp") -> Report:
    """The first sample runs in the RTL. `model`, the network's source, adds each layer's error."""
    program = network.program
    given = read_samples(data, program.boundary.inputs, program.preprocessing)
    warn_of_ranges(program, given)
    samples = given[:MOST_SAMPLES]
    inputs, clipped = zip(*inputs_with_states(program, samples), strict=True)
    decibels = {} if model is None else layer_errors(program, model, samples)
    saturated = layer_saturation(program.graph, inputs)
    warn_of_saturation(sum(clipped) + saturated.total())
    program, planned = schedule_of(program)
    log.info("Simulating about %s cycles", f"{program.executable.predicted_cycles:,}")
    timeline = record_timeline(program, planned.commands, inputs[0])
    layers, fusion_groups = share_cycles(program, planned, timeline)
    return Report(
        title=title,
        program=program,
        schedule=planned,
        timeline=timeline,
        exact=not compare(title, program.graph, inputs[0], timeline.outputs, timeline.counters).failure,
        layers=layers,
        fusion_groups=fusion_groups,
        samples=len(samples),
        decibels=decibels,
        saturated=saturated,
        clipped_inputs=sum(clipped),
        features=feature_maps(program.graph, inputs[0]),
    )


def _data_uri(picture: Image.Image) -> str:
    return "data:image/png;base64," + base64.b64encode(picture_bytes(picture, Path("channel.png"))).decode()
