import threading
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import cnp
from cnp.data.lazy import Lazy
from cnp.data.samples import read_samples
from cnp.runtime.backends import ReferenceBackend
from cnp.runtime.batch import run_batch, stream_batch


def test_outputs_have_the_models_names_layouts_and_types(
    classifier, classifier_file, classifier_inputs, caplog
):
    session = onnxruntime.InferenceSession(classifier_file)
    expected = session.run(["scores", "features"], {"image": classifier_inputs.astype(np.float32)})
    result = classifier(classifier_inputs, "reference")
    assert list(result.outputs) == ["scores", "features"]
    for got, want in zip(result.outputs.values(), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=5e-3, strict=True)
    assert (result.saturated, result.cycles, caplog.text) == (0, [], "")


@pytest.mark.parametrize("gain", [1, 255])
def test_the_rtl_equals_the_reference_in_order(classifier, classifier_inputs, gain):
    rtl, reference = (classifier(classifier_inputs * gain, backend) for backend in ("rtl", "reference"))
    np.testing.assert_equal(rtl.outputs, reference.outputs)
    assert rtl.saturated == reference.saturated
    assert len(rtl.cycles) == len(classifier_inputs)


def test_slower_memory_changes_only_the_cycles(classifier, classifier_inputs):
    timing = cnp.MemoryTiming(latency=200, outstanding=2, beat_interval=2)
    usual, slow = classifier(classifier_inputs[:1]), classifier(classifier_inputs[:1], timing=timing)
    np.testing.assert_equal(slow.outputs, usual.outputs)
    assert slow.cycles[0] > 2 * usual.cycles[0]
    with pytest.raises(cnp.CnpError, match="needs the rtl backend"):
        classifier(classifier_inputs, "reference", timing)


def test_inputs_far_above_the_calibrated_range_are_counted_and_named(classifier, classifier_inputs, caplog):
    result = classifier(classifier_inputs * 255, "reference")
    assert result.saturated > 0.9 * classifier_inputs.size
    assert "'image' ranges from 0 to 255, far from the calibrated range of 0 to 1" in caplog.text
    assert f"{result.saturated:,} values saturated" in caplog.text


def test_inputs_far_below_it_are_named(classifier, classifier_inputs, caplog):
    assert classifier(classifier_inputs / 255, "reference").saturated == 0
    assert "far from the calibrated range" in caplog.text


def test_the_reference_needs_no_new_schedule(classifier, classifier_inputs):
    earlier = cnp.Network(replace(classifier.program, fingerprint=42))
    result = earlier(classifier_inputs, "reference")
    assert result.program is earlier.program
    np.testing.assert_equal(result.outputs, classifier(classifier_inputs, "reference").outputs)


def test_workers_run_side_by_side_and_a_failure_stops_them(classifier, classifier_inputs):
    samples = read_samples(classifier_inputs, classifier.program.boundary.inputs)
    together, stopped = threading.Barrier(2, timeout=60), []

    class FailsOnZeros:
        workers = 2

        def run(self, inputs, stop):
            together.wait()
            if any(activations.any() for activations in inputs.values()):
                stopped.append(stop.wait(60))
            raise cnp.CnpError("failed")

    with pytest.raises(cnp.CnpError, match="failed"):
        run_batch(classifier.program, [{"image": 0 * samples[0]["image"]}, samples[1]], FailsOnZeros())
    assert stopped == [True]


def test_samples_are_taken_only_as_they_are_needed(classifier, classifier_inputs, monkeypatch):
    monkeypatch.setattr("cnp.runtime.batch.warn_of_ranges", lambda *_: None)
    taken, program = [], classifier.program
    samples = Lazy(lambda index: taken.append(index) or {"image": classifier_inputs[:1]}, range(100))
    ahead = [
        len(taken) - at for at, _ in enumerate(stream_batch(program, samples, ReferenceBackend(program)))
    ]
    assert len(ahead) == 100 and max(ahead) <= 3


def test_a_stream_gives_each_samples_result(classifier, classifier_inputs):
    scores = [result.outputs["scores"] for result in classifier.stream(classifier_inputs, "reference")]
    np.testing.assert_equal(
        np.concatenate(scores), classifier(classifier_inputs, "reference").outputs["scores"]
    )
