"""The changes to a graph that come before its schedule. None changes a bit of any output."""

from cnp.compiler.rewrite.operands import separate_operands
from cnp.compiler.rewrite.reorder import reorder_planes
from cnp.compiler.rewrite.sums import sums_as_convolutions
from cnp.graph.fixed import FixedGraph
from cnp.microcode.machine import Machine

REWRITES = (sums_as_convolutions, separate_operands, reorder_planes)


def rewrite(graph: FixedGraph, machine: Machine) -> FixedGraph:
    for step in REWRITES:
        graph = step(graph, machine)
    return graph
