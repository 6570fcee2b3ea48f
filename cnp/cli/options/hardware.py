"""The options of the commands about the core itself."""

from argparse import ArgumentParser
from pathlib import Path

from cnp.cli.options import add_shared


def add_demo(parser: ArgumentParser) -> None:
    add_shared(parser, "--target")


def add_verilog(parser: ArgumentParser) -> None:
    add_shared(parser, "--target")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to fill")


def add_synth(parser: ArgumentParser) -> None:
    add_shared(parser, "--target --json")


def add_selftest(parser: ArgumentParser) -> None:
    add_shared(parser, "--device", required=True)
    parser.add_argument("--mib", type=int, default=16, help="of memory to test addresses in (default: 16)")
