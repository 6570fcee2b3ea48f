"""Terms of a sum or an input, each of which rounds what the coarser ones have left.

Together they have more bits than an activation. All but the finest have few, so sums of them are exact.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cnp.compiler.optimise.merging import is_linear
from cnp.compiler.precision.terms import ROOM, Addend, Terms, copy
from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.scales import NEGLIGIBLE, binary
from cnp.graph.boundary import BEYOND_ALL, Placement
from cnp.graph.geometry import View
from cnp.graph.real import RealLayer
from cnp.graph.wiring import with_geometry
from cnp.microcode.arithmetic import ACTIVATION_BITS, Function

RADIX = 32  # between the ranges of neighbouring digits
MOST_DIGITS = 3
RELU_BIAS = 0.75  # of a step
FULL_SCALE = 2 ** (ACTIVATION_BITS - 1)


class Digit(NamedTuple):
    """For each channel. One that has fewer digits has no reach in the others."""

    reach: Doubles  # two of the next one's steps
    step: Doubles  # to which it is rounded; 0 for the finest
    coarser: Doubles  # the next one's

    @property
    def scale(self) -> Doubles:
        return np.where(self.reach > 0, self.reach / FULL_SCALE, NEGLIGIBLE)


def digits(reach: Doubles, levels: ArrayLike) -> list[Digit]:
    """One more than the level, up to MOST_DIGITS; the finest first."""
    levels = np.minimum(levels, MOST_DIGITS - 1)
    top, step, found = np.where(levels, binary(reach), reach), 0 * reach, []
    for n in range(np.max(levels) + 1):
        own = np.where(n <= levels, top * float(RADIX) ** (n - levels), 0)
        found.append(Digit(own, step, step := np.where(n < levels, own / 2, BEYOND_ALL)))
    return found


def takes_digits(layer: RealLayer) -> bool:
    sums = layer.function == Function.IDENTITY and layer.low in (-np.inf, 0) and layer.high == np.inf
    return sums and layer.geometry.subsample.size == (1, 1)


def write_digits(terms: Terms, layer: RealLayer, reach: Doubles, level: int) -> None:
    """The layer's sums are made twice: for the finest digit, and for the rest."""
    wanted, addends = digits(reach, level), terms.addends(layer, exact=level > 1)
    targets = terms.targets(layer, [digit.reach for digit in wanted])
    shape, ones = layer.geometry.result_shape, np.ones_like(reach)

    def write(
        source: RealLayer, addends: Sequence[Addend], target: View, scale: Doubles, top: Doubles
    ) -> None:
        own = replace(
            with_geometry(source, target=target), low=np.maximum(source.low, -top), high=top, step=scale
        )
        terms.compute(own, (own.low, top), reach / ROOM, addends)

    def store(source: RealLayer, addends: Sequence[Addend], target: View, digit: Digit) -> Addend:
        write(source, addends, target, digit.scale, digit.reach - digit.scale)
        return Addend(target, digit.reach, ones, bool(digit.step.any()))

    def store_rounded(source: RealLayer, addends: Sequence[Addend], target: View, digit: Digit) -> Addend:
        """With zeros for its low bits, since a coarse scale would leave its readers' gains few bits."""
        coarse = View(terms.new(target.tensor, shape))
        write(replace(source, rounds=True), addends, coarse, digit.step, digit.reach - digit.step)
        return store(plain, [Addend(coarse, digit.reach, ones)], target, digit)

    plain = copy(layer, targets[0], shape, targets[0])
    if copied := _same_digits([each for each in addends if each.reach.any()], wanted, layer):
        for addend, target, digit in zip(copied, targets, wanted, strict=True):
            store(layer, [addend], target, digit)
        return
    # Before a ReLU, the sum is rounded down, and leaves a rest that the ReLU does not change.
    lowered = replace(layer, bias=layer.bias - wanted[1].step * (RELU_BIAS if layer.low == 0 else 0))
    view = View(terms.new(targets[0].tensor, shape)) if len(wanted) > 2 else targets[1]
    leading = store_rounded(lowered, terms.addends(layer), view, wanted[-1]._replace(step=wanted[1].step))
    store(layer, [*addends, leading._replace(factors=-ones)], targets[0], wanted[0])
    if len(wanted) > 2:
        coarsest = store_rounded(plain, [leading], targets[2], wanted[2])
        store(plain, [leading, coarsest._replace(factors=-ones)], targets[1], wanted[1])


def _same_digits(addends: list[Addend], wanted: Sequence[Digit], layer: RealLayer) -> list[Addend]:
    """The addends, if the layer only copies terms that have those digits' ranges."""
    copies = len(addends) == len(wanted) and is_linear(layer) and not layer.bias.any()
    alike = (
        np.array_equal(each.factors.ravel(), np.ones_like(digit.reach))
        and np.array_equal(each.reach, digit.reach)
        for each, digit in zip(addends, wanted, strict=True)
    )
    return addends if copies and all(alike) else []


def feed_digits(
    terms: Terms, feed: Placement, reach: Doubles, levels: ArrayLike
) -> tuple[list[Placement], dict[str, Doubles]]:
    """The host writes each digit of an input; or for a state, the run before. Also gives their scales."""
    ((name, shape),) = feed.tensors.items()
    feeds, scales = [], {}
    for digit in digits(reach, levels):
        (term := terms.add_term(name)).reach[:] = digit.reach
        scales[term.tensor] = digit.scale
        steps = (digit.step.tolist(), digit.coarser.tolist())
        feeds.append(replace(feed, tensors={term.tensor: shape}, steps=steps))
    return feeds, scales
