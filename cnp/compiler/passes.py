"""Schedules a fixed-point graph for one machine: layouts, tiles, commands, and the C that issues them."""

from dataclasses import dataclass

from cnp.compiler.codegen.commands import Command, Section, add_waits, add_weights
from cnp.compiler.codegen.emit import Emitter
from cnp.compiler.codegen.image import ConstantData, aligned, place_tensors
from cnp.compiler.codegen.source import c_source
from cnp.compiler.codegen.timing import predict_cycles
from cnp.compiler.mapping.layouts import choose_blocks
from cnp.compiler.mapping.planner import Planner
from cnp.compiler.rewrite.rewrites import rewrite
from cnp.compiler.tiling.search import Arrangement, Search
from cnp.graph.fixed import FixedGraph
from cnp.graph.uses import Uses
from cnp.microcode.build import build_code
from cnp.microcode.commands import Region
from cnp.microcode.machine import Machine
from cnp.program.executable import DramTensor, Executable


@dataclass(frozen=True)
class Schedule:
    """The same graph and machine always give the same one."""

    graph: FixedGraph  # as it is scheduled: operands may be copied, and planes reordered
    arrangement: Arrangement  # the stages, and what lies where in the scratchpad
    sections: list[Section]  # one for each stage
    dram: dict[str, DramTensor]
    data: ConstantData

    @property
    def commands(self) -> list[Command]:
        return [command for section in self.sections for command in section.commands]


def plan(graph: FixedGraph, machine: Machine) -> Schedule:
    uses = Uses(rewrite(graph, machine))
    planner, data = Planner(machine), ConstantData()
    blocks = choose_blocks(uses, planner)
    arrangement = Search(uses, blocks, planner).best()
    dram = place_tensors(uses, blocks, [placed.tiling.stage for placed in arrangement.stages], data)
    emitter = Emitter(arrangement, blocks, dram, data, planner)
    sections = [Section(placed.tiling, emitter.stage(placed)) for placed in arrangement.stages]
    planned = Schedule(uses.graph, arrangement, sections, dram, data)
    add_weights(planned.commands, data)
    add_waits(planned.commands)
    return planned


def schedule(graph: FixedGraph, machine: Machine) -> Executable:
    return link(plan(graph, machine), machine)


def link(planned: Schedule, machine: Machine) -> Executable:
    source = c_source(planned.sections)
    image = build_code(source) + planned.data.content()
    sizes = dict.fromkeys(Region, 0)
    for tensor in planned.dram.values():
        sizes[tensor.region] = max(sizes[tensor.region], aligned(tensor.offset + tensor.size))
    return Executable(
        image=image,
        source=source,
        region_sizes=sizes | {Region.PROGRAM: len(image)},
        ports={name: planned.dram[name] for name in (*planned.graph.inputs, *planned.graph.outputs)},
        predicted_cycles=predict_cycles(planned.commands, machine),
    )
