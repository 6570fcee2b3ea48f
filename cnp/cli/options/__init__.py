"""Options that several commands share. Nothing here is slow to import, so `--help` answers at once."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

DATA = "a .npy of samples joined on the batch axis, a .npz keyed by input name, images, or a folder of them"
MODEL = "an ONNX file or a .toml description"
TARGETS = "arty-a7-35, arty-a7-100, pynq-z2, kv260, spartan3a-dsp"
TARGET = f"{TARGETS}, or a target file (default: arty-a7-100)"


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


def add_target(parser: ArgumentParser) -> None:
    parser.add_argument("--target", default="arty-a7-100", help=TARGET)


def add_state_bits(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--state-bits", type=int, choices=(8, 16), default=16, help="of an activation (default: 16)"
    )


def add_classes(parser: ArgumentParser) -> None:
    parser.add_argument("--classes", type=Path, metavar="FILE", help="class names, one a line")


def add_backend(parser: ArgumentParser, default: str = "rtl") -> None:
    parser.add_argument(
        "--backend",
        choices=("rtl", "reference"),
        default=default,
        help="both give the same bits (default: %(default)s)",
    )


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on this Dask cluster, instead of on all the local cores"
    )


def add_device(parser: ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "--device",
        required=required,
        help="a board: its serial port, such as /dev/ttyUSB1, or under PYNQ the overlay's .bit file",
    )


def add_no_tail(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-tail", action="store_const", const=True, help="leave out the host's nodes, such as a Softmax"
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as one JSON object")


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
