"""A program knows its own model from a retrained one."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import cnp
from cnp.cli import main
from cnp.compiler.passes import import_model
from cnp.compiler.precision.gating import split_gates
from cnp.compiler.quantise.graph import quantise
from cnp.tools.provenance import require_source
from cnp.tools.report.values import layer_errors
from cnp.tools.verify.models import random_model

STORED = Path(__file__).parents[1] / "stored"
REFUSAL = "not the one that the program was compiled from"
SHAPES = {
    **dict.fromkeys(("k1", "k2", "k3"), (4, 4, 3, 3)),
    **dict.fromkeys(("b1", "b2"), (4,)),
    **dict.fromkeys(("slope", "gamma"), (4, 1, 1)),
    **dict.fromkeys(("position", "after"), (1, 4, 4, 4)),
}
X = np.random.default_rng(1).normal(size=(8, 4, 10, 10)).astype(np.float32)


def model(changed=None):
    """With one array 1% larger, in its first channel."""
    made = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]> net (float[1, 4, 10, 10] x) => (float[1, 4, 4, 4] y) {
            a = Conv(x, k1, b1)  b = Tanh(a)  c = Conv(b, k2, b2)  d = PRelu(c, slope)
            [gated] e = Conv(d, k3)  f = HardSwish(e)  g = Mul(f, position)  h = Relu(g)  i = Mul(h, gamma)
            j = Softmax(i)  y = Mul(j, after)
        }""")
    rng = np.random.default_rng(0)
    for name, shape in SHAPES.items():
        values = rng.normal(0, 0.3, shape).astype(np.float32)
        values[0] *= 1.01 if name == changed else 1
        made.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return made


@pytest.fixture(scope="module")
def program():
    return replace(cnp.compile(model(), X).program, model_digest="")  # as the first release's have none


@pytest.mark.parametrize("name", SHAPES)
def test_a_small_change_to_any_array_is_seen(program, name):
    require_source(program, model())
    with pytest.raises(cnp.CnpError, match=REFUSAL):
        require_source(program, model(name))


def test_layers_that_the_compiler_added_are_no_difference(program):
    own, retrained = model(), model()
    real, boundary = import_model(own, {"x": X[:1].shape})
    samples = [{"x": each[None]} for each in X]
    gated = replace(program, graph=quantise(split_gates(real), list(map(boundary.to_device, samples))))
    assert len(gated.graph.layers) > len(real.layers)
    assert layer_errors(gated, own, samples)["gated"] > 40
    weights = onnx.numpy_helper.to_array(own.graph.initializer[2])
    retrained.graph.initializer[2].CopyFrom(onnx.numpy_helper.from_array(weights + np.float32(0.01), "k3"))
    with pytest.raises(cnp.CnpError, match="'gated' has other weights"):
        require_source(gated, retrained)


@pytest.mark.parametrize("seed", [*range(8), 48])  # 48 has a table whose argument is all operand
def test_no_model_is_refused_for_its_own_program(seed):
    own, sample = random_model(seed)
    network = cnp.compile(own, sample, state_bits=(16, 8)[seed % 2], allow_inaccurate=True)
    require_source(
        replace(network.program, model_digest="") if not network.accuracy.raised else network.program, own
    )


@pytest.mark.parametrize("line", ["report own.cnp outputs.npz -o page.html", "verify own.cnp outputs.npz"])
def test_the_commands_refuse_it_for_a_program_of_the_first_release(tmp_path, monkeypatch, capsys, line):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    Path("new.toml").write_text(re.sub(r"seed = \d+", "seed = 99", Path("description.toml").read_text()))
    assert main([*line.split(), "--model", "new.toml"]) == 1
    assert REFUSAL in capsys.readouterr().err and not Path("page.html").exists()


def test_a_program_with_raised_precision_knows_its_model(model_of):
    def normalising(gain):
        return model_of(
            "a = Conv(x, w)  b = LpNormalization<axis=1>(a)  y = Mul(b, g)",
            x=(1, 4, 10, 10),
            w=(4, 4, 1, 1),
            g=gain,
        )[0]

    network = cnp.compile(normalising(2.0), X)
    assert network.accuracy.raised
    resaved = normalising(2.0)
    resaved.producer_name = "another"
    assert min(layer_errors(network.program, resaved, [{"x": X[:1]}]).values()) > 40
    with pytest.raises(cnp.CnpError, match=REFUSAL):
        require_source(network.program, normalising(2.01))


def test_evaluate_refuses_it(program):
    with pytest.raises(cnp.CnpError, match=REFUSAL):
        cnp.evaluate(cnp.Network(program), model("k2"), {"x": X, "y": [0] * 8})
