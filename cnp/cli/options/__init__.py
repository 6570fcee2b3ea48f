"""Options that several commands share. Nothing here is slow to import, so `--help` answers at once."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

DATA = "a .npy of samples joined on the batch axis, a .npz keyed by input name, images, or a folder of them"
MODEL = "an ONNX file or a .toml description"
TARGETS = "arty-a7-35, arty-a7-100, pynq-z2, kv260, spartan3a-dsp"
DEVICE = "a board: its serial port, such as /dev/ttyUSB1, or under PYNQ the overlay's .bit file"
BACKEND = "both give the same bits (default: %(default)s)"
SHARED: dict[str, dict[str, Any]] = {
    "--target": dict(default="arty-a7-100", help=f"{TARGETS}, or a target file (default: arty-a7-100)"),
    "--state-bits": dict(type=int, choices=(8, 16), default=16, help="of an activation (default: 16)"),
    "--classes": dict(type=Path, metavar="FILE", help="class names, one a line"),
    "--backend": dict(choices=("rtl", "reference"), default="rtl", help=BACKEND),
    "--scheduler": dict(metavar="ADDRESS", help="run on this Dask cluster, instead of on the local cores"),
    "--device": dict(help=DEVICE),
    "--no-tail": dict(action="store_const", const=True, help="leave out the host's nodes, such as a Softmax"),
    "--json": dict(action="store_true", help="print the figures as one JSON object"),
}


def add_folder(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", dest="folder", type=Path, required=True, metavar="DIR", help="the folder to fill")
    add("--force", action="store_true", help="replace files there even if they were edited")


def add_preprocessing(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "preprocessing of images",
        "input = (pixel * scale - mean) / std, with pixels from 0 to 255. It is stored in the program, "
        "and replaces a description's. Arrays go in as they are.",
    ).add_argument
    add("--scale", type=number_type, metavar="X", help="such as 1/255 (default: 1)")
    add("--mean", type=numbers_type, nargs="+", metavar="X", help="one value, or one a channel (default: 0)")
    add("--std", type=numbers_type, nargs="+", metavar="X", help="one value, or one a channel (default: 1)")
    add("--bgr", action="store_const", const=True, help="the model's channels are blue, green, red")
    add("--fit", choices=("stretch", "crop"), help="for an image of another size (default: stretch)")


def add_shared(parser: ArgumentParser, names: str, **changes: Any) -> None:
    for name in names.split():
        parser.add_argument(name, **SHARED[name] | changes)


def number_type(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ArgumentTypeError(f"expected a number such as 0.5 or 1/255, not {text!r}") from None


def count_type(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"expected a whole number from {least}, not {text!r}")
        return int(text)

    return count


def span_type(text: str) -> range:
    first, _, stop = text.partition(":")
    if not (first.isdecimal() and stop.isdecimal() and int(first) < int(stop) < 1 << 63):
        raise ArgumentTypeError(f"expected a range such as 100:200, not {text!r}")
    return range(int(first), int(stop))


def numbers_type(text: str) -> list[float]:
    return [number_type(part) for part in text.rstrip(",").split(",")]


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """Those of the options that the user typed, so that the others keep the library's defaults."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}
