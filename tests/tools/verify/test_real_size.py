"""The random networks of real size: what they cover, and how a refusal is judged."""

from pathlib import Path

import pytest

from cnp.boards.targets import load_target
from cnp.cli import main
from cnp.compiler.tiling.search import LimitError
from cnp.microcode import datapath
from cnp.microcode.commands import LAYER, PASS, TILE, TRANSFER
from cnp.tools.verify import cases
from cnp.tools.verify.cases import RandomCase
from cnp.tools.verify.large import LargeMaker, large_graph
from cnp.tools.verify.limits import limits

TARGET = str(Path(__file__).parent / "targets" / "four.toml")
MACHINE = load_target(TARGET).machine
KINDS = list(LargeMaker(0, MACHINE).kinds())


def case(name, past):
    seed = next(n for n, kind in enumerate(KINDS) if name in kind) + len(KINDS) * past
    return RandomCase(TARGET, MACHINE, seed, real_size=True)


def test_every_field_and_buffer_has_a_kind_of_network_that_strains_it():
    """Small networks fill the flags and the fields of a few bits."""
    fields = {f"{r.name}.{f.name}" for r in (TRANSFER, LAYER, TILE, PASS) for f in r.fields if f.bits > 3}
    buffers = {
        name for name in vars(datapath) if name.endswith(("DEPTH", "BEATS", "BYTES", "BURSTS", "TABLES"))
    }
    assert fields | buffers <= {name for kind in KINDS for name in kind.split()}


def test_the_limits_follow_the_tables(monkeypatch):
    monkeypatch.setattr(datapath, "ACCUMULATOR_DEPTH", 777)
    assert [limit.most for limit in limits(MACHINE) if limit.names == "ACCUMULATOR_DEPTH"] == [777]


def test_some_networks_are_deep_wide_large_or_long_concatenations():
    deep, wide, large, joined = (
        large_graph(case(name, 1).seed, MACHINE) for name in ("deep", "wide", "picture", "concatenation")
    )
    assert len(deep.layers) >= 300
    assert max(tensor.shape.channels for tensor in wide.tensors.values()) >= 1000
    assert large.tensors[large.inputs[0]].shape[:2] == (641, 641)
    assert len(joined.layers) > 128


@pytest.mark.parametrize("past", [0, 1])
@pytest.mark.parametrize(
    "name",
    ["tile.rows", "tile.left", "transfer.runs", "layer.stride", "ACCUMULATOR_DEPTH", "SUBSAMPLE_DEPTH"],
)
def test_a_quick_slice(name, past):
    assert case(name, past).judge().failure == ""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_each_limit_and_one_past_it(seed):
    assert RandomCase(TARGET, MACHINE, seed, real_size=True).judge().failure == ""


def test_a_refusal_past_a_stated_limit_passes_and_can_be_in_a_baseline(capsys, tmp_path):
    refused = next(each for turn in (1, 3, 5) if (each := case("maximum", turn)).judge().refused)
    words = refused.command.split()[1:]
    for option in ("--save-baseline", "--baseline"):
        assert not main([*words, option, str(tmp_path / "baseline.npz")])
        assert "past a stated limit" in capsys.readouterr().out


def test_any_other_refusal_fails_with_a_reproducer(monkeypatch):
    def refuse(*_):
        raise LimitError("too large")

    monkeypatch.setattr(cases, "schedule", refuse)
    failure = case("ACCUMULATOR_DEPTH", 0).run().failure
    assert "too large" in failure
    assert "--real-size" in failure.splitlines()[-1]


def test_the_size_of_small_networks_does_not_apply(capsys):
    assert main(["verify", "--real-size", "--size", "500"])
    assert "--size is for small networks" in capsys.readouterr().err
