"""Writes a function of one argument as a sum of curves, each of which moves in one interval alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from cnp.compiler.precision.terms import EVERYTHING, Addend, Terms, Window, copy
from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.scales import HEADROOM
from cnp.compiler.quantise.tables import Curve, clipped_curve
from cnp.graph.geometry import View
from cnp.graph.real import RealLayer
from cnp.graph.wiring import with_geometry
from cnp.microcode.arithmetic import ACTIVATION_BITS, TABLE_SEGMENTS, Function

TAIL = 1 / 128  # of a gate, at either end
PROBES = np.sinh(np.linspace(-8, 8, 1 << 16))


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
    terms, least, most = [], arguments.min(), arguments.max()
    for low, high in pairwise([-np.inf, *choose_cuts(curve), np.inf]):
        start = 0.0 if low <= anchor < high else float(curve(np.clip([anchor], low, high))[0])
        piece = partial(_piece, curve, low, high, start)
        probes = np.linspace(np.clip(low, least, most), np.clip(high, least, most), TABLE_SEGMENTS + 1)
        reach = np.abs(piece(probes)).max() * (1 if high - low < np.inf else HEADROOM[ACTIVATION_BITS])
        terms.append(
            (replace(layer, curve=piece, interval=(low, high), low=-np.inf, high=np.inf), float(reach))
        )
    return sorted(terms, key=lambda term: term[1])


def _piece(curve: Curve, low: float, high: float, start: float, arguments: Doubles) -> Doubles:
    return (curve(arguments.astype(np.float64).clip(low, high)) - start).astype(arguments.dtype)


def write_pieces(
    terms: Terms, layer: RealLayer, pieces: Sequence[tuple[RealLayer, float]], window: Window, sums: Doubles
) -> None:
    for (piece, _), view in zip(pieces, terms.targets(layer, [reach for _, reach in pieces]), strict=True):
        _write_piece(terms, piece, view, window, sums)


def _write_piece(terms: Terms, piece: RealLayer, target: View, window: Window, sums: Doubles) -> None:
    low, high = piece.interval
    terms.compute(with_geometry(piece, target=target), (max(low, window[0]), min(high, window[1])), sums)


def write_gate(terms: Terms, layer: RealLayer, window: Window, sums: Doubles) -> None:
    shape, (fine, coarse) = layer.geometry.result_shape, terms.targets(layer, [TAIL, 1.0])
    addends, ones = [], np.ones(shape.channels)
    for piece, reach, gain in _gate_pieces(layer):
        view = View(terms.new(fine.tensor, shape)) if reach < 1 else coarse
        _write_piece(terms, piece, view, window, sums)
        addends.append(Addend(view, reach * abs(gain) * ones, gain * ones))
    rest = replace(
        copy(layer, coarse, shape, fine), bias=TAIL * ones, low=-TAIL, high=TAIL, usual=TAIL * ones
    )
    terms.compute(rest, EVERYTHING, TAIL, addends)


def is_gate(layer: RealLayer) -> bool:
    """Whether its curve rises smoothly from 0 to 1, as a sigmoid does."""
    if layer.function != Function.TABLE or layer.geometry.subsample.size != (1, 1):
        return False
    values = clipped_curve(layer, PROBES)
    tails = (
        np.count_nonzero((values > 0) & (values < TAIL)),
        np.count_nonzero((values < 1) & (values > 1 - TAIL)),
    )
    return bool(
        np.allclose(values[[0, -1]], [0, 1], 0, 1e-9) and (np.diff(values) >= 0).all() and min(tails) > 1
    )


def _gate_pieces(layer: RealLayer) -> list[tuple[RealLayer, float, float]]:
    """A curve that is exactly 0 or 1 in a gate's tails, so that a product with it is exact, and the tails.

    Each has a bound and a gain. The gate is the first curve, plus TAIL, plus all three times their gains.
    """
    curve = partial(clipped_curve, layer)
    values = curve(PROBES)
    low, high = np.interp([TAIL, 1 - TAIL], values, PROBES).tolist()
    plain = replace(layer, low=-np.inf, high=np.inf)
    middle = replace(
        plain,
        curve=lambda x: ((curve(x) - TAIL) / (1 - 2 * TAIL)).clip(0, 1),
        interval=(low, high),
        binary=True,
    )
    below = replace(plain, curve=lambda x: np.minimum(curve(x) - TAIL, 0), interval=(-np.inf, low))
    above = replace(plain, curve=lambda x: np.maximum(curve(x) - 1 + TAIL, 0), interval=(high, np.inf))
    return [
        (middle, 1.0, -2 * TAIL),
        (replace(below, binary=True), TAIL, 1.0),
        (replace(above, binary=True), TAIL, 1.0),
    ]
