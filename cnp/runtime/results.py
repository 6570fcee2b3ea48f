"""What a program gave for its samples."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from cnp.microcode.errors import CnpError
from cnp.program.program import Program
from cnp.runtime.device import Counters

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Result:
    outputs: Arrays  # by the model's names, with the samples joined on axis 0
    counters: list[Counters]  # for each sample; the reference has only `saturated`
    program: Program = field(repr=False)  # that ran: an earlier release's may have been scheduled again
    # For each output whose number of rows depends on the data, the rows that each sample gave.
    counts: Arrays = field(default_factory=dict)

    @property
    def saturated(self) -> int:
        """Values that were clipped, inputs included, in all the samples."""
        return sum(counters["saturated"] for counters in self.counters)

    @property
    def cycles(self) -> list[int]:
        """For each sample; empty on the reference."""
        return [counters["cycles"] for counters in self.counters if "cycles" in counters]


def one_result(program: Program, outputs: Arrays, counters: Counters) -> Result:
    """Of one sample. A port does not fix its rows if it has -1 for them, or not even a known rank."""
    counts = {
        port.name: np.array([len(np.atleast_1d(outputs[port.name]))], np.int64)
        for port in program.boundary.outputs
        if outputs[port.name].shape[:1] != port.shape[:1]
    }
    return Result({name: np.atleast_1d(each) for name, each in outputs.items()}, [counters], program, counts)


def join_results(results: Iterable[Result], take: Callable[[Arrays], None] | None = None) -> Result:
    """Of single samples. If `take` is given, it gets the outputs of each, and they are not kept."""
    kept, rows, counters = defaultdict(list), defaultdict(list), []
    row_shapes: dict[str, tuple[int, ...]] = {}
    counted: set[str] = set()
    for result in results:
        for name, values in result.outputs.items():
            if row_shapes.setdefault(name, values.shape[1:]) != values.shape[1:]:
                raise CnpError(
                    f"the output {name!r} changes its shape from sample to sample; run them one at a time"
                )
            rows[name].append(len(values))
            if not take:
                kept[name].append(values)
        if take:
            take(result.outputs)
        counters += result.counters
        counted.update(result.counts)
    outputs = {name: np.concatenate(parts) for name, parts in kept.items()}
    counts = {name: np.array(each, np.int64) for name, each in rows.items() if name in counted}
    return Result(outputs, counters, result.program, counts)
