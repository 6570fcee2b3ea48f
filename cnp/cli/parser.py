"""The list of commands."""

from argparse import Action, ArgumentParser, Namespace

from cnp.cli.options.applications import add_detect, add_label, add_read
from cnp.cli.options.exploring import add_bench, add_eval, add_report, add_sweep
from cnp.cli.options.hardware import add_demo, add_selftest, add_synth, add_verilog
from cnp.cli.options.programs import add_compile, add_export, add_inspect, add_run
from cnp.cli.options.verify import add_verify


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="cnp",
        description="An open ConvNet processor for Xilinx FPGAs, with its compiler and simulator.",
        epilog="Start with `cnp demo`. `cnp COMMAND --help` gives a command's options.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary, add_options in (
        ("demo", "Compile a LeNet and read handwritten digits with it in the RTL", add_demo),
        ("compile", "Compile an ONNX model or a description into a program", add_compile),
        ("run", "Run a program in the RTL, on a board or on the NumPy reference", add_run),
        ("inspect", "Show a program's layers, number formats, C source or commands", add_inspect),
        ("report", "Write a page on a run: cycles, roofline, timeline, memory, error, features", add_report),
        ("eval", "Measure a classifier's accuracy in float and in fixed point", add_eval),
        ("sweep", "Compare a program's cycles and area over many builds of the core", add_sweep),
        ("detect", "Find faces or other objects, over a pyramid that the core builds", add_detect),
        ("read", "Read a line of handwritten digits with the demo's LeNet", add_read),
        ("label", "Draw a segmentation network's classes over a photo", add_label),
        ("bench", "Measure cycles and the tools' times, of models or of a built-in suite", add_bench),
        ("selftest", "Test a board's link, registers and memory", add_selftest),
        ("export", "Write a program as C arrays, with a bare-metal driver", add_export),
        ("verify", "Compare the RTL with the reference, on your network or on random ones", add_verify),
        ("verilog", "Write the core as self-contained Verilog", add_verilog),
        ("project", "Write a project that builds a board's bitstream, and the core as IP", add_verilog),
        ("synth", "Estimate the core's area and logic delay with Yosys", add_synth),
    ):
        add_options(commands.add_parser(name, help=summary, description=f"{summary}."))
    return parser


class _Version(Action):
    def __call__(self, parser: ArgumentParser, namespace: Namespace, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("cnp", version("cnp"))
        parser.exit()
