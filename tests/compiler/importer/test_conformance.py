"""ONNX's own cases for every listed operator, through the quantiser and the reference."""

import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from cnp.compiler.importer import ModelError, UnsupportedModel
from cnp.compiler.importer.operators import RULES
from cnp.compiler.passes import quantise_model
from cnp.compiler.quantise.accuracy import run_fixed
from cnp.compiler.quantise.accuracy_check import AccuracyError
from cnp.microcode.errors import CnpError

MANUAL = Path(__file__).parents[3] / "docs" / "operators.md"
TOLERANCE = 0.002  # of the largest expected value


def with_constant_weights(case):
    """The case's model, its remaining inputs, and its expected outputs."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    (node,) = model.graph.node
    inputs, outputs = (
        [
            onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else np.asarray(each)
            for each in arrays
        ]
        for arrays in case.data_sets[0]
    )
    takes = (
        (lambda index: index == 0)
        if node.op_type in ("MatMul", "Gemm", "Einsum")
        else RULES[node.op_type].takes
    )
    computed = {name for index, name in enumerate(node.input) if takes(index)}
    sample = {}
    for info, array in zip(list(model.graph.input), inputs, strict=True):
        if info.name in computed:
            sample[info.name] = array
        else:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, info.name))
    return model, sample, outputs


def outcome(imported, case):
    if not all(info.type.HasField("tensor_type") for info in case.model.graph.input):
        return "Inputs and outputs must be tensors of plain numbers."
    model, sample, outputs = with_constant_weights(case)
    try:
        network = imported(model, sample)
    except UnsupportedModel as error:
        (reason,) = error.reasons.values()
        return reason.partition(". ")[0].removesuffix(".") + "."
    except ModelError as error:
        if "computes nothing" in str(error):
            return "An output must depend on an input."
        assert "not a tensor of plain numbers" in str(error)
        return "Inputs and outputs must be tensors of plain numbers."
    if not all(np.isfinite(array).all() for array in sample.values()):
        return "Inputs must be finite."
    assert not network.boundary.host_ops
    try:
        results = network.in_fixed_point()
    except CnpError as error:
        assert "calibration data is constant" in str(error)
        return "Calibration data must not be constant."
    for want, got in zip(outputs, results.values(), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if not is_close(got, want):
            return with_more_precision(model, network, sample, outputs)
    return "passed"


def is_close(got, want, tolerance=TOLERANCE):
    want, rounding = want.astype(float), 1 if got.dtype.kind in "iu" else 1e-6
    return np.abs(got - want).max() <= max(rounding, tolerance * np.abs(want).max())


def with_more_precision(model, network, sample, outputs):
    graph, boundary, accuracy, _ = quantise_model(model, network.graph, network.boundary, [sample], 16)
    try:
        accuracy.require_usable()
    except AccuracyError:
        return "Fixed point must come close to the model on the calibration data."
    ((results,), _) = run_fixed(graph, boundary, [sample])
    pairs = [(results[port.name], want) for port, want in zip(boundary.outputs, outputs, strict=True)]
    assert all(is_close(*pair, tolerance=0.01) for pair in pairs)
    return "passed" if all(is_close(*pair) for pair in pairs) else "Compiles, and is within 1%."


@pytest.fixture(scope="module")
def outcomes(imported):
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    results = {}
    for case in cases:
        nodes = case.model.graph.node
        if (
            len(nodes) == 1
            and nodes[0].op_type in RULES
            and not nodes[0].domain
            and "_expanded" not in case.name
        ):
            try:
                results[case.name] = nodes[0].op_type, outcome(imported, case)
            except (Exception, pytest.fail.Exception) as error:
                results[case.name] = nodes[0].op_type, error
    return results


def test_no_case_is_wrong(outcomes):
    assert {name: result for name, (_, result) in outcomes.items() if not isinstance(result, str)} == {}


def test_every_operator_with_a_case_passes_one(outcomes):
    kinds = {kind for kind, _ in outcomes.values()}
    passed = {kind for kind, result in outcomes.values() if result == "passed"}
    assert kinds - passed <= {"Cast"}  # its cases between plain types all hold a NaN


def test_every_refusal_is_a_documented_limit(outcomes):
    manual = " ".join(MANUAL.read_text(encoding="utf-8").split())
    reasons = {result for _, result in outcomes.values() if isinstance(result, str)} - {"passed"}
    assert {reason for reason in reasons if reason not in manual} == set()


def test_the_manual_gives_the_counts(outcomes):
    manual = MANUAL.read_text(encoding="utf-8")
    if f"onnx {onnx.__version__}" not in manual:
        pytest.skip("each release of onnx has its own cases")
    counts = Counter(str(result) for _, result in outcomes.values())
    rows = [
        f"| {'Passed' if result == 'passed' else result} | {count} |"
        for result, count in counts.most_common()
    ]
    assert "\n".join([*rows, f"| All | {len(outcomes)} |"]) in manual
