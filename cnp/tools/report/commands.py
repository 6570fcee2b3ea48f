"""The commands that a program's sequencer issues, for people."""

from collections.abc import Iterator, Mapping

from cnp.compiler.codegen.commands import Command
from cnp.compiler.codegen.source import c_source
from cnp.compiler.passes import Schedule, plan
from cnp.microcode.commands import LAYER, OFFSET_BITS, UNITS, Region, wait_field
from cnp.microcode.errors import CnpError
from cnp.microcode.header import COMMANDS, CONFIGURE
from cnp.microcode.record import Record
from cnp.program.program import Program


def schedule_of(program: Program) -> Schedule:
    """A program keeps only its C. The schedule is made again, and must give the same."""
    planned = plan(program.graph, program.machine)
    if c_source(planned.sections) != program.executable.source:
        raise CnpError("another release of cnp scheduled this program; compile it again to see its commands")
    return planned


def listing(commands: list[Command]) -> Iterator[tuple[str, str, str, str, str]]:
    """Number, unit, layer, the commands that it waits for, and the fields that are not zero."""
    issued: dict[int, list[int]] = {unit: [] for unit in UNITS}
    for number, command in enumerate(commands):
        if command.settings:
            yield "", CONFIGURE.upper(), command.label, "", fields_text(LAYER, command.settings)
        distances = {unit: command.waits[wait_field(unit)] for unit in UNITS}
        awaited = " ".join(str(issued[unit][-distance]) for unit, distance in distances.items() if distance)
        fields = fields_text(COMMANDS[command.opcode], command.fields)
        yield str(number), command.opcode.name, command.label, awaited, fields
        issued[command.opcode].append(number)


def fields_text(record: Record, fields: Mapping[str, int]) -> str:
    def text(name: str, value: int) -> str:
        if choices := record[name].choices:
            return choices(value).name
        if name in ("dram", "weights"):
            region, offset = divmod(value, 1 << OFFSET_BITS)
            return f"{Region(region).name if region else 'DATA'}+{offset}"
        return str(int(value))

    shown = (
        name
        for name in record.by_name
        if fields.get(name) or (name in fields and name in ("dram", "weights"))
    )
    return " ".join(f"{name}={text(name, fields[name])}" for name in shown)
