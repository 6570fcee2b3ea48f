import re
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

import cnp
from cnp.cli import main
from cnp.tools.explore import sweep as sweeps
from cnp.tools.explore.plot import plot_sweep


def test_predictions_follow_the_machine_and_the_memory(classifier):
    found = cnp.sweep(classifier, convolvers=[16, 4], scratchpad_words=[1 << 17], beat_intervals=[1, 4])
    own, slow, large, _ = found.points
    assert own.cycles == classifier.program.executable.predicted_cycles
    assert slow.cycles > 1.5 * own.cycles
    assert (own.bytes_per_clock, slow.bytes_per_clock) == (8, 2)
    assert (own.fits, large.fits) == (None, False)
    assert large.area["dsp"] >= 16 * 49
    line = plot_sweep(found).axes[0].lines[0]
    assert line.get_xydata().tolist() == [[point.area["dsp"], point.cycles] for point in (own, large)]


def test_measured_cycles_are_those_of_a_run(classifier, classifier_inputs):
    axes = {"convolvers": [4], "scratchpad_words": [1 << 17], "beat_intervals": [3]}
    (point,) = cnp.sweep(classifier, measure=True, **axes).points
    assert [point.cycles] == classifier(
        classifier_inputs[:1], timing=cnp.MemoryTiming(beat_interval=3)
    ).cycles


@pytest.mark.parametrize(
    "axes",
    [{"convolvers": [0]}, {"scratchpad_words": [5000]}, {"bus_bits": []}, {"beat_intervals": range(1, 999)}],
)
def test_impossible_sweeps_are_refused(classifier, axes):
    with pytest.raises(cnp.CnpError):
        cnp.sweep(classifier, **axes)


def test_synthesised_areas_are_cached_listed_and_plotted(classifier, tmp_path, monkeypatch, capsys):
    area, calls = {"lut": 70_000, "ff": 9, "dsp": 55, "bram36": 20.5, "uram": 0}, []
    monkeypatch.setenv("CNP_CACHE", str(tmp_path))
    monkeypatch.setattr(sweeps, "open_executor", lambda _: ThreadPoolExecutor(1))
    monkeypatch.setattr(sweeps, "cached_core_verilog", repr)
    monkeypatch.setattr(sweeps, "synthesise_verilog", lambda *given: calls.append(given) or Mock(area=area))
    classifier.save(program := tmp_path / "net.cnp")
    for plot in (tmp_path / "first.svg", tmp_path / "second.svg"):
        assert main(["sweep", str(program), "--synth", "--convolvers", "1", "-o", str(plot)]) == 0
        assert re.search(r"70,000 +9 +55 +20.5 +no", capsys.readouterr().out)
        assert "LUTs" in plot.read_text()
    assert len(calls) == 2  # the two scratchpads


@pytest.mark.slow
def test_synthesis_gives_no_less_than_the_lower_bounds(classifier):
    axes = {"convolvers": [1], "scratchpad_words": [1 << 15], "beat_intervals": [1]}
    (least,), (whole,) = (cnp.sweep(classifier, synthesise=asked, **axes).points for asked in (False, True))
    assert whole.fits
    assert whole.area["lut"] > 1000
    assert all(whole.area[resource] >= bound for resource, bound in least.area.items())
