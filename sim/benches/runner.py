"""Builds a design for cocotb, through the simulator's cache, and runs a bench on it."""

import os
from dataclasses import astuple
from pathlib import Path
from typing import Any

from amaranth.lib import wiring
from cocotb_tools import config
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from cnp.hdl.parts import Block
from cnp.hdl.verilog import block_verilog
from cnp.microcode.machine import Machine
from cnp.sim.build import TOP, cached_core_verilog
from cnp.sim.verilate import Recipe, verilate

MACHINE_VARIABLE = "CNP_BENCH_MACHINE"


def make_block(design: Any, machine: Machine) -> wiring.Component:
    """`design` is a block's class, or a function that makes the block for a machine."""
    return design() if isinstance(design, type) and not issubclass(design, Block) else design(machine)


def run_block_bench(bench: str, design: Any, machine: Machine, folder: Path) -> None:
    top = f"{bench}_block"
    _run(bench, block_verilog(make_block(design, machine), top), top, machine, folder)


def run_core_bench(bench: str, machine: Machine, folder: Path) -> None:
    _run(bench, cached_core_verilog(machine), TOP, machine, folder)


def _run(bench: str, verilog: str, top: str, machine: Machine, folder: Path) -> None:
    """Runs in `folder`. COCOTB_RANDOM_SEED in the environment varies the stimuli."""
    recipe = Recipe(
        product=top,
        main=config.share_dir / "lib" / "verilator" / "verilator.cpp",
        runtime=("verilated_vpi.cpp", "verilated_dpi.cpp"),
        verilator_flags=("--vpi",),
        link_flags=(f"-Wl,-rpath,{config.libs_dir}", f"-L{config.libs_dir}", "-lcocotbvpi_verilator"),
    )
    # Only the top level is visible to the bench, which keeps the build small.
    binary = verilate(f'{verilog}\n`verilator_config\npublic_flat_rw -module "{top}" -var "*"\n', top, recipe)
    results = get_runner("verilator").test(
        test_module=f"{__package__}.{bench}",
        hdl_toplevel=top,
        hdl_toplevel_lang="verilog",
        build_dir=binary.parent,
        test_dir=folder,
        seed=1,
        plusargs=["+verilator+rand+reset+2", "+verilator+seed+1"],
        extra_env={MACHINE_VARIABLE: " ".join(map(str, astuple(machine)))},
    )
    ran, failed = get_results(results)
    assert ran and not failed, f"{failed} of the {ran} tests in {bench} failed"


def bench_machine() -> Machine:
    """Within a bench: the machine that its design was built for."""
    return Machine(*map(int, os.environ[MACHINE_VARIABLE].split()))
