"""Where an application runs, and how it compiles for its own inputs."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Literal

import onnx

from cnp.api import Network
from cnp.boards.targets import DEFAULT_TARGET, load_target
from cnp.compiler.description import Description
from cnp.compiler.importer import model_inputs
from cnp.compiler.pipeline import Source, compile_model, read_model
from cnp.data.images import Layout, image_layout
from cnp.data.preprocessing import Preprocessing
from cnp.data.samples import Data, File, pick, read_samples
from cnp.microcode.arithmetic import ACTIVATION_BITS
from cnp.microcode.errors import CnpError
from cnp.program.program import Program
from cnp.runtime.batch import Results
from cnp.runtime.board import Board

MOST_CALIBRATED = 16  # frames, evenly spaced

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """As in `cnp.compile` and in calling a `Network`."""

    target: File = DEFAULT_TARGET
    state_bits: int = ACTIVATION_BITS
    backend: Literal["rtl", "reference"] = "rtl"
    device: Board | File | None = None

    def compile(self, model: onnx.ModelProto, frames: Data) -> Program:
        """The frames themselves calibrate the program."""
        target = load_target(os.fspath(self.target))
        log.info("Compiling for %s", target.name)
        samples = read_samples(frames, model_inputs(model))
        chosen = pick(samples, range(0, len(samples), -(-len(samples) // MOST_CALIBRATED)))
        program, accuracy = compile_model(model, chosen, target, activation_bits=self.state_bits)
        if warning := replace(accuracy, doubts=[]).warning:  # the doubts are about other inputs than these
            log.warning("%s", warning)
        return program

    def run(self, program: Program, frames: Data) -> Results:
        return Network(program).stream(frames, self.backend, device=self.device)


DEFAULT_SETUP = Setup()


def read_image_model(source: Source, preprocessing: Preprocessing | None) -> tuple[Description, Layout]:
    """A model that takes one image, with the preprocessing that applies."""
    given = read_model(source)
    inputs = model_inputs(given.model)
    layout = image_layout(inputs[0]) if len(inputs) == 1 else None
    if not layout or len(inputs[0].shape or ()) != 4:
        raise CnpError(
            "the model must have one input: a batch of images with 1, 3 or 4 channels, first or last"
        )
    return replace(given, preprocessing=preprocessing or given.preprocessing), layout
