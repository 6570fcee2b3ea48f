"""`cnp eval`"""

import json
import logging
from argparse import Namespace

import numpy as np

import cnp
from cnp.cli.compile import classes_from, preprocessing_from
from cnp.cli.text import print_facts, print_table
from cnp.compiler.importer import model_inputs
from cnp.compiler.pipeline import read_model
from cnp.data.labelled import read_labelled
from cnp.data.samples import image_files, pick
from cnp.tools.explore.evaluation import Evaluation, classify_all

CALIBRATED = 64  # samples of DATA, unless others are given
MOST_LISTED = 20  # classes

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    given = read_model(options.model)
    preprocessing = preprocessing_from(options) or given.preprocessing
    classes = classes_from(options) or given.classes
    data = read_labelled(options.data, model_inputs(given.model), preprocessing, classes)
    if preprocessing_from(options) and not (data.preprocessed or image_files(options.calibrate or [])):
        raise cnp.CnpError(
            f"the arrays in {options.data} are not uint8, so they would go in as they are, without your "
            "preprocessing; save pixels as uint8, or leave out --scale, --mean, --std and --bgr"
        )
    # At random, since any regular spacing may keep in step with the order of the classes.
    chosen = np.random.default_rng(0).permutation(len(data.samples))[:CALIBRATED]
    log.info("Compiling %s for %s", options.model, options.target)
    network = cnp.compile(
        given.model,
        options.calibrate or pick(data.samples, chosen.tolist()),
        target=options.target,
        state_bits=options.state_bits,
        preprocessing=preprocessing,
        allow_inaccurate=True,
    )
    evaluation = classify_all(network.program, given.model, data, options.backend, options.scheduler)
    if options.json:
        classes_figures = {label: _figures(part) for label, part in evaluation.by_class().items()}
        print(
            json.dumps(_figures(evaluation) | {"saturated": evaluation.saturated, "classes": classes_figures})
        )
    else:
        _print(evaluation)


def _figures(evaluation: Evaluation) -> dict[str, object]:
    return {
        "samples": len(evaluation.labels),
        "float_accuracy": evaluation.float_accuracy,
        "fixed_accuracy": evaluation.fixed_accuracy,
        "agreement": evaluation.agreement,
    }


def _print(whole: Evaluation) -> None:
    parts = whole.by_class()
    if len(parts) <= MOST_LISTED:
        names = dict(enumerate(whole.classes))
        rows = (
            (
                names.get(label, label),
                len(part.labels),
                f"{part.float_accuracy:.2%}",
                f"{part.fixed_accuracy:.2%}",
            )
            for label, part in parts.items()
        )
        print_table(("Class", "Samples", "Float", "Fixed point"), rows)
        print()
    points = 100 * (whole.fixed_accuracy - whole.float_accuracy)
    print_facts(
        {
            "Samples": f"{len(whole.labels):,}",
            "Float": f"{whole.float_accuracy:.2%} right",
            "Fixed point": f"{whole.fixed_accuracy:.2%} right ({points:+.2f} points)",
            "Agreement": f"{whole.agreement:.2%} get the same class",
            "Saturated": f"{whole.saturated:,} values",
        }
    )
