"""Each block of the hardware under its cocotb bench in sim/benches."""

import pytest

from cnp.microcode.machine import Machine
from cnp.sim.benches.runner import run_block_bench

SMALL = Machine(convolvers=3, scratchpad_words=4096, bus_bits=64)
LARGEST = Machine(convolvers=20, scratchpad_words=8192, bus_bits=128)

FIXED_BLOCKS = [
    "queue",
    "convolver",
    "accumulator",
    "shifter",
    "function",
    "divider",
    "clipper",
    "subsampler",
    "dispatcher",
    "host",
]
SIZED_BLOCKS = [
    "scratchpad",
    "bursts",
    "load",
    "store",
    "fetcher",
    "loader",
    "weight_buffer",
    "address_generator",
    "window",
    "issue",
    "postprocess",
    "engine",
    "cache",
    "sequencer",
    "read_port",
    "write_port",
]


@pytest.mark.parametrize("bench", FIXED_BLOCKS + SIZED_BLOCKS)
def test_block(bench, tmp_path):
    run_block_bench(bench, SMALL, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("bench", SIZED_BLOCKS)
def test_block_of_the_largest_machine(bench, tmp_path):
    run_block_bench(bench, LARGEST, tmp_path)
