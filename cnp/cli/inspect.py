"""`cnp inspect`"""

from argparse import Namespace
from collections.abc import Iterable

import numpy as np

from cnp.cli.text import print_facts, print_table, program_facts
from cnp.data.inputs import shape_text
from cnp.graph.fixed import FixedGraph, FixedLayer
from cnp.microcode.arithmetic import Function, Reduction
from cnp.program.file import load_program
from cnp.program.program import Program, multiply_accumulates


def main(options: Namespace) -> None:
    program = load_program(options.program)
    if options.source:
        print(program.executable.source, end="")
        return
    if options.commands:
        from cnp.tools.report.commands import listing, schedule_of  # the scheduler is not on a board

        _, planned = schedule_of(program)
        print_table(("Number", "Command", "Layer", "After", "Fields"), listing(planned.commands))
        return
    print_facts(program_facts(program) | _stored_facts(program))
    print()
    print_table(("Port", "Name", "Type", "Shape", "Calibrated on"), _port_rows(program))
    print()
    rows = (_layer_row(layer, program.graph) for layer in program.graph.layers)
    print_table(("Layer", "Operation", "Result", "Multiplies", "Bits", "Step", "Full scale"), rows)


def _stored_facts(program: Program) -> dict[str, str]:
    note = "" if program.is_current else " (another release's core; it is scheduled again for this one's)"
    return {"Fingerprint": f"{program.fingerprint:08x}{note}", "Classes": f"{len(program.classes)} named"}


def _port_rows(program: Program) -> Iterable[tuple[object, ...]]:
    for role, ports in (("input", program.boundary.inputs), ("output", program.boundary.outputs)):
        for port in ports:
            extent = program.calibrated.get(port.name) if role == "input" else None
            yield role, port.name, port.dtype, shape_text(port.shape), _span(extent) if extent else ""


def _layer_row(layer: FixedLayer, graph: FixedGraph) -> tuple[object, ...]:
    geometry, target = layer.geometry, graph.tensors[layer.geometry.target.tensor]
    steps = target.scale[geometry.target.first_channel :][: geometry.channels]
    return (
        layer.name,
        _operation(layer),
        _sizes(geometry.result_shape),
        f"{multiply_accumulates(layer):,}",
        target.bits,
        _span(steps),
        _span(steps * 2 ** (target.bits - 1)),
    )


def _operation(layer: FixedLayer) -> str:
    geometry = layer.geometry
    parts = (
        (True, f"{geometry.reduction.name.lower()} {_sizes(geometry.kernel)}"),
        (geometry.source.step != (1, 1), f"stride {_sizes(geometry.source.step)}"),
        (geometry.dilation != (1, 1), f"dilation {_sizes(geometry.dilation)}"),
        (geometry.reduction == Reduction.CONVOLVE and geometry.groups > 1, f"{geometry.groups} groups"),
        (layer.constants["gain"].any(), "add"),
        (layer.function != Function.IDENTITY, layer.function.name.lower()),
        (not layer.constants["low"].any(), "relu"),
        (
            geometry.subsample.size != (1, 1),
            f"{'max' if geometry.subsample.by_max else 'average'} {_sizes(geometry.subsample.size)}",
        ),
    )
    return ", ".join(text for shown, text in parts if shown)


def _sizes(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def _span(values: np.ndarray | tuple[float, float]) -> str:
    least, most = f"{min(values):.3g}", f"{max(values):.3g}"
    return least if least == most else f"{least} to {most}"
