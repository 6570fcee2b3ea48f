"""Writes a function of one argument as a sum of curves, each of which moves in one interval alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.scales import HEADROOM
from cnp.compiler.quantise.tables import Curve, clipped_curve
from cnp.graph.real import RealLayer
from cnp.graph.wiring import with_geometry
from cnp.microcode.arithmetic import ACTIVATION_BITS, Function


def as_curve(layer: RealLayer) -> RealLayer | None:
    """The same layer with a TABLE, if it has one or is a root or a square."""
    geometry, weight = layer.geometry, float(layer.weights.flat[0])
    if layer.function == Function.ROOT:
        return replace(layer, function=Function.TABLE, curve=lambda x: np.sqrt(np.maximum(x, 0)))
    plain = (
        geometry.depthwise and geometry.kernel == (1, 1) and not (layer.bias.any() or np.ptp(layer.weights))
    )
    if layer.function == Function.PRODUCT and geometry.source == geometry.operand and plain and weight:
        alone = with_geometry(layer, operand=None)
        return replace(alone, function=Function.TABLE, curve=lambda x: x * x / weight)
    return layer if layer.function == Function.TABLE else None


def curve_terms(
    layer: RealLayer, arguments: Doubles, choose_cuts: Callable[[Curve], list[float]]
) -> list[tuple[RealLayer, float]]:
    """The layers, each with a bound on its results; the smallest first.

    Where the curve is nearest to zero, only one of them is not zero.
    """
    curve = partial(clipped_curve, layer)
    anchor = arguments[np.abs(curve(arguments)).argmin()]
    terms = []
    for low, high in pairwise([-np.inf, *choose_cuts(curve), np.inf]):
        start = 0.0 if low <= anchor < high else float(curve(np.clip([anchor], low, high))[0])
        piece = partial(_piece, curve, low, high, start)
        probes = np.linspace(*np.clip([low, high], arguments.min(), arguments.max()), 257)
        reach = np.abs(piece(probes)).max() * (1 if high - low < np.inf else HEADROOM[ACTIVATION_BITS])
        terms.append(
            (replace(layer, curve=piece, interval=(low, high), low=-np.inf, high=np.inf), float(reach))
        )
    return sorted(terms, key=lambda term: term[1])


def _piece(curve: Curve, low: float, high: float, start: float, arguments: Doubles) -> Doubles:
    return (curve(arguments.astype(np.float64).clip(low, high)) - start).astype(arguments.dtype)
