"""The reference beside the float model that its program was compiled from."""

from collections.abc import Sequence
from pathlib import Path

from cnp.compiler.pipeline import read_model
from cnp.compiler.quantise.accuracy import compare_outputs
from cnp.compiler.quantise.accuracy_check import USABLE, figure
from cnp.compiler.quantise.model import model_rounds, run_in_float
from cnp.data.inputs import Sample
from cnp.microcode.errors import CnpError
from cnp.program.program import Program
from cnp.tools.verify.results import Result


def compare_with_float(program: Program, source: Path, samples: Sequence[Sample]) -> tuple[str, Result]:
    """The figures for people, and a result that fails where the compiler would refuse the program."""
    model, names = read_model(source).model, [port.name for port in program.boundary.outputs]
    try:
        expected = run_in_float(model, names, samples)
    except Exception as error:  # onnxruntime's errors have no base of their own
        raise CnpError(
            f"onnxruntime cannot run {source} with the program's inputs and outputs; give the model that it "
            f"was compiled from, or verify the program alone ({' '.join(str(error).split())})"
        ) from error
    outputs, saturated = compare_outputs(program.graph, program.boundary, samples, expected)
    threshold = USABLE[
        8 if model_rounds(model) else min(tensor.bits for tensor in program.graph.tensors.values())
    ]
    failures = [
        f"the reference is too far from float: {figure(output)}, under {threshold.demand(output)}; "
        "check that this is the program's own model, and that the inputs are like the calibration data"
        for output in outputs
        if not threshold.passes(output)
    ]
    figures = "; ".join([*map(figure, outputs), f"{saturated:,} values saturated after the inputs"])
    return figures, Result("float", "\n".join(failures))
