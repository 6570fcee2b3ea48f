"""Writes `cnp.h`, the micro-program's view of the command table."""

from enum import IntEnum

from cnp.microcode.arithmetic import Function, Reduction
from cnp.microcode.commands import (
    DISPATCH,
    LAYER,
    OFFSET_BITS,
    PORT_BASE,
    PORT_WORD,
    TILE,
    TRANSFER,
    Element,
    Opcode,
    Region,
)
from cnp.microcode.record import WORD_BITS, Field, Record

CONFIGURE = "configure"
COMMANDS = {Opcode.LOAD: TRANSFER, Opcode.CONVOLVE: TILE, Opcode.STORE: TRANSFER}


def c_name(choice: IntEnum) -> str:
    return f"{type(choice).__name__.upper()}_{choice.name}"


def _stores(record: Record) -> list[str]:
    lines = []
    for word in range(record.words):
        fields = [field for field in record.fields if record.offsets[field.name] // WORD_BITS == word]
        terms = []
        for field in fields:
            # What the topmost field of a word spills is never read.
            term = (
                f"c.{field.name}" if field is fields[-1] else f"(c.{field.name} & {(1 << field.bits) - 1:#x})"
            )
            shift = record.offsets[field.name] % WORD_BITS
            terms.append(f"{term} << {shift}" if shift else term)
        lines.append(f"    PORT[{PORT_WORD[record.name] + word}] = {' | '.join(terms)};")
    return lines


def _call(name: str, doc: str, fields: tuple[Field, ...], body: list[str]) -> list[str]:
    """A macro that takes designated initialisers. With constants, it leaves only the stores."""
    return [
        f"/* {doc} */",
        f"struct {name} {{",
        *(f"    uint32_t {field.name}; /* {field.doc} */" for field in fields),
        "};",
        f"static inline __attribute__((always_inline)) void send_{name}(struct {name} c)",
        "{",
        *body,
        "}",
        f"#define {name}(...) send_{name}((struct {name}){{__VA_ARGS__}})",
        "",
    ]


def c_header() -> str:
    lines = [
        "/* The command set of the cnp sequencer. Fields that are left out are 0. */",
        "#pragma once",
        "#include <stdint.h>",
        "",
        f"#define PORT ((volatile uint32_t *){PORT_BASE:#x})",
        *(f"#define {c_name(region)} {region << OFFSET_BITS:#x}u" for region in Region),
        "extern const char program_data[];",
        "#define DATA ((uint32_t)program_data) /* what follows the code in the PROGRAM region */",
        "",
        *(
            f"enum {{ {', '.join(f'{c_name(choice)} = {choice.value}' for choice in choices)} }};"
            for choices in (Opcode, Element, Reduction, Function)
        ),
        "",
        *_call(CONFIGURE, LAYER.doc, LAYER.fields, _stores(LAYER)),
    ]
    for opcode, record in COMMANDS.items():
        body = [*_stores(record), f"    c.opcode = {c_name(opcode)};", *_stores(DISPATCH)]
        lines += _call(opcode.name.lower(), record.doc, record.fields + DISPATCH.fields, body)
    lines += [
        f"static inline void finish(void) {{ PORT[{PORT_WORD[DISPATCH.name]}] = {c_name(Opcode.FINISH)}; }}",
        "",
        "/* The micro-program defines this. The run ends when it returns and the units are idle. */",
        "void run(void);",
    ]
    return "\n".join(lines) + "\n"
