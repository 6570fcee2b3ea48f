"""The warnings about its inputs that everything which runs a program gives."""

import logging
from collections.abc import Sequence

from cnp.data.inputs import Sample
from cnp.data.samples import value_ranges
from cnp.program.program import Program

# How far an input's peak may lie from the calibrated one before it looks like a mistake of scale.
FAR_ABOVE = 4
FAR_BELOW = 50

log = logging.getLogger(__name__)


def warn_of_ranges(program: Program, samples: Sequence[Sample]) -> None:
    ranges = value_ranges(samples)
    for name, calibrated in program.calibrated.items():
        peak, calibrated_peak = max(map(abs, ranges[name])), max(map(abs, calibrated))
        if peak > FAR_ABOVE * calibrated_peak or 0 < peak < calibrated_peak / FAR_BELOW:
            log.warning(
                "the input %r ranges from %.4g to %.4g, far from the calibrated range of %.4g to %.4g; "
                "scale it as the calibration data were, or compile again with data like these",
                name,
                *ranges[name],
                *calibrated,
            )


def warn_of_saturation(count: int) -> None:
    if count:
        log.warning(
            "%s values saturated, so results may be off; if the inputs are scaled as the model "
            "expects, compile again with inputs like these among the calibration data",
            f"{count:,}",
        )
