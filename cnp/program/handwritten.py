"""A program that has code and ports, and no graph: for micro-programs that the compiler did not write."""

from cnp.graph.fixed import FixedGraph
from cnp.graph.geometry import Shape
from cnp.microcode.commands import Region
from cnp.microcode.machine import Machine
from cnp.microcode.registers import aligned
from cnp.program.executable import DramTensor, Executable, region_sizes
from cnp.program.program import Program

INPUT, OUTPUT = "input", "output"


def hand_written(
    image: bytes, machine: Machine, takes: Shape, gives: Shape, cycles: int, source: str = "", work: int = 0
) -> Program:
    """INPUT and OUTPUT are [rows][columns][channels] of 16 bits, each at the start of its region."""
    ports = {
        name: DramTensor(region, 0, shape, shape.channels, 2)
        for name, region, shape in ((INPUT, Region.INPUT, takes), (OUTPUT, Region.OUTPUT, gives))
    }
    sizes = region_sizes(image, ports.values()) | {Region.WORK: aligned(work)}
    graph, executable = FixedGraph({}, [], [INPUT], [OUTPUT]), Executable(image, source, sizes, ports, cycles)
    return Program(graph=graph, executable=executable, machine=machine, fingerprint=machine.fingerprint)
