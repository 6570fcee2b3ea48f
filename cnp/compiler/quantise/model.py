"""Quantises an imported model, and measures the result against the model itself."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx

from cnp.compiler.quantise.accuracy import (
    LAYER_WORK,
    OUTPUT_WORK,
    Arrays,
    compare_layers,
    compare_outputs,
    spread,
)
from cnp.compiler.quantise.accuracy_check import Accuracy
from cnp.compiler.quantise.graph import quantise
from cnp.data.inputs import Sample
from cnp.data.samples import value_ranges
from cnp.graph.boundary import Boundary, open_session
from cnp.graph.fixed import FixedGraph
from cnp.graph.real import RealGraph
from cnp.reference import evaluate_real

ROUNDING_OPERATORS = {"QuantizeLinear", "DynamicQuantizeLinear"}
AMPLE_DB = 50.0
WORTHWHILE_DB = 2.0
FEW_SAMPLES = 8


def checked_quantiser(
    model: onnx.ModelProto, graph: RealGraph, boundary: Boundary, samples: Sequence[Sample], bits: int
) -> Callable[[RealGraph], tuple[FixedGraph, Accuracy]]:
    """A function that quantises `graph`, or one that computes the same, and holds it against `model`."""
    tensors = [boundary.to_device(sample) for sample in samples]
    compared, traced = spread(samples, graph, OUTPUT_WORK), spread(tensors, graph, LAYER_WORK)
    rounds = model_rounds(model)
    expected, doubts = _float_outputs(model, graph, boundary, compared)
    doubts += _calibration_doubts(samples, boundary)

    def attempt(real: RealGraph) -> tuple[FixedGraph, Accuracy]:
        fixed = quantise(real, tensors, bits, _integer_limits(boundary))
        outputs, saturated = compare_outputs(fixed, boundary, compared, expected)
        layers = compare_layers(real, fixed, traced)
        return fixed, Accuracy(outputs, layers, len(compared), saturated, bits, rounds, doubts)

    return attempt


def model_rounds(model: onnx.ModelProto) -> bool:
    return any(node.op_type in ROUNDING_OPERATORS for node in model.graph.node)


def run_in_float(model: onnx.ModelProto, names: list[str], samples: Sequence[Arrays]) -> list[Arrays]:
    session = open_session(model.SerializeToString())
    return [dict(zip(names, session.run(names, sample), strict=True)) for sample in samples]


def _float_outputs(
    model: onnx.ModelProto, graph: RealGraph, boundary: Boundary, samples: Sequence[Arrays]
) -> tuple[list[Arrays], list[str]]:
    """From the model itself, so that a fault of the importer shows too; or else why that cannot be."""
    names = [output.name for output in model.graph.output]
    try:
        return run_in_float(model, names, samples), []
    except Exception as error:  # onnxruntime's errors have no base of their own
        reason = " ".join(str(error).split())
    outputs: list[Arrays] = []
    for sample in samples:
        batch = {name: values[np.newaxis] for name, values in boundary.to_device(sample).items()}
        results = {name: values[0] for name, values in evaluate_real(graph, batch).items()}
        outputs.append(boundary.from_device(results, sample))
    return outputs, [f"only the rounding was checked, not the import, since onnxruntime failed: {reason}"]


def _calibration_doubts(samples: Sequence[Sample], boundary: Boundary) -> list[str]:
    ranges = value_ranges(samples)
    doubts = [
        f"input {name!r} is constant in the calibration data, so its range is a guess; give values that it "
        "really takes (for a recurrent state, those of a run)"
        for name in (feed.port.name for feed in boundary.feeds)
        if ranges[name][0] == ranges[name][1]
    ]
    batch = max((port.shape[0] for port in boundary.inputs if len(port.shape) == 4), default=1)
    if batch > 1:
        doubts.append(
            f"the model has a fixed batch of {batch}, so a sample is {batch} images, and is slower than they "
            "would be one at a time; export the model with a batch of 1"
        )
    if len(samples) * batch < FEW_SAMPLES:
        doubts.append(
            f"ranges taken from {len(samples)} calibration sample(s) may saturate on other inputs; give "
            "about 32 varied ones"
        )
    return doubts


def _integer_limits(boundary: Boundary) -> dict[str, tuple[int, int]]:
    limits: dict[str, tuple[int, int]] = {}
    for feed in boundary.feeds:
        dtype = feed.port.dtype
        if dtype.kind in "iub":
            extremes = (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
            limits |= dict.fromkeys(feed.tensors, extremes)
    return limits
