"""The accuracy of a classifier on labelled data, in float and in fixed point."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Literal

import numpy as np
from onnx import ModelProto, load_from_string

from cnp.api import Network
from cnp.compiler.importer import ModelError
from cnp.compiler.importer.feedback import given_inputs, with_states
from cnp.compiler.pipeline import Source, read_model
from cnp.data.inputs import DataError, Sample
from cnp.data.labelled import Labelled, read_labelled
from cnp.data.lazy import Lazy
from cnp.data.samples import File
from cnp.graph.boundary import Port, open_session
from cnp.program.program import Program
from cnp.runtime.backends import Backend, ReferenceBackend
from cnp.runtime.batch import run_sample
from cnp.runtime.cautions import warn_of_ranges, warn_of_saturation
from cnp.runtime.rtl import RtlBackend, prepare_simulator
from cnp.tools.explore.executor import open_executor, run_jobs
from cnp.tools.provenance import require_source

MOST_JOBS = 64  # each carries the model and the program
LEAST_IN_A_JOB = 8
JOB_BYTES = 8 << 20  # of samples at most, even if that makes more jobs


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Each array has a class number for each sample."""

    labels: np.ndarray
    in_float: np.ndarray
    in_fixed: np.ndarray
    saturated: int
    classes: tuple[str, ...]

    @property
    def float_accuracy(self) -> float:
        return float(np.mean(self.in_float == self.labels))

    @property
    def fixed_accuracy(self) -> float:
        return float(np.mean(self.in_fixed == self.labels))

    @property
    def agreement(self) -> float:
        return float(np.mean(self.in_fixed == self.in_float))

    def by_class(self) -> dict[int, "Evaluation"]:
        """The samples of each label; `saturated` stays that of them all."""
        return {
            label: replace(
                self, labels=self.labels[own], in_float=self.in_float[own], in_fixed=self.in_fixed[own]
            )
            for label in np.unique(self.labels).tolist()
            for own in [self.labels == label]
        }


def evaluate(
    network: Network,
    model: Source,
    data: File | Mapping[str, np.ndarray] | Labelled,
    *,
    backend: Literal["rtl", "reference"] = "reference",
    scheduler: str | None = None,
) -> Evaluation:
    """`network` was compiled from `model`, whose first output has a score for each class, or the class."""
    program, source = network.program, read_model(model).model
    require_source(program, source)
    if not isinstance(data, Labelled):
        data = read_labelled(
            data, given_inputs(source, program.boundary.feedback), program.preprocessing, program.classes
        )
    return classify_all(program, source, data, backend, scheduler)


def classify_all(
    program: Program, source: ModelProto, data: Labelled, backend: str, scheduler: str | None
) -> Evaluation:
    """For a caller that has just compiled `program` from `source`."""
    _check_labels(data, program.boundary.outputs[0])
    warn_of_ranges(program, data.samples)
    if backend == "rtl" and not scheduler:
        prepare_simulator(program.machine, program.target)
    job = partial(_classify, program, source.SerializeToString(), backend)
    size = max(math.ceil(len(data.samples) / MOST_JOBS), LEAST_IN_A_JOB if backend == "reference" else 1)
    size = min(size, math.ceil(JOB_BYTES / sum(values.nbytes for values in data.samples[0].values())))
    if program.boundary.feedback:  # one sequence
        size = len(data.samples)
    chunks = Lazy(lambda first: list(data.samples[first : first + size]), range(0, len(data.samples), size))
    with open_executor(scheduler) as executor:
        in_float, in_fixed, saturated = zip(*run_jobs(executor, job, chunks, "batch"), strict=True)
    warn_of_saturation(sum(saturated))
    return Evaluation(data.labels, np.hstack(in_float), np.hstack(in_fixed), sum(saturated), data.classes)


def _check_labels(data: Labelled, output: Port) -> None:
    rows, *scores = output.shape or (1,)
    axes = sum(size > 1 for size in scores)
    if -1 in output.shape or axes > 1 or (not axes and output.dtype.kind == "f"):
        raise ModelError(
            f"the first output, {output.name!r}, is {output.dtype} {list(output.shape)}; a classifier gives, "
            "after its batch axis, a score for each of at least two classes, or a class number"
        )
    if len(data.labels) != rows * len(data.samples):
        raise DataError(f"there are {len(data.labels):,} labels for {rows * len(data.samples):,} samples")
    if (count := math.prod(scores)) > 1:
        if data.labels.max() >= count:
            raise DataError(f"a label is {data.labels.max()}, but the model's classes are 0 to {count - 1}")
        if data.classes and len(data.classes) != count:
            raise DataError(
                f"there are {len(data.classes)} class names or folders, and the model has {count} classes; "
                "give all its names, in its order, with --classes"
            )


def _classify(
    program: Program, model: bytes, backend: str, samples: Sequence[Sample]
) -> tuple[np.ndarray, np.ndarray, int]:
    name = program.boundary.outputs[0].name
    feedback = program.boundary.feedback
    steps = with_states(load_from_string(model), samples, feedback) if feedback else samples
    try:
        session = open_session(model)
        in_float = [_classes(session.run([name], sample)[0]) for sample in steps]
    except Exception as error:  # onnxruntime's errors have no base of their own
        raise ModelError(f"onnxruntime cannot run the model in float: {error}") from None
    runner: Backend = RtlBackend(program) if backend == "rtl" else ReferenceBackend(program)
    results = [run_sample(program, sample, runner, Event()) for sample in samples]
    in_fixed = [_classes(result.outputs[name]) for result in results]
    return np.hstack(in_float), np.hstack(in_fixed), sum(result.saturated for result in results)


def _classes(output: np.ndarray) -> np.ndarray:
    rows = np.atleast_1d(output).reshape(len(np.atleast_1d(output)), -1)
    return rows.argmax(axis=1) if rows.shape[1] > 1 else rows[:, 0]
