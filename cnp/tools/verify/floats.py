"""The reference beside the float model that its program was compiled from."""

from collections.abc import Sequence
from pathlib import Path

from cnp.compiler.importer.feedback import with_states
from cnp.compiler.pipeline import read_model
from cnp.compiler.quantise.accuracy import Yardstick, run_fixed
from cnp.compiler.quantise.accuracy_check import USABLE, figure
from cnp.compiler.quantise.model import model_rounds, run_in_float
from cnp.compiler.quantise.parts import result_parts
from cnp.data.inputs import Sample
from cnp.microcode.errors import CnpError
from cnp.program.program import Program
from cnp.tools.verify.results import Result


def compare_with_float(program: Program, source: Path, samples: Sequence[Sample]) -> tuple[str, Result]:
    """The figures for people, and a result that fails where the compiler would refuse the program."""
    model = read_model(source).model
    try:
        expected = run_in_float(
            model, program.boundary, with_states(model, samples, program.boundary.feedback)
        )
    except Exception as error:  # onnxruntime's errors have no base of their own
        raise CnpError(
            f"onnxruntime cannot run {source} with the program's inputs and outputs; give the model that it "
            f"was compiled from, or verify the program alone ({' '.join(str(error).split())})"
        ) from error
    bits = 8 if model_rounds(model) else min(tensor.bits for tensor in program.graph.tensors.values())
    found, saturated = run_fixed(program.graph, program.boundary, samples)
    # A result within one of the model's functions has no name there, and is judged by what follows it.
    parts = result_parts(program.graph, program.boundary, bits)
    parts = {name: each for name, each in parts.items() if name in expected[0]}
    outputs, threshold = Yardstick(parts, program.boundary, expected, bits).measure(found), USABLE[bits]
    failures = [
        f"the reference is too far from float: {figure(output)}, under {threshold.demand(output)}; "
        "check that this is the program's own model, and that the inputs are like the calibration data"
        for output in outputs
        if not threshold.passes(output)
    ]
    figures = "; ".join([*map(figure, outputs), f"{saturated:,} values saturated after the inputs"])
    return figures, Result("float", "\n".join(failures))
