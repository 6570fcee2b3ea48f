"""The one check, for every command, that no output takes the place of an input or of another output."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cnp.data.images import find_images
from cnp.data.writing import check_output, protecting
from cnp.microcode.errors import CnpError

# The options that name outputs. Every other path among the options is an input.
OUTPUT_FILES = ("output", "trace", "junit", "waveform", "save_baseline")
OUTPUT_FOLDERS = ("folder", "pictures", "testbench")
MODELS = ("model", "network")


@contextmanager
def guarding_files(options: Namespace) -> Iterator[None]:
    """Output files are checked at once, and those in an output folder once their names are known."""
    values = vars(options)
    outputs: dict[Path, str] = {}
    with protecting(_inputs(options)):
        for name in (*OUTPUT_FILES, *OUTPUT_FOLDERS):
            if path := values.get(name):
                if name in OUTPUT_FILES:
                    check_output(path)
                if (other := outputs.setdefault(path.resolve(), name)) != name:
                    both = f"--{other} and --{name}".replace("_", "-")
                    raise CnpError(f"{both} both name {path}; they each need a file of their own")
        yield


def _inputs(options: Namespace) -> Iterator[Path]:
    values = {name: value for name, value in vars(options).items() if value}
    if "baseline" in values and values["baseline"] == values.get("save_baseline"):
        del values["baseline"]  # asked to be brought up to date, which happens only if all runs match it
    for name, value in values.items():
        if name not in (*OUTPUT_FILES, *OUTPUT_FOLDERS):
            for each in value if isinstance(value, list) else [value]:
                with suppress(CnpError, OSError):  # the command itself says what is wrong with an input
                    yield from _files(name, each)


def _files(name: str, value: object) -> Iterator[Path]:
    """What one value of an option makes a command read. Imports wait, as a Zynq has no compiler."""
    if name == "target":
        from cnp.boards.targets import target_file

        yield target_file(str(value))
    elif name == "device":
        yield from (Path(str(value)), Path(str(value).removesuffix(".bit") + ".hwh"))
    elif isinstance(value, Path):
        yield from find_images(value) if value.is_dir() else [value]
        if name in MODELS and value.is_file() and value.suffix.lower() != ".cnp":
            from cnp.tools.model_files import named_files

            yield from named_files(value)
