"""Quantises an imported model, and measures the result against the model itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from cnp.compiler.quantise.accuracy import Arrays, Yardstick, decibels, host_arrays, run_fixed
from cnp.compiler.quantise.accuracy_check import GOOD, Accuracy
from cnp.compiler.quantise.calibration import Calibration, batch_size, calibrate
from cnp.compiler.quantise.graph import round_graph
from cnp.compiler.quantise.layer_errors import compare_layers
from cnp.compiler.quantise.parts import Parts, result_parts
from cnp.data.inputs import Sample
from cnp.data.lazy import Lazy
from cnp.data.samples import value_ranges
from cnp.graph.boundary import Boundary, open_session
from cnp.graph.fixed import FixedGraph
from cnp.graph.real import RealGraph
from cnp.microcode.arithmetic import ACTIVATION_BITS, Function
from cnp.microcode.errors import CnpError
from cnp.reference import evaluate_real

ROUNDING_OPERATORS = {"QuantizeLinear", "DynamicQuantizeLinear"}
FEW_SAMPLES = 8
MOST_SAMPLES = 32
TRIAL_STEPS = 320  # of a loop, after which a quick check starts again from the state in float
HELD_OUT = 4  # or an eighth of the samples that are compared, if as many as FEW_SAMPLES remain
HELD_OUT_LOSS = 10  # decibels, below GOOD and below what they had when they set the ranges
OUTPUT_WORK = 1e10  # multiply-accumulates that comparing more than FEW_SAMPLES may take, about
LAYER_WORK = 5e8
VALUE_WORK = 50  # multiply-accumulates that take as long as post-processing does for one value
DIMMINGS = (3, 8, 20, 24, 28, 32)  # typical samples are also tried with so much less contrast


@dataclass(frozen=True, eq=False)
class Attempt:
    checker: "Checker"
    real: RealGraph
    boundary: Boundary
    seen: Calibration
    fixed: FixedGraph
    accuracy: Accuracy
    badness: list[float]  # of each sample that is compared
    seen_in_others: Calibration  # without the samples that are held out


class Checker:
    """Quantises `graph`, or one that computes the same, and holds it against `model`."""

    yardstick: Yardstick  # from the first attempt on, so that all are judged alike

    def __init__(
        self,
        model: onnx.ModelProto,
        graph: RealGraph,
        boundary: Boundary,
        samples: Sequence[Sample],
        bits: int,
    ) -> None:
        self.model, self.samples, self.bits, self.rounds = model, samples, bits, model_rounds(model)
        # In a loop, error piles up from step to step, so all are compared.
        numbers = (
            range(len(samples)) if graph.feedback else _spread(len(samples), graph, OUTPUT_WORK, FEW_SAMPLES)
        )
        self.count = len(numbers)
        held = max(HELD_OUT, self.count // 8) * (len(samples) >= FEW_SAMPLES + HELD_OUT)
        self.held_out = numbers[self.count - held :]
        self.compared = [samples[number] for number in numbers]
        self.names = [f"sample {number}" for number in numbers]
        if bits == ACTIVATION_BITS and not (self.rounds or graph.feedback) and _normalises(graph):
            contrasts = [float(sum(np.std(each) for each in sample.values())) for sample in self.compared]
            typical = np.resize(np.argsort(contrasts)[len(contrasts) // 2 :], len(DIMMINGS))
            for number, dimming in zip(typical, DIMMINGS, strict=True):
                self.names.append(f"{self.names[number]} with 1/{dimming} of its contrast")
                self.compared.append(
                    {name: _dimmed(each, dimming) for name, each in self.compared[number].items()}
                )
        self.span = len(self.compared)  # steps of a loop that run on from one state in float
        if graph.feedback:
            self.span = min(max(TRIAL_STEPS, math.ceil(self.count / batch_size(graph))), self.count)
        self.expected, self.doubts = _float_arrays(model, graph, boundary, self.compared)
        self.doubts += _calibration_doubts(samples, boundary)
        self.parts: dict[str, Parts] = {}

    def with_results(self, graph: RealGraph, boundary: Boundary) -> Attempt:
        """For a device that hands other results to the host. Outputs keep their parts."""
        checker = Checker(self.model, graph, boundary, self.samples, self.bits)
        checker.span = self.span if graph.feedback else checker.span
        checker.parts = {
            port.name: self.parts[port.name] for port in boundary.outputs if port.name in self.parts
        }
        return checker.attempt(graph, boundary)

    def attempt(self, real: RealGraph, boundary: Boundary) -> Attempt:
        def tensors(numbers: Sequence[int]) -> Sequence[Arrays]:
            return Lazy(
                lambda n: boundary.to_device(self.samples[n] if n >= 0 else self.compared[n]), numbers
            )

        every = [*range(len(self.samples)), *range(self.count - len(self.compared), 0)]  # and the dim ones
        others = calibrate(real, tensors([n for n in every if n not in self.held_out]))
        seen = calibrate(real, tensors(self.held_out), others) if self.held_out else others
        fixed = round_graph(real, seen, self.bits, _integer_limits(boundary))
        found, saturated = run_fixed(fixed, boundary, self.compared, self.span)
        if not hasattr(self, "yardstick"):
            bits = 8 if self.rounds else self.bits
            self.parts |= result_parts(fixed, boundary, bits)
            self.yardstick = Yardstick(self.parts, boundary, self.expected, bits)
        badness = [self.yardstick.badness(*each) for each in enumerate(found)]
        outputs = self.yardstick.measure(found, self.names)
        layers = compare_layers(real, fixed, tensors(_spread(len(self.samples), real, LAYER_WORK, 1)))
        accuracy = Accuracy(outputs, layers, self.count, saturated, self.bits, self.rounds, self.doubts)
        return Attempt(self, real, boundary, seen, fixed, accuracy, badness, others)

    def with_held_out(self, attempt: Attempt) -> Accuracy:
        """Also runs some samples with the ranges that the others set, as a new input will be run."""
        numbers, doubts = range(self.count - len(self.held_out), self.count), []
        if not numbers:
            return attempt.accuracy
        try:
            fixed = round_graph(
                attempt.real, attempt.seen_in_others, self.bits, _integer_limits(attempt.boundary)
            )
        except CnpError as error:
            return replace(
                attempt.accuracy, doubts=[*self.doubts, f"without {len(numbers)} samples, {error}"]
            )
        found, _ = run_fixed(fixed, attempt.boundary, [self.compared[number] for number in numbers])
        for number, unseen in zip(numbers, found, strict=True):
            figure = decibels(1, self.yardstick.badness(number, unseen))
            least = min(GOOD[self.yardstick.bits].decibels, decibels(1, attempt.badness[number]))
            if figure + HELD_OUT_LOSS < least:
                doubts = [
                    f"{self.names[number]} has {figure:.1f} dB with the ranges that the others set, so new "
                    "inputs may fare as badly; give more, and more varied, calibration samples"
                ]
        return replace(attempt.accuracy, doubts=self.doubts + doubts)


def model_rounds(model: onnx.ModelProto) -> bool:
    return any(node.op_type in ROUNDING_OPERATORS for node in model.graph.node)


def run_in_float(model: onnx.ModelProto, boundary: Boundary, samples: Sequence[Arrays]) -> list[Arrays]:
    """The model's outputs, and those of its tensors that the device hands to the host."""
    outputs = [port.name for port in boundary.outputs]
    made = {name for node in model.graph.node for name in node.output} - {
        each.name for each in model.graph.output
    }
    inner = [each.port.name for each in boundary.results if each.port.name in made]
    more = onnx.ModelProto(graph=onnx.GraphProto(output=map(onnx.helper.make_empty_tensor_value_info, inner)))
    session = open_session(model.SerializeToString() + more.SerializeToString())  # joined messages merge
    names = list(dict.fromkeys(outputs + inner))
    return [dict(zip(names, session.run(names, sample), strict=True)) for sample in samples]


def _float_arrays(
    model: onnx.ModelProto, graph: RealGraph, boundary: Boundary, samples: Sequence[Arrays]
) -> tuple[list[Arrays], list[str]]:
    """From the model itself, so that a fault of the importer shows too; or else why that cannot be."""
    found: list[Arrays] = [{} for _ in samples]
    doubts = []
    try:
        found = run_in_float(model, boundary, samples)
    except Exception as error:  # onnxruntime's errors have no base of their own
        reason = " ".join(str(error).split())
        doubts.append(f"only the rounding was checked, not the import, since onnxruntime failed: {reason}")
    if doubts or any(each.port.name not in found[0] for each in boundary.results):  # one within a function
        for number, sample in enumerate(samples):
            batch = {name: values[np.newaxis] for name, values in boundary.to_device(sample).items()}
            results = {name: values[0] for name, values in evaluate_real(graph, batch).items()}
            found[number] = {**host_arrays(boundary, results, sample), **found[number]}
    return found, doubts


def _spread(total: int, graph: RealGraph, work: float, least: int) -> list[int]:
    """The numbers of as many samples as that much work allows, evenly spaced."""
    each = sum(
        math.prod(layer.geometry.size) * (layer.weights.size + VALUE_WORK * layer.geometry.channels)
        for layer in graph.layers
    )
    count = min(max(int(work / max(each, 1)), least), MOST_SAMPLES, total)
    return [index * total // count for index in range(count)]


def _normalises(graph: RealGraph) -> bool:
    """Whether it divides many values by one root. It then magnifies a faint input, and its rounding too."""
    roots: dict[str, int] = {}  # how many each tensor holds, or how many reciprocals of them
    for layer in graph.layers:
        geometry, count = layer.geometry, math.prod(layer.geometry.result_shape)
        read = [roots[name] for name in geometry.reads if name in roots]
        if layer.function in (Function.QUOTIENT, Function.PRODUCT) and min(read, default=count) < count:
            return True
        if layer.function == Function.ROOT:
            roots[geometry.target.tensor] = count
        elif read and layer.weights[0].size == 1:
            roots[geometry.target.tensor] = min(read)
    return False


def _dimmed(values: np.ndarray, dimming: int) -> np.ndarray:
    dim = values.mean() + (values - values.mean()) / dimming
    return np.asarray(dim, values.dtype) if values.dtype.kind == "f" else values


def _calibration_doubts(samples: Sequence[Sample], boundary: Boundary) -> list[str]:
    ranges = value_ranges(samples)
    doubts = [
        f"input {name!r} is constant in the calibration data, so its range is a guess; give values that it "
        "really takes (or for a recurrent state, --feedback)"
        for name in (feed.port.name for feed in boundary.feeds)
        if ranges[name][0] == ranges[name][1] and name not in boundary.feedback.values()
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
