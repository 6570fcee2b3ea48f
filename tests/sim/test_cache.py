import subprocess
import sys
from pathlib import Path

import pytest

from cnp.hdl import convolver
from cnp.microcode import commands
from cnp.microcode.machine import Machine
from cnp.sim import BuildError, build, cache
from cnp.sim.verilate import Recipe, verilate

COUNTER = """
module counter(input clk, output reg [7:0] count = {start});
  always @(posedge clk) count <= count + 1;
endmodule
"""
MAIN = """
#include "Vtop.h"
int main() { Vtop top; top.clk = 0; top.eval(); top.clk = 1; top.eval(); return top.count; }
"""
MAKER = """
import sys, time
from pathlib import Path
from cnp.sim import cache

def make(folder):
    print("making", flush=True)
    (folder / "thing").write_text("half")
    time.sleep(float(sys.argv[1]))
    (folder / "thing").write_text("whole")
    return folder / "thing"

print(cache.provide(cache.entry("thing"), make).read_text())
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CNP_CACHE", str(tmp_path / "my cache é"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "my main.cpp").write_text(MAIN)
    return Recipe("counter", tmp_path / "my main.cpp")


def start_maker(seconds):
    return subprocess.Popen([sys.executable, "-c", MAKER, str(seconds)], stdout=subprocess.PIPE, text=True)


def test_a_file_counts_by_its_contents(tmp_path):
    for name, text in {"a": "same", "b": "same", "c": "other"}.items():
        (tmp_path / name).write_text(text)
    a, b, c = (cache.entry("thing", 1, tmp_path / name) for name in "abc")
    assert a == b != c != cache.entry("thing", 2, tmp_path / "c")


def test_the_verilog_is_filed_under_the_sources_of_the_hardware(monkeypatch):
    monkeypatch.setattr(cache, "entry", lambda *ingredients: ingredients)
    ingredients = build._verilog_entry(Machine())
    assert {Path(convolver.__file__), Path(commands.__file__)} <= set(ingredients)


def test_of_two_processes_one_builds():
    makers = [start_maker(0.5), start_maker(0.5)]
    assert sorted(maker.communicate()[0] for maker in makers) == ["making\nwhole\n", "whole\n"]


def test_a_killed_build_leaves_nothing_behind():
    with start_maker(600) as maker:
        assert maker.stdout.readline() == "making\n"
        maker.kill()
    assert not cache.entry("thing").exists()
    assert start_maker(0).communicate()[0] == "making\nwhole\n"


@pytest.mark.parametrize("damaged", [b"", b"who", b"whale", b"whole\0"])
@pytest.mark.parametrize("name", ["thing", "thing.sha256"])
def test_a_damaged_file_is_made_again_once(name, damaged):
    made = []

    def make(folder):
        made.append((folder / "thing").write_bytes(b"whole"))
        return folder / "thing"

    cache.provide(cache.entry("thing"), make).with_name(name).write_bytes(damaged)
    assert [cache.provide(cache.entry("thing"), make).read_bytes() for _ in range(2)] == [b"whole"] * 2
    assert len(made) == 2


def test_damaged_verilog_does_not_count_as_built():
    (path := build._verilog_entry(Machine())).parent.mkdir(parents=True)
    path.write_bytes(b"\xff")
    assert not build.is_built(Machine())


def test_an_unwritable_cache_names_the_cure(recipe, monkeypatch):
    monkeypatch.setenv("CNP_CACHE", str(recipe.main))
    with pytest.raises(BuildError, match="set CNP_CACHE"):
        verilate(COUNTER.format(start=0), "counter", recipe)


def test_a_missing_compiler_names_the_cure(recipe, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(BuildError, match=r"`no-such-compiler` was not found. Install g\+\+"):
        verilate(COUNTER.format(start=0), "counter", recipe)


@pytest.mark.slow  # compiles Verilator's runtime afresh
def test_a_build_among_spaces_follows_its_verilog(recipe, tmp_path, monkeypatch):
    (tmp_path / "my scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "my scratch"))
    for start in (4, 6):
        assert (
            subprocess.run([verilate(COUNTER.format(start=start), "counter", recipe)]).returncode == start + 1
        )
    with pytest.raises(BuildError, match="syntax error"):
        verilate("module counter(;", "counter", recipe)
