"""Builds a micro-program that a person wrote, for the same driver that runs the compiler's."""

from collections.abc import Mapping

import numpy as np

from cnp.boards.targets import Target
from cnp.compiler.codegen.image import aligned
from cnp.graph.boundary import Boundary
from cnp.graph.fixed import FixedGraph
from cnp.graph.geometry import Shape
from cnp.microcode.build import build_code
from cnp.microcode.commands import PASS, PLANE, Region
from cnp.microcode.machine import NARROW_TAPS, TAPS, Machine
from cnp.program.executable import DramTensor, Executable
from cnp.program.program import Program

INPUT, OUTPUT = "input", "output"


def build_microprogram(
    source: str, data: bytes, target: Target, *, takes: Shape, gives: Shape, cycles: int, work_bytes: int = 0
) -> Program:
    """`source` defines `run`, and finds `data` at DATA. The driver gives up long after `cycles`.

    The tensors INPUT and OUTPUT are [rows][columns][planes] of 16 bits, each at the start of its region.
    """
    image = build_code(source) + data.ljust(aligned(len(data)), b"\0")
    ports = {
        name: DramTensor(region, 0, shape, shape.planes, 2)
        for name, region, shape in ((INPUT, Region.INPUT, takes), (OUTPUT, Region.OUTPUT, gives))
    }
    sizes = {port.region: aligned(port.size) for port in ports.values()}
    sizes |= {Region.PROGRAM: len(image), Region.WORK: aligned(work_bytes)}
    return Program(
        graph=FixedGraph({}, [], [INPUT], [OUTPUT]),
        boundary=Boundary([], [], [], []),
        executable=Executable(image, source, sizes, ports, cycles),
        machine=target.machine,
        fingerprint=target.machine.fingerprint,
        target=target.name,
        clock_mhz=target.clock_mhz,
    )


def kernel_stream(kernel: np.ndarray, tail: Mapping[str, int], machine: Machine) -> bytes:
    """The weight stream for one plane and one kernel of up to 7x7 integers. `tail` has fields of PLANE."""
    rows, columns = kernel.shape
    weights = np.zeros((TAPS, machine.convolvers), "<i2")
    weights[np.array(NARROW_TAPS)[:rows, :columns], 0] = kernel[::-1]  # the last row read is the newest
    flags = dict.fromkeys(("first", "last", "final", "fresh", "release"), True)
    header = {"taps": TAPS, "reads": rows, "slide": 1, "groups": 1, "lanes": 1, "advance": 1} | flags
    return (
        PASS.to_bytes(header)
        + weights.tobytes().ljust(machine.weight_beats(TAPS) * machine.beat_bytes, b"\0")
        + PLANE.to_bytes(tail) * machine.convolvers
    )
