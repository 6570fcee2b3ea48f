"""What things take on the RTL with the standard memory, for the search and for the prediction."""

from cnp.compiler.mapping.pieces import divides
from cnp.graph.fixed import FixedLayer
from cnp.microcode.machine import Machine

COMMAND = 150  # for the sequencer to issue one
BETWEEN_COMMANDS = 2
PIECE = 16.0  # charged for each, so that a layer is split only where that gains something
DRAIN = 48.0  # from a CONVOLVE's last read until a command that waits for it starts
MEMORY_LATENCY = 32
OUTSTANDING_BURSTS = 8
TRANSFER_LATENCY = MEMORY_LATENCY + 18  # what a LOAD or STORE takes beside its beats
BUS_SHARE = 0.05  # of a clock, charged for a beat that is hidden, since it delays other traffic


def pass_gap(layer: FixedLayer) -> int:
    return 22 if divides(layer) else 3


def bus_clocks(runs: float, run_bytes: float, machine: Machine, aligned: bool = False) -> float:
    """How long so many runs hold the bus. Short bursts are bound by how many can be under way."""
    slack = 0 if aligned else machine.beat_bytes - 2
    beats = max((run_bytes + slack) / machine.beat_bytes, 1)
    bursts = 1 + max(run_bytes - machine.beat_bytes, 0) / machine.burst_bytes
    return runs * max(beats, (bursts * (MEMORY_LATENCY + 3) + beats) / OUTSTANDING_BURSTS)
