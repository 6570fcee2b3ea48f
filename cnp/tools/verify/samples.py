"""A user's own network on its own data."""

import time
from dataclasses import dataclass, replace

from cnp.data.inputs import Sample
from cnp.graph.fixed import Activations
from cnp.program.program import Program
from cnp.reference.ports import real_values
from cnp.runtime.batch import device_inputs
from cnp.runtime.device import LoadedProgram
from cnp.tools.verify.results import Result, compare


@dataclass(frozen=True, eq=False)
class SampleCase:
    program: Program
    sample: Sample
    number: int

    @property
    def name(self) -> str:
        return f"sample {self.number}"

    def inputs(self) -> dict[str, Activations]:
        return device_inputs(self.program, self.sample)[0]

    def run_on(self, board: LoadedProgram) -> Result:
        began, inputs = time.perf_counter(), self.inputs()
        return self.finish(compare(self.name, self.program.graph, inputs, *board.run(inputs)), began)

    def finish(self, result: Result, began: float) -> Result:
        """Makes the outputs the model's own, which mean the same whatever scales the compiler chooses."""
        if not result.failure:
            reals = real_values(self.program.graph, result.outputs)
            result = replace(result, outputs=self.program.boundary.from_device(reals, self.sample))
        return replace(result, seconds=time.perf_counter() - began)
