"""Proofs, by induction, that hold for every input and for any length of time."""

from collections.abc import Callable
from functools import partial

from cnp.microcode.commands import UNITS
from cnp.sim.formal import bursts, ports, queue, registers, tokens
from cnp.sim.formal.proof import Proof
from cnp.sim.formal.prover import ProofError, prove

# Those of the bus take a machine.
PROOFS: dict[str, Callable[..., Proof]] = {
    "queue": queue.queue,
    "bursts": bursts.bursts,
    "read_port": ports.read_port,
    "write_addresses": ports.write_addresses,
    "write_data": ports.write_data,
    "registers": registers.register_file,
    "command_queue": tokens.command_queue,
    "counts": tokens.counts,
    **{f"{unit.name.lower()}_tokens": partial(tokens.tokens, unit) for unit in UNITS},
}

__all__ = ["PROOFS", "ProofError", "prove"]
