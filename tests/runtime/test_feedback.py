"""A state that is fed back, through Python, the command line and the tools."""

import subprocess

import numpy as np
import onnx
import pytest

import cnp
from cnp.cli import main
from cnp.runtime import board
from cnp.sim import Simulator

STEPS = np.random.default_rng(0).normal(size=(12, 2, 5, 6)).astype(np.float32)
BODY = "a = Conv<pads=[1,1,1,1]>(x_old, w)  b = Add(a, x)  new = Tanh(b)  c = Flatten(new)  y = MatMul(c, v)"
FEEDBACK = {"new": "x_old"}


@pytest.fixture(scope="module")
def model(model_of):
    weights = np.float32(np.random.default_rng(1).normal(0, 0.15, (2, 2, 3, 3)))
    made, _ = model_of(BODY, outputs="y new", x=(1, 2, 5, 6), x_old=(1, 2, 5, 6), w=weights, v=(60, 3))
    return made


@pytest.fixture(scope="module")
def compiled(model):
    return cnp.compile(model, STEPS, feedback=FEEDBACK)


@pytest.fixture
def network(compiled):
    return cnp.Network(compiled.program)


@pytest.fixture(scope="module")
def expected(compiled):
    return compiled(STEPS, "reference").outputs["y"]


@pytest.fixture
def files(model, compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "net.onnx")
    np.savez("steps.npz", x=STEPS)
    compiled.save("net.cnp")


@pytest.mark.parametrize("backend", ["reference", "rtl"])
def test_the_state_lasts_from_call_to_call_until_it_is_reset(network, expected, backend):
    parts = [network(part, backend).outputs["y"] for part in (STEPS[:2], STEPS[2:3])]
    stream = network.stream(STEPS[3:], backend)
    parts.append(next(stream).outputs["y"])
    stream.close()
    parts.append(network(STEPS[4:5], backend).outputs["y"])
    np.testing.assert_array_equal(np.concatenate(parts), expected[:5])
    assert (network(STEPS[:1], backend).outputs["y"] != expected[:1]).all()
    network.reset()
    np.testing.assert_array_equal(network(STEPS[:2], backend).outputs["y"], expected[:2])


def test_on_a_board_only_the_samples_and_the_outputs_cross_the_link(network, expected, monkeypatch):
    monkeypatch.setattr(board, "open_link", lambda name: Simulator(network.program.machine))
    with cnp.Board("port") as opened:
        first = network(STEPS[:1], device=opened).outputs["y"]
        written, write = [], opened.link.write_memory
        monkeypatch.setattr(
            opened.link, "write_memory", lambda at, data: (written.append(len(data)), write(at, data))
        )
        later = network(STEPS[1:3], device=opened).outputs["y"]
        np.testing.assert_array_equal(np.concatenate([first, later]), expected[:3])
        assert written == [2 * STEPS[0].size] * 2
        network.reset()
        np.testing.assert_array_equal(network(STEPS[:1], device=opened).outputs["y"], first)


def test_a_state_larger_than_the_scratchpad_is_not_overwritten_too_soon(model_of):
    shape = (1, 4, 96, 96)
    large, _ = model_of(
        "a = Conv<pads=[1,1,1,1]>(x_old, w)  y = Add(a, x)", x=shape, x_old=shape, w=(4, 4, 3, 3)
    )
    steps = np.random.default_rng(0).normal(size=(3, *shape[1:]))
    network = cnp.compile(large, steps, feedback={"y": "x_old"}, target="arty-a7-35")
    assert network.program.machine.scratchpad_words < 2 * steps[0].size
    np.testing.assert_equal(network(steps, "rtl").outputs, network(steps, "reference").outputs)


def test_the_command_line_compiles_runs_and_resets(files, expected, capsys):
    assert (
        main(["compile", "net.onnx", "--feedback", "new=x_old", "--calibrate", "steps.npz", "-o", "own.cnp"])
        == 0
    )
    assert "'new' to 'x_old'" in capsys.readouterr().out
    assert main(["compile", "own.cnp", "--target", "arty-a7-35", "-o", "moved.cnp"]) == 0
    assert main(["run", "moved.cnp", "steps.npz", "-o", "out.npz"]) == 0
    np.testing.assert_array_equal(np.load("out.npz")["y"], expected)
    np.savez("twice.npz", x=np.concatenate([STEPS[:3]] * 2))
    assert main(["run", "own.cnp", "twice.npz", "--reset-every", "3", "-o", "out.npz"]) == 0
    np.testing.assert_array_equal(np.load("out.npz")["y"], np.concatenate([expected[:3]] * 2))


def test_the_tools_follow_the_sequence(files, network, model, expected, capsys):
    assert main(["verify", "net.cnp", "steps.npz", "--model", "net.onnx", "--testbench", "bench"]) == 0
    assert "equals the reference on 12 of 12" in capsys.readouterr().out
    report = cnp.make_report(network, STEPS, model)
    assert report.exact and min(report.decibels.values()) > 60
    evaluation = cnp.evaluate(network, model, {"x": STEPS, "labels": expected.argmax(1)})
    assert evaluation.fixed_accuracy == evaluation.float_accuracy == 1


@pytest.mark.slow
def test_an_exported_testbench_starts_from_its_state(files):
    assert main(["verify", "net.cnp", "steps.npz", "--testbench", "bench"]) == 0
    script = "iverilog -o tb cnp_tb.v cnp_core.v && vvp tb"
    assert "PASS" in subprocess.run(script, shell=True, cwd="bench", capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("feedback", "message"),
    [
        ({"x_old": "new"}, r"names the output 'x_old', but the model's are \['y', 'new'\]"),
        ({"new": "old"}, "names the input 'old'"),
        ({"y": "x_old"}, r"'y' is float32 \[1, 3\], so it cannot feed 'x_old'"),
        ({"y": "x_old", "new": "x_old"}, "more than one output"),
        ({"y": "x", "new": "x_old"}, "every input is fed back"),
    ],
)
def test_a_wrong_pair_is_refused(model, feedback, message):
    with pytest.raises(cnp.CnpError, match=message):
        cnp.compile(model, STEPS, feedback=feedback)


def test_a_state_that_the_device_cannot_compute_is_refused(model_of):
    looped, _ = model_of("a = Add(x_old, x)  y = Floor(a)", named=True, x=(1, 3), x_old=(1, 3))
    with pytest.raises(cnp.CnpError, match="Floor 'y'"):
        cnp.compile(looped, STEPS[:, 0, 0, :3], feedback={"y": "x_old"})


def test_only_a_state_can_be_reset(classifier, classifier_inputs):
    with pytest.raises(cnp.CnpError, match="compiled with --feedback"):
        classifier(classifier_inputs, "reference", reset_every=2)
