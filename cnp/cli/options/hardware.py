"""The options of the commands about the core itself."""

from argparse import ArgumentParser

from cnp.cli.options import add_folder, add_shared


def add_demo(parser: ArgumentParser) -> None:
    add_shared(parser, "--target")


def add_verilog(parser: ArgumentParser) -> None:
    add_shared(parser, "--target")
    add_folder(parser)


def add_synth(parser: ArgumentParser) -> None:
    add_shared(parser, "--target --json")


def add_selftest(parser: ArgumentParser) -> None:
    add_shared(parser, "--device", required=True)
    parser.add_argument("--mib", type=int, default=16, help="of memory to test addresses in (default: 16)")
