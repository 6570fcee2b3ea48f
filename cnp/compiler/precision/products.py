"""Products and quotients of terms. Each gives a tensor that has only terms, for a later layer to add up."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cnp.compiler.precision.terms import ROOM, SLACK, Terms, copy, linear
from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.scales import binary
from cnp.graph.geometry import Shape, View
from cnp.graph.real import RealLayer
from cnp.microcode.arithmetic import Function

MOST_BANDS = 5
BAND_RATIO = 8


def multiplied_out(terms: Terms, layer: RealLayer, usual: Doubles) -> str | None:
    """Every term of the source with every term of a factor, or with the whole of a divisor."""
    geometry, divides = layer.geometry, layer.function == Function.QUOTIENT
    assert geometry.operand
    sources, operands = terms.sources(layer), terms.read(geometry.operand, geometry.channels, divides)
    if len(sources) == len(operands) == 1:
        return None
    name = _new_sum(terms, layer, usual)
    for n, source in enumerate(sources):
        for operand in operands:
            term, bias = terms.add_term(name), layer.bias * (n == 0)
            bound = np.inf if divides else (source.reach + np.abs(bias)) * operand.reach
            term.reach[:] = np.minimum(bound, ROOM * usual)
            product = linear(
                layer, layer.weights, source=source.view, operand=operand.view, target=View(term.tensor)
            )
            terms.layers.append(replace(product, function=layer.function, bias=bias, usual=usual))
    terms.of[name].sort(key=lambda term: term.reach.max())
    return name


def divided_in_bands(terms: Terms, layer: RealLayer, usual: Doubles, least: float) -> str:
    """For a divisor d that has terms, and was seen down to `least`, which is above zero.

    Band k divides x, clipped to what a quotient in range allows, by d clipped to L[k-1]..L[k]. Less x / L[k]
    for all but the last, the bands cancel except for the one that holds d. Each has scales of its own.
    """
    geometry, name = layer.geometry, _new_sum(terms, layer, usual)
    operand = geometry.operand
    assert operand
    shape = Shape(*geometry.size, geometry.channels)
    rows, columns = (size if step else 1 for size, step in zip(geometry.size, operand.step, strict=True))
    divisors, moving = (
        Shape(rows, columns, shape.channels),
        replace(operand, step=(operand.step[0] or 1, operand.step[1] or 1)),
    )
    (whole,) = terms.read(operand, shape.channels, whole=True)
    peak = whole.reach / ROOM
    count = min(max(math.ceil(math.log(peak.max() / least, BAND_RATIO)), 2), MOST_BANDS)
    limits = [0 * peak, *(binary(peak) / BAND_RATIO**n for n in range(count - 1, 0, -1)), np.inf * peak]
    for low, high in pairwise(limits):
        x, d = (View(terms.new(name, each)) for each in (shape, divisors))
        top = SLACK * ROOM * usual * high
        sums = replace(
            linear(layer, layer.weights, target=x), bias=layer.bias, low=-top, high=top, usual=usual * peak
        )
        terms.compute(sums, (-top, top), usual * peak)
        terms.compute(
            replace(copy(layer, moving, divisors, d), low=low, high=high, usual=peak), (low, high), peak
        )
        repeated = replace(d, step=(min(operand.step[0], 1), min(operand.step[1], 1)))
        (term := terms.add_term(name)).reach[:] = ROOM * usual
        quotient = copy(layer, x, shape, View(term.tensor), operand=repeated)
        terms.layers.append(replace(quotient, function=Function.QUOTIENT, usual=usual))
        if np.isfinite(high).all():
            (term := terms.add_term(name)).reach[:] = ROOM * usual
            less = copy(layer, x, shape, View(term.tensor))
            terms.layers.append(replace(less, weights=-less.weights / high[:, None, None, None], usual=usual))
    return name


def _new_sum(terms: Terms, layer: RealLayer, usual: Doubles) -> str:
    name = terms.new(layer.geometry.target.tensor, Shape(*layer.geometry.size, layer.geometry.channels))
    terms.reaches[name] = ROOM * usual
    return name
