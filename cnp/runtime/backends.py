"""What computes a program's fixed-point graph. The RTL is in `rtl`, as it needs Verilator."""

import threading
from collections.abc import Mapping
from typing import Protocol

from cnp.graph.fixed import Activations
from cnp.program.program import Program
from cnp.reference import evaluate
from cnp.runtime.device import Counters


class Backend(Protocol):
    workers: int  # how many threads may call `run` at once

    def run(
        self, inputs: Mapping[str, Activations], stop: threading.Event
    ) -> tuple[dict[str, Activations], Counters]:
        """One sample's outputs, and counters, among them `saturated`. May give up once `stop` is set."""

    def reset(self) -> None:
        """Sets the state that is fed back to zero."""


class ReferenceBackend:
    workers = 1  # its matrix products already use every core

    def __init__(self, program: Program) -> None:
        self._graph = program.graph
        self.reset()

    def reset(self) -> None:
        self.state = self._graph.next_state()

    def run(
        self, inputs: Mapping[str, Activations], stop: threading.Event
    ) -> tuple[dict[str, Activations], Counters]:
        outputs, saturated = evaluate(self._graph, {**self.state, **inputs})
        self.state = self._graph.next_state(outputs)
        return outputs, {"saturated": saturated}
