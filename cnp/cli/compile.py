"""`cnp compile`"""

import logging
from argparse import Namespace
from itertools import chain

import cnp
from cnp.cli.options import given
from cnp.cli.text import print_facts, program_facts
from cnp.data.classes import read_classes

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    preprocessing, classes = preprocessing_from(options), classes_from(options)
    if len(feedback := dict(options.feedback)) < len(set(options.feedback)):
        raise cnp.CnpError("--feedback gives one output to two inputs; an output can feed only one")
    log.info("Compiling %s", options.model)
    network = cnp.compile(
        options.model,
        options.calibrate,
        target=options.target,
        state_bits=options.state_bits,
        preprocessing=preprocessing,
        classes=classes,
        allow_inaccurate=options.allow_inaccurate,
        feedback=feedback,
    )
    outputs = network.program.boundary.outputs
    if classes and not any(len(classes) in port.shape or port.dtype.kind in "iu" for port in outputs):
        log.warning("%s has %d names, but no output has so many classes", options.classes, len(classes))
    network.save(options.output)
    accuracy = network.accuracy.describe() if network.accuracy else f"the same bits as {options.model}"
    print_facts(program_facts(network.program) | {"Accuracy": accuracy})


def classes_from(options: Namespace) -> tuple[str, ...]:
    return read_classes(options.classes) if options.classes else ()


def preprocessing_from(options: Namespace) -> cnp.Preprocessing | None:
    settings = given(options, "scale", "mean", "std", "bgr", "fit")
    if settings.keys() == {"fit"}:
        raise cnp.CnpError("--fit is only a part of the preprocessing; give --scale, --mean or --std with it")
    for name in settings.keys() & {"mean", "std"}:
        settings[name] = tuple(chain(*settings[name]))
    return cnp.Preprocessing(**settings) if settings else None
