"""Refuses a target that cannot fit its chip, by arithmetic alone.

The figures are the least that any synthesis could take, so no target that might fit is refused.
"""

from cnp.boards.targets import Target, TargetError
from cnp.microcode.arithmetic import ACCUMULATOR_BITS
from cnp.microcode.datapath import ACCUMULATOR_DEPTH
from cnp.microcode.machine import Machine

BRAM18_BITS = 18 * 1024
BRAM18_WORDS = 1024
BRAM36_PER_URAM = 8


def least_dsp(machine: Machine) -> int:
    """A slice for each tap, and one for each lane's function unit."""
    return machine.multipliers + machine.lanes


def least_bram36(machine: Machine) -> float:
    """The scratchpad's banks and the accumulators. Smaller memories could go into LUTs."""
    bank = -(-machine.scratchpad_words // machine.banks // BRAM18_WORDS)
    accumulator = -(-ACCUMULATOR_DEPTH * ACCUMULATOR_BITS // BRAM18_BITS)
    return (machine.banks * bank + machine.lanes * accumulator) / 2


def check_capacity(target: Target) -> None:
    machine, chip = target.machine, target.chip
    for needed, offered, resource, key in (
        (least_dsp(machine), chip.dsp, "DSP slices", "convolvers"),
        (least_bram36(machine), chip.bram36 + BRAM36_PER_URAM * chip.uram, "BRAM36", "scratchpad_words"),
    ):
        if needed > offered:
            raise TargetError(
                f"{target.name} cannot fit {target.part}: it needs at least {needed:g} {resource}, and the "
                f"chip has room for {offered}; lower `{key}`, or describe a larger chip"
            )
