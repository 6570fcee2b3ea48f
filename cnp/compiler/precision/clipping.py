"""Terms for any layer: its results clipped to a small range, and what lies beyond the range before."""

from dataclasses import replace

import numpy as np

from cnp.compiler.precision.terms import EVERYTHING, ROOM, Terms, copy
from cnp.compiler.quantise.calibration import Doubles
from cnp.graph.geometry import View
from cnp.graph.real import RealLayer
from cnp.graph.wiring import with_geometry
from cnp.microcode.arithmetic import Function

RATIO = 16  # between the ranges of neighbouring terms


def write_clipped(terms: Terms, layer: RealLayer, level: int, usual: Doubles) -> None:
    """The whole result is there already. The layer is computed again for each level."""
    if not level:
        return
    shape = layer.geometry.result_shape
    reaches = [*(usual / RATIO ** (level - n) for n in range(level)), ROOM * usual]
    for n, target in enumerate(terms.targets(layer, reaches)):
        version = layer.geometry.target
        if n < level:
            version = View(terms.new(target.tensor, shape)) if n else target
            low, high = (np.clip(each, -reaches[n], reaches[n]) for each in (layer.low, layer.high))
            clipped = replace(with_geometry(layer, target=version), low=low, high=high, usual=usual)
            terms.compute(clipped, (low, high) if layer.function == Function.IDENTITY else EVERYTHING, usual)
        if n:
            rest = replace(copy(layer, version, shape, target), usual=usual)
            terms.layers += _beyond(terms, rest, reaches[n - 1], np.min(layer.low) >= 0)


def _beyond(terms: Terms, rest: RealLayer, limit: Doubles, never_negative: bool) -> list[RealLayer]:
    """What the copy `rest` gives, less its part from -limit to limit."""
    if never_negative:
        return [replace(rest, bias=-limit, low=0.0)]
    within = View(terms.new(rest.geometry.target.tensor, rest.geometry.result_shape))
    return [
        replace(with_geometry(rest, target=within), low=-limit, high=limit),
        replace(with_geometry(rest, operand=within), gain=-np.ones_like(limit)),
    ]
