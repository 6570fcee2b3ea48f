"""Writes `cnp_registers.h`, a C host's view of the register table."""

from cnp.microcode.header import c_name
from cnp.microcode.registers import (
    ADDRESS_BITS,
    FAULT_CAUSES,
    IDENTITY,
    OFFSETS,
    REGION_ALIGNMENT,
    REGISTERS,
    Control,
    Fault,
    Status,
)

HEADER_NAME = "cnp_registers.h"


def _define(name: str, value: int, comment: str = "") -> str:
    return f"#define CNP_{name} {value:#04x}u" + (f" /* {comment} */" if comment else "")


def register_header() -> str:
    """The same for every target: the fingerprint and the parameters' registers tell machines apart."""
    lines = [
        "/* The 32-bit registers of the cnp core. Generated from its register table. */",
        "#ifndef CNP_REGISTERS_H",
        "#define CNP_REGISTERS_H",
        "",
        _define("IDENTITY", IDENTITY, "What CNP_REG_IDENTITY reads"),
        _define("REGISTER_BYTES", 1 << ADDRESS_BITS, "Of address space that the core decodes"),
        _define("REGION_ALIGNMENT", REGION_ALIGNMENT, "Of every region's base and size"),
        "",
        "/* Offsets in bytes */",
        *(
            _define(
                f"REG_{register.name.upper()}",
                OFFSETS[register.name],
                f"{'RW' if register.writable else 'RO'}: {register.doc}",
            )
            for register in REGISTERS
        ),
        "",
        *(_define(c_name(bit), bit) for bit in (*Control, *Status)),
        "",
        *(_define(c_name(fault), fault, FAULT_CAUSES.get(fault, "")) for fault in Fault),
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"
