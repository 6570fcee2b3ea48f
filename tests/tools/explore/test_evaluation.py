import json
from dataclasses import replace

import numpy as np
import pytest

import cnp
from cnp.apps.demo import DATA
from cnp.cli import main


def test_the_command_counts_right_answers(tmp_path, capsys):
    digits = np.load(DATA / "digits.npz")
    labels = np.tile(digits["y"], 2)
    labels[13] = 4
    np.savez(
        tmp_path / "test.npz", x=np.tile(np.uint8(np.rint(digits["x"][:, 0] * 255)), (2, 1, 1)), y=labels
    )
    assert main(["eval", str(DATA / "lenet.toml"), str(tmp_path / "test.npz"), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["float_accuracy"], figures["fixed_accuracy"], figures["agreement"]) == (0.95, 0.95, 1)
    assert figures["classes"]["4"]["fixed_accuracy"] == 2 / 3


def test_fixed_point_comes_from_the_program_and_float_from_the_model(
    classifier, classifier_file, classifier_inputs
):
    labels = classifier(classifier_inputs, "reference").outputs["scores"].argmax(axis=1)
    boundary = classifier.program.boundary
    results = [  # each class gets its neighbour's score
        replace(each, coordinates=(*each.coordinates[:2], np.roll(each.coordinates[2], 1)))
        for each in boundary.results
    ]
    spoilt = cnp.Network(replace(classifier.program, boundary=replace(boundary, results=results)))
    evaluation = cnp.evaluate(spoilt, classifier_file, {"x": classifier_inputs, "y": labels}, backend="rtl")
    assert (evaluation.float_accuracy, evaluation.fixed_accuracy, evaluation.agreement) == (1, 0, 0)


@pytest.mark.parametrize(
    ("labels", "message"), [([0] * 7, "7 labels for 8"), ([3] * 8, "classes are 0 to 2")]
)
def test_labels_that_do_not_suit(classifier, classifier_file, classifier_inputs, labels, message):
    with pytest.raises(cnp.CnpError, match=message):
        cnp.evaluate(classifier, classifier_file, {"x": classifier_inputs, "y": labels})
