"""The pipeline: a model and calibration data in, a program for one target out."""

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import onnx

from cnp.boards.targets import Target
from cnp.compiler.description import Description, read_description
from cnp.compiler.importer import import_model, model_inputs, read_onnx
from cnp.compiler.passes import schedule
from cnp.compiler.quantise.accuracy_check import Accuracy
from cnp.compiler.quantise.model import quantise_model
from cnp.data.preprocessing import Preprocessing
from cnp.data.samples import Data, read_samples, value_ranges
from cnp.graph.real import RealGraph
from cnp.microcode.arithmetic import STATE_BITS, WEIGHT_BITS
from cnp.microcode.errors import CnpError
from cnp.program.program import Program

Source = str | PathLike[str] | onnx.ModelProto


def read_model(source: Source) -> Description:
    """An ONNX model comes with no preprocessing and no classes."""
    if isinstance(source, onnx.ModelProto):
        return Description(source, None, ())
    if Path(source).suffix.lower() == ".toml":
        return read_description(source)
    return Description(read_onnx(source), None, ())


def compile_model(
    source: Source,
    data: Data,
    target: Target,
    *,
    state_bits: int = STATE_BITS,
    preprocessing: Preprocessing | None = None,
    classes: Sequence[str] = (),
    allow_inaccurate: bool = False,
) -> tuple[Program, Accuracy]:
    """Compiles an ONNX model or a .toml description, whose own preprocessing and classes are the defaults."""
    given = read_model(source)
    model, preprocessing, classes = (
        given.model,
        preprocessing or given.preprocessing,
        classes or given.classes,
    )
    samples = read_samples(data, model_inputs(model), preprocessing)
    graph, boundary = import_model(model, {name: values.shape for name, values in samples[0].items()})
    _require_room(_least_bytes(graph, state_bits), target)
    fixed, accuracy = quantise_model(model, graph, boundary, samples, state_bits)
    if not allow_inaccurate:
        accuracy.require_usable()
    executable = schedule(fixed, target.machine)
    _require_room(sum(executable.region_sizes.values()), target)
    program = Program(
        graph=fixed,
        boundary=boundary,
        executable=executable,
        machine=target.machine,
        fingerprint=target.machine.fingerprint,
        target=target.name,
        clock_mhz=target.clock_mhz,
        preprocessing=preprocessing,
        classes=tuple(classes),
        calibrated=value_ranges(samples),
    )
    return program, accuracy


def _least_bytes(graph: RealGraph, state_bits: int) -> int:
    """What any schedule needs, so that a network far too large is refused before it is calibrated."""
    weights = sum(int(np.count_nonzero(layer.weights)) for layer in graph.layers)
    ports = sum(math.prod(graph.tensors[name]) for name in {*graph.inputs, *graph.outputs})
    return (weights * WEIGHT_BITS + ports * state_bits) // 8


def _require_room(size: int, target: Target) -> None:
    if size > target.dram_bytes:
        raise CnpError(
            f"the network needs at least {size / 2**20:,.1f} MiB of DRAM, and {target.name} has "
            f"{target.dram_bytes / 2**20:,.0f}; use a smaller input or network, or a target with more memory"
        )
