"""Runs samples through a program: the host's part, around any backend."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from threading import Event

from cnp.data.inputs import Sample
from cnp.data.progress import with_progress
from cnp.graph.fixed import Activations
from cnp.program.program import Program
from cnp.reference.ports import quantise_inputs, real_values
from cnp.runtime.backends import Backend, ReferenceBackend
from cnp.runtime.cautions import warn_of_ranges, warn_of_saturation
from cnp.runtime.device import LoadedProgram, Outcome
from cnp.runtime.results import Result, join_results, one_result

Results = Generator[Result, None, None]  # one for each sample; closing it stops the run


def run_batch(program: Program, samples: Sequence[Sample], backend: Backend | LoadedProgram) -> Result:
    with closing(stream_batch(program, samples, backend)) as results:
        return join_results(results)


def stream_batch(
    program: Program,
    samples: Sequence[Sample],
    backend: Backend | LoadedProgram,
    reset_every: int | None = None,
) -> Results:
    """Holds only the samples that are running, and those next in turn."""
    warn_of_ranges(program, samples)
    if program.graph.feedback:
        pending = _in_turn(program, samples, backend, reset_every)
    elif isinstance(backend, LoadedProgram):
        pending = _on_board(program, samples, backend)
    else:
        pending = _in_threads(program, samples, backend)
    saturated = 0
    with closing(pending):
        for result in with_progress(pending, len(samples), "sample"):
            saturated += result.saturated
            yield result
    warn_of_saturation(saturated)


def run_sample(program: Program, sample: Sample, backend: Backend | LoadedProgram, stop: Event) -> Result:
    inputs, clipped = device_inputs(program, sample)
    return _after(program, sample, clipped, backend.run(inputs, stop))


def _in_turn(
    program: Program, samples: Sequence[Sample], backend: Backend | LoadedProgram, reset_every: int | None
) -> Results:
    """Nothing runs ahead, so the state is always that of the last result that was taken."""
    for number, sample in enumerate(samples):
        if reset_every and number % reset_every == 0:
            backend.reset()
        yield run_sample(program, sample, backend, Event())


def _in_threads(program: Program, samples: Sequence[Sample], backend: Backend) -> Results:
    stop = Event()
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(backend.workers) as pool:
        try:
            for sample in samples:
                running.append(pool.submit(run_sample, program, sample, backend, stop))
                if len(running) > 2 * backend.workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _on_board(program: Program, samples: Sequence[Sample], loaded: LoadedProgram) -> Results:
    """The host works on its neighbours while a sample runs."""
    sent: deque[tuple[Sample, int]] = deque()

    def send(sample: Sample) -> dict[str, Activations]:
        inputs, clipped = device_inputs(program, sample)
        sent.append((sample, clipped))
        return inputs

    with closing(loaded.stream(map(send, samples))) as outcomes:
        for outcome in outcomes:
            yield _after(program, *sent.popleft(), outcome)


def device_inputs(program: Program, sample: Sample) -> tuple[dict[str, Activations], int]:
    """The graph's inputs, and how many of their values were clipped."""
    return quantise_inputs(program.graph, program.boundary.to_device(sample))


def inputs_with_states(
    program: Program, samples: Iterable[Sample]
) -> Iterator[tuple[dict[str, Activations], int]]:
    """The same for a sequence, each with the state that it starts from, so that it can be run alone."""
    reference = ReferenceBackend(program)
    for sample in samples:
        inputs, clipped = device_inputs(program, sample)
        yield inputs | reference.state, clipped
        if program.graph.feedback:
            reference.run(inputs, Event())


def _after(program: Program, sample: Sample, clipped: int, outcome: Outcome) -> Result:
    activations, counters = outcome
    counters["saturated"] += clipped
    outputs = program.boundary.from_device(real_values(program.graph, activations), sample)
    return one_result(program, outputs, counters)
