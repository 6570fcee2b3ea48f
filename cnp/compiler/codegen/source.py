"""Writes the commands as a C micro-program that a person can read."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from cnp.compiler.codegen.commands import Command, Section
from cnp.compiler.codegen.loops import Call, Loop, Statement, roll
from cnp.compiler.tiling.tilings import Tiling
from cnp.microcode.commands import ADDRESS_BITS, LAYER, OFFSET_BITS, Region
from cnp.microcode.errors import CnpError
from cnp.microcode.header import COMMANDS, CONFIGURE, c_name
from cnp.microcode.record import Record

COUNTERS = "ijk"
LINE = 110
LONGEST_LABEL = 80
LONGEST_FUNCTION = 128  # statements; the C compiler's time grows as the square of this


class _Form(NamedTuple):
    function: str
    label: str
    names: tuple[str, ...]
    bases: tuple[str, ...]  # for each field, a C constant that its value counts from


def comment_text(text: str) -> str:
    """Keeps only characters that cannot end a comment, continue a line or form a trigraph."""
    return re.sub(r"[^A-Za-z0-9 _.,:;+=()\[\]#/-]", "_", text[:LONGEST_LABEL])


def _call(function: str, record: Record, label: str, fields: dict[str, int], waits: dict[str, int]) -> Call:
    values, bases = [], []
    for name, value in fields.items():
        field, base = record[name], ""
        if field.bits != ADDRESS_BITS and int(value) not in field.values:  # addresses wrap
            raise CnpError(f"{label}: its {name} of {value} is beyond the {field.bits} bits of a command")
        if field.choices:
            base, value = c_name(field.choices(value)) * bool(value), 0
        elif name in ("dram", "weights"):
            region, value = divmod(value, 1 << OFFSET_BITS)
            base = "DATA" if region == Region.PROGRAM else c_name(Region(region))
        values.append(int(value))
        bases.append(base)
    form = _Form(function, label, (*fields, *waits), (*bases, *[""] * len(waits)))
    return Call(form, (*values, *waits.values()))


def calls(commands: list[Command]) -> list[Statement]:
    listed: list[Statement] = []
    for command in commands:
        if command.settings:
            listed.append(_call(CONFIGURE, LAYER, command.label, command.settings, {}))
        function = command.opcode.name.lower()
        listed.append(_call(function, COMMANDS[command.opcode], command.label, command.fields, command.waits))
    return listed


def _expression(base: str, value: int, steps: list[int]) -> str:
    terms = [base, str(value or "")]
    terms += [
        name if step == 1 else f"{step} * {name}" for step, name in zip(steps, COUNTERS, strict=False) if step
    ]
    return " + ".join(filter(None, terms)).replace("+ -", "- ")


def _lines(statement: Statement, steps: list[tuple[int, ...]]) -> Iterator[str]:
    """`steps` are those of the enclosing loops, for each of the statement's values."""
    indent = "    " * (len(steps) + 1)
    if isinstance(statement, Loop):
        counter, position = COUNTERS[len(steps)], 0
        yield f"{indent}for (int {counter} = 0; {counter} < {statement.turns}; {counter}++) {{"
        for inner, own in zip(statement.body, statement.steps, strict=True):
            yield from _lines(inner, [*(outer[position : position + len(own)] for outer in steps), own])
            position += len(own)
        yield f"{indent}}}"
        return
    form = statement.form
    assert isinstance(form, _Form)
    if form.function == CONFIGURE:
        yield f"{indent}/* {comment_text(form.label)} */"
    arguments = [
        f".{name} = {expression}".replace(" ", "\0")  # so that a line breaks only between fields
        for name, base, value, *growth in zip(form.names, form.bases, statement.values, *steps, strict=True)
        if (expression := _expression(base, value, growth))
    ]
    opening = f"{indent}{form.function}("
    text = f"{', '.join(arguments)});"
    for line in textwrap.wrap(
        text, LINE, initial_indent=opening, subsequent_indent=" " * len(opening), break_on_hyphens=False
    ):
        yield line.replace("\0", " ")


def _heading(tiling: Tiling) -> list[str]:
    results = tiling.fused.layers[-1].geometry.result_shape
    tile = (*tiling.size, tiling.split.channels if tiling.split else results.channels)
    return [
        "/*",
        *(f" * {comment_text(layer.name)}" for layer in tiling.fused.layers),
        f" * {' x '.join(map(str, results))} results, in tiles of {' x '.join(map(str, tile))}.",
        " */",
    ]


def c_source(sections: list[Section]) -> str:
    lines = [
        "/* A cnp micro-program, written by the compiler: a function for each fusion group. */",
        '#include "cnp.h"',
        "",
    ]
    names = []
    for index, section in enumerate(sections, 1):
        stem = re.sub(r"[^A-Za-z0-9]+", "_", section.tiling.fused.layers[0].name).strip("_")[-32:]
        statements = roll(calls(section.commands))
        lines += _heading(section.tiling)
        for part, start in enumerate(range(0, len(statements), LONGEST_FUNCTION), 1):
            names.append(f"fused_{index}_{stem}" + f"_part_{part}" * (len(statements) > LONGEST_FUNCTION))
            body = (
                line for each in statements[start : start + LONGEST_FUNCTION] for line in _lines(each, [])
            )
            lines += [f"static void {names[-1]}(void)", "{", *body, "}", ""]
    lines += ["void run(void)", "{", *(f"    {name}();" for name in names), "}"]
    return "\n".join(lines) + "\n"
