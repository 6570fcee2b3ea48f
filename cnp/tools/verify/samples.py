"""A user's own network on its own data."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cnp.data.inputs import Sample
from cnp.data.lazy import Lazy
from cnp.data.samples import Data, read_samples
from cnp.graph.fixed import Activations
from cnp.program.program import Program
from cnp.reference.ports import real_values
from cnp.runtime.backends import ReferenceBackend
from cnp.runtime.batch import device_inputs, stream_batch
from cnp.runtime.device import LoadedProgram
from cnp.tools.verify.results import Result, compare


@dataclass(frozen=True, eq=False)
class SampleCase:
    program: Program
    sample: Sample
    number: int
    keep_outputs: bool = field(default=True, kw_only=True)  # only a baseline needs them
    state: dict[str, Activations] = field(default_factory=dict, kw_only=True)  # that it starts from

    @property
    def name(self) -> str:
        return f"sample {self.number}"

    def inputs(self) -> dict[str, Activations]:
        return device_inputs(self.program, self.sample)[0] | self.state

    def run_on(self, board: LoadedProgram) -> Result:
        began, inputs = time.perf_counter(), self.inputs()
        return self.finish(compare(self.name, self.program.graph, inputs, *board.run(inputs)), began)

    def finish(self, result: Result, began: float) -> Result:
        """Makes the outputs the model's own, which mean the same whatever scales the compiler chooses."""
        if not self.keep_outputs:
            result = replace(result, outputs={})
        elif not result.failure:
            reals = real_values(self.program.graph, result.outputs)
            result = replace(result, outputs=self.program.boundary.from_device(reals, self.sample))
        return replace(result, seconds=time.perf_counter() - began)


def sample_cases(program: Program, data: Data, keep_outputs: bool) -> Sequence[SampleCase]:
    """Each is read when it is used. A run on the reference first gives the warnings of `cnp run`."""
    samples = read_samples(data, program.boundary.inputs, program.preprocessing)
    reference = ReferenceBackend(program)
    states = [reference.state, *(reference.state for _ in stream_batch(program, samples, reference))]
    return Lazy(
        lambda number: SampleCase(
            program, samples[number], number, keep_outputs=keep_outputs, state=states[number]
        ),
        range(len(samples)),
    )
