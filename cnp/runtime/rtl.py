"""The backend that runs programs on the Verilated core."""

import logging
import math
import threading
from collections.abc import Mapping
from types import SimpleNamespace

from cnp.graph.fixed import Activations
from cnp.microcode.machine import Machine
from cnp.program.program import Program
from cnp.runtime.cores import usable_cores
from cnp.runtime.device import Counters, LoadedProgram
from cnp.sim import STANDARD_TIMING, MemoryTiming, Simulator
from cnp.sim.build import build_simulator, is_built

log = logging.getLogger(__name__)


def prepare_simulator(machine: Machine, target: str, traced: bool = False) -> None:
    if not is_built(machine, traced):
        log.info("Building the simulator for %s; this takes up to a minute, once", target)
        build_simulator(machine, traced)


class RtlBackend:
    """Each thread has a simulator of its own, which is freed when the thread ends. A state has one alone."""

    def __init__(self, program: Program, timing: MemoryTiming | None = None) -> None:
        self.workers = usable_cores()
        self._program = program
        self._timing = timing or STANDARD_TIMING
        self._thread = SimpleNamespace() if program.graph.feedback else threading.local()
        # Here, not in a worker, because only the main thread sees Ctrl-C.
        prepare_simulator(program.machine, program.target)

    def reset(self) -> None:
        if hasattr(self._thread, "loaded"):
            self._thread.loaded.reset()

    def run(
        self, inputs: Mapping[str, Activations], stop: threading.Event
    ) -> tuple[dict[str, Activations], Counters]:
        if not hasattr(self._thread, "loaded"):
            simulator = Simulator(self._program.machine, self._timing)
            self._thread.loaded = LoadedProgram(simulator, self._program, slowdown(self._timing))
        return self._thread.loaded.run(inputs, stop)


def slowdown(timing: MemoryTiming) -> float:
    """An upper bound on how many times longer a run takes than on the standard memory."""
    factors = (
        (timing.latency + timing.jitter) / STANDARD_TIMING.latency,
        STANDARD_TIMING.outstanding / timing.outstanding,
        timing.beat_interval / STANDARD_TIMING.beat_interval,
        100 / (100 - timing.stall_percent),
    )
    return math.prod(max(1, factor) for factor in factors)
