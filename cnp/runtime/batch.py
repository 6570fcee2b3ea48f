"""Runs samples through a program: the host's part, around any backend."""

import logging
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import tee
from threading import Event

import numpy as np

from cnp.data.inputs import Sample
from cnp.data.samples import value_ranges
from cnp.graph.fixed import Activations
from cnp.microcode.errors import CnpError
from cnp.program.program import Program
from cnp.reference.ports import quantise_inputs, real_values
from cnp.runtime.backends import Backend
from cnp.runtime.device import Counters, LoadedProgram, Outcome
from cnp.runtime.progress import with_progress

# How far an input's peak may lie from the calibrated one before it looks like a mistake of scale.
FAR_ABOVE = 4
FAR_BELOW = 50

Pending = Generator[tuple[Sample, Counters], None, None]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Result:
    outputs: dict[str, np.ndarray]  # by the model's names, with the samples joined on axis 0
    counters: list[Counters]  # for each sample; the reference has only `saturated`
    program: Program = field(repr=False)  # that ran: an earlier release's may have been scheduled again

    @property
    def saturated(self) -> int:
        """Values that were clipped, inputs included, in all the samples."""
        return sum(counters["saturated"] for counters in self.counters)

    @property
    def cycles(self) -> list[int]:
        """For each sample; empty on the reference."""
        return [counters["cycles"] for counters in self.counters if "cycles" in counters]


def run_batch(program: Program, samples: Sequence[Sample], backend: Backend | LoadedProgram) -> Result:
    warn_of_ranges(program, samples)
    if isinstance(backend, LoadedProgram):
        pending = _streamed(program, samples, backend)
    else:
        pending = _in_threads(program, samples, backend)
    with closing(pending):
        done = list(with_progress(pending, len(samples), "sample"))
    outputs, counters = zip(*done, strict=True)
    joined = {name: _join(name, [each[name] for each in outputs]) for name in outputs[0]}
    result = Result(joined, [*counters], program)
    if result.saturated:
        log.warning(
            "%s values saturated, so results may be off; if the inputs are scaled as the model "
            "expects, compile again with inputs like these among the calibration data",
            f"{result.saturated:,}",
        )
    return result


def run_sample(program: Program, sample: Sample, backend: Backend, stop: Event) -> tuple[Sample, Counters]:
    inputs, clipped = device_inputs(program, sample)
    return _after(program, sample, clipped, backend.run(inputs, stop))


def _in_threads(program: Program, samples: Sequence[Sample], backend: Backend) -> Pending:
    stop = Event()
    with ThreadPoolExecutor(backend.workers) as pool:
        try:
            yield from pool.map(lambda sample: run_sample(program, sample, backend, stop), samples)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _streamed(program: Program, samples: Sequence[Sample], loaded: LoadedProgram) -> Pending:
    """The host works on its neighbours while a sample runs."""
    ahead, behind = tee(device_inputs(program, sample) for sample in samples)
    with closing(loaded.stream(inputs for inputs, _ in ahead)) as outcomes:
        for outcome, sample, (_, clipped) in zip(outcomes, samples, behind, strict=True):
            yield _after(program, sample, clipped, outcome)


def device_inputs(program: Program, sample: Sample) -> tuple[dict[str, Activations], int]:
    """The graph's inputs, and how many of their values were clipped."""
    return quantise_inputs(program.graph, program.boundary.to_device(sample))


def _after(program: Program, sample: Sample, clipped: int, outcome: Outcome) -> tuple[Sample, Counters]:
    activations, counters = outcome
    counters["saturated"] += clipped
    return program.boundary.from_device(real_values(program.graph, activations), sample), counters


def _join(name: str, arrays: list[np.ndarray]) -> np.ndarray:
    if len({array.shape[1:] for array in arrays}) > 1:
        raise CnpError(f"the output {name!r} changes its shape from sample to sample; run them one at a time")
    return np.concatenate([np.atleast_1d(array) for array in arrays])


def warn_of_ranges(program: Program, samples: Sequence[Sample]) -> None:
    ranges = value_ranges(samples)
    for name, calibrated in program.calibrated.items():
        peak, calibrated_peak = max(map(abs, ranges[name])), max(map(abs, calibrated))
        if peak > FAR_ABOVE * calibrated_peak or 0 < peak < calibrated_peak / FAR_BELOW:
            log.warning(
                "the input %r ranges from %.4g to %.4g, far from the calibrated range of %.4g to %.4g; "
                "scale it as the calibration data were, or compile again with data like these",
                name,
                *ranges[name],
                *calibrated,
            )
