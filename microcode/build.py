"""Builds a micro-program for the sequencer, with the C compiler in the `ziglang` package."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

from cnp.microcode.commands import LINES_AHEAD
from cnp.microcode.errors import CnpError
from cnp.microcode.header import c_header
from cnp.microcode.registers import REGION_ALIGNMENT
from cnp.microcode.stack import check_stack

RUNTIME = Path(__file__).parent / "runtime"
READ_AHEAD = LINES_AHEAD * REGION_ALIGNMENT
# With few of the registers that a function must save, its first command goes out sooner.
CPU = "generic_rv32" + "".join(f"+reserve_x{number}" for number in range(18, 28))
FLAGS = f"-target riscv32-freestanding-none -mcpu={CPU} -Os -g0 -ffreestanding -nostdlib -Wall -Werror"
# It gains nothing on a CPU with no pipeline, and takes a time that grows as the square of a function.
NO_SCHEDULING = ("-mllvm", "-enable-misched=false")
# Without jump tables, every jump to a register is a call through a pointer.
FOR_THE_STACK_CHECK = ("-fno-jump-tables", "-Xclang", "-stack-usage-file", "-Xclang", "program.su")


def _cc(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "ziglang", "cc", *FLAGS.split(), "-Qunused-arguments", *arguments]
    environment = os.environ | {"ZIG_LOCAL_CACHE_DIR": str(folder)}  # or programs would stay in the user's
    built = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if built.returncode:
        raise CnpError(f"the micro-program did not build:\n{built.stderr.strip()}")


def build_code(source: str) -> bytes:
    """The start of the PROGRAM region. What is appended to it begins at the C constant `DATA`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cnp.h").write_text(c_header())
        (folder / "link.ld").write_text(f"READ_AHEAD = {READ_AHEAD};\n" + (RUNTIME / "link.ld").read_text())
        (folder / "start.c").write_text((RUNTIME / "start.c").read_text())
        (folder / "program.c").write_text(source, encoding="utf-8")
        # One unit of translation, so that the start and the first commands share a cache line.
        files = ["-include", "start.c", "program.c", "-o", "program.s"]
        _cc(folder, "-S", *NO_SCHEDULING, *FOR_THE_STACK_CHECK, *files)
        _cc(folder, "program.s", "-T", "link.ld", "-o", "program.elf")
        check_stack(*((folder / file).read_text("utf-8", "replace") for file in ("program.s", "program.su")))
        with (folder / "program.elf").open("rb") as file:
            code: bytes = next(s for s in ELFFile(file).iter_sections() if s.name == ".text").data()
    return code + bytes(-len(code) % REGION_ALIGNMENT + READ_AHEAD)
