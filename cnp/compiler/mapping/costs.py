"""What things take on the RTL with the standard memory, in clocks, for the search and the prediction."""

from cnp.compiler.mapping.pieces import divides
from cnp.graph.fixed import FixedLayer
from cnp.microcode import datapath
from cnp.microcode.machine import STANDARD_LATENCY, Machine

# Averages, fitted to the RTL's cycle counts.
COMMAND = 150  # for the sequencer to send one
BETWEEN_COMMANDS = 2
LAST_WINDOW = 7  # for which further kernel sets still use a pass's last window
TRANSFER_LATENCY = STANDARD_LATENCY + 18  # what a LOAD or STORE takes beside its beats
WEIGHT_LATENCY = STANDARD_LATENCY + 8  # from a burst of weights on the bus until the loader has it
PIECE = 16.0  # charged for each, so that a layer is split only where that gains something
BUS_SHARE = 0.05  # of a clock, charged for a beat that is hidden, since it delays other traffic

# From a pass's last read until its weights are released, and until a command that waits for it starts.
RELEASE = datapath.RELEASE_LATENCY + LAST_WINDOW
DRAIN = datapath.DONE_LATENCY + datapath.TOKEN_LATENCY + LAST_WINDOW


def pass_gap(layer: FixedLayer) -> int:
    return datapath.PASS_GAP + datapath.DIVIDER_LATENCY * divides(layer)


def bus_clocks(rows: float, row_bytes: float, machine: Machine, aligned: bool = False) -> float:
    """How long so many rows of a DMA hold the bus. Short bursts are bound by how many can be under way."""
    slack = 0 if aligned else machine.beat_bytes - 2
    beats = max((row_bytes + slack) / machine.beat_bytes, 1)
    bursts = 1 + max(row_bytes - machine.beat_bytes, 0) / machine.burst_bytes
    return rows * max(beats, (bursts * (STANDARD_LATENCY + 3) + beats) / datapath.OUTSTANDING_BURSTS)
