"""The `cnp` command. Each subcommand has a module with a `main`, imported only when it is chosen."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from cnp.cli.parser import build_parser
from cnp.microcode.errors import CnpError


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal cannot show
    log = logging.getLogger("cnp")
    log.setLevel(logging.INFO)
    log.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(_Formatter())
    try:
        from cnp.cli.files import guarding_files  # it loads NumPy, which --help need not wait for

        with guarding_files(options):
            import_module(f"cnp.cli.{options.command}").main(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        log.info("Interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (CnpError, OSError, MemoryError, ModuleNotFoundError) as error:
        log.error("%s", _cause(error))
        return 1
    finally:
        log.removeHandler(handler)
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "out of memory; give fewer samples at a time, or a smaller model"
    if isinstance(error, ModuleNotFoundError):
        return (
            f"this needs the package {error.name}, which is not installed. With Linux on Arm, cnp only runs "
            "programs, with --device or --backend reference; do the rest on a PC"
        )
    return str(error)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"cnp: {record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return level + record.getMessage()
