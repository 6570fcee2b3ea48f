"""A model and calibration data in, or another program, and a program for one target out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import onnx

from cnp.boards.targets import Target
from cnp.compiler.description import Description, read_description
from cnp.compiler.importer import model_inputs, read_onnx
from cnp.compiler.passes import import_model, quantise_model, schedule
from cnp.compiler.quantise.accuracy_check import Accuracy
from cnp.data.preprocessing import Preprocessing
from cnp.data.samples import Data, read_samples, value_ranges
from cnp.graph.real import RealGraph
from cnp.microcode.arithmetic import ACTIVATION_BITS, WEIGHT_BITS
from cnp.microcode.errors import CnpError
from cnp.program.program import Program
from cnp.runtime.upgrade import present_machine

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
    activation_bits: int = ACTIVATION_BITS,
    preprocessing: Preprocessing | None = None,
    classes: Sequence[str] = (),
    allow_inaccurate: bool = False,
) -> tuple[Program, Accuracy]:
    """Compiles an ONNX model or a .toml description, whose own preprocessing and classes are the defaults."""
    given = read_model(source)
    model, preprocessing = given.model, preprocessing or given.preprocessing
    samples = read_samples(data, model_inputs(model), preprocessing)
    graph, boundary = import_model(model, {name: values.shape for name, values in samples[0].items()})
    _require_room(_least_bytes(graph, activation_bits), target)
    fixed, accuracy = quantise_model(model, graph, boundary, samples, activation_bits)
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
        classes=tuple(classes or given.classes),
        calibrated=value_ranges(samples),
    )
    return program, accuracy


def retarget(program: Program, target: Target | None = None) -> Program:
    """The same fixed-point graph, for a target or else for the present core of its own."""
    machine = target.machine if target else present_machine(program)
    moved = program.with_schedule(schedule(program.graph, machine), machine)
    if not target:
        return moved
    _require_room(sum(moved.executable.region_sizes.values()), target)
    return replace(moved, target=target.name, clock_mhz=target.clock_mhz)


def _least_bytes(graph: RealGraph, activation_bits: int) -> int:
    """What any schedule needs, so that a network far too large is refused before it is calibrated."""
    weights = sum(int(np.count_nonzero(layer.weights)) for layer in graph.layers)
    ports = sum(math.prod(graph.tensors[name]) for name in {*graph.inputs, *graph.outputs})
    return (weights * WEIGHT_BITS + ports * activation_bits) // 8


def _require_room(size: int, target: Target) -> None:
    if size > target.dram_bytes:
        raise CnpError(
            f"the network needs at least {size / 2**20:,.1f} MiB of DRAM, and {target.name} has "
            f"{target.dram_bytes / 2**20:,.0f}; use a smaller input or network, or a target with more memory"
        )
