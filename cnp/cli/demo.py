"""`cnp demo`"""

import logging
from argparse import Namespace
from statistics import fmean

import numpy as np

from cnp.apps.demo import compile_demo
from cnp.cli.text import print_facts, program_facts, speed
from cnp.microcode.errors import CnpError

SHADES = np.array(list(" .+#"))
LETTER = (4, 2)  # the rows and columns of pixels that one letter covers
DIGITS_A_ROW = 5

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    log.info("Compiling LeNet for %s", options.target)
    demo = compile_demo(options.target)
    rtl, reference = demo.network(demo.digits, "rtl"), demo.network(demo.digits, "reference")
    (scores,), (expected,) = rtl.outputs.values(), reference.outputs.values()
    if not np.array_equal(scores, expected) or rtl.saturated != reference.saturated:
        raise CnpError("the RTL differs from the reference; if you changed either, run `make test`")
    classes = scores.reshape(len(demo.digits), -1).argmax(axis=1)
    pictures = [
        [*_draw(digit), f"RTL reads {found}" + ("" if found == label else f" ({label})")]
        for digit, found, label in zip(demo.digits, classes, demo.labels, strict=True)
    ]
    for first in range(0, len(pictures), DIGITS_A_ROW):
        for lines in zip(*pictures[first : first + DIGITS_A_ROW], strict=True):
            print("".join(line.center(16) for line in lines).rstrip())
    print()
    program = demo.network.program
    facts = program_facts(program)
    print_facts(
        {
            "Target": facts["Target"],
            "Network": f"LeNet: {facts['Network']}",
            "Classes": f"{np.sum(classes == demo.labels)} of {len(classes)} digits right",
            "Check": f"the RTL equals the reference bit for bit; {rtl.saturated} values saturated",
            "Measured": speed(program, fmean(rtl.cycles)),
        }
    )


def _draw(digit: np.ndarray) -> list[str]:
    pixels = np.squeeze(digit).astype(float)
    ink = (pixels - pixels.min()) / np.ptp(pixels)
    (high, wide), (rows, columns) = LETTER, np.floor_divide(ink.shape, LETTER)
    letters = ink[: rows * high, : columns * wide].reshape(rows, high, columns, wide).mean(axis=(1, 3))
    return ["".join(line) for line in SHADES[np.rint(np.sqrt(letters) * (len(SHADES) - 1)).astype(int)]]
