"""Holds a tensor as a sum of terms with unlike scales, which gives it more range and more digits.

For a small value the coarse terms are exactly zero, so their rounding adds nothing. In real numbers the
graph computes what it did before, so the quantiser needs to know little of this.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.ranges import channel_slice, pooled_taps
from cnp.compiler.quantise.scales import HEADROOM, binary, target_slice
from cnp.graph.geometry import Geometry, Shape, Subsample, View
from cnp.graph.real import TERM, RealLayer, Reals
from cnp.microcode.arithmetic import ACTIVATION_BITS, Function, Reduction

Window = tuple[Any, Any]  # the arguments that matter, as numbers or for each channel
EVERYTHING: Window = (-np.inf, np.inf)
ROOM = HEADROOM[ACTIVATION_BITS]
SLACK = 1.25  # on a bound that must hold although its terms are rounded
CANCELLING = 16  # a finer term this far beyond the usual sum shows that the coarse ones cancel
LEADING_BITS = 11
ZERO = f"{TERM}zero"  # a constant tensor, of one element
BY_OPERAND = (Function.PRODUCT, Function.QUOTIENT)


class Term(NamedTuple):
    tensor: str
    reach: Doubles  # for each channel, a bound on its size


class Addend(NamedTuple):
    view: View
    reach: Doubles  # for each channel of the layer that reads it, a bound on what it adds
    factors: Reals  # the weights, if it is a source, or the gains of an operand
    is_coarse: bool = False  # its tensor has a finer term

    @property
    def is_source(self) -> bool:
        return self.factors.ndim > 1


class Terms:
    """Collects the layers of a graph in which some tensors have terms. `reaches` bounds the whole ones."""

    def __init__(self, tensors: Mapping[str, Shape], reaches: Mapping[str, Doubles]) -> None:
        self.tensors, self.reaches = {**tensors, ZERO: Shape(1, 1, 1)}, dict(reaches)
        self.layers: list[RealLayer] = []
        self.of: defaultdict[str, list[Term]] = defaultdict(list)  # the finest first
        self._writers: defaultdict[str, list[RealLayer]] = defaultdict(list)

    def new(self, like: str, shape: Shape) -> str:
        name = f"{like}{TERM}{len(self.tensors)}"
        self.tensors[name] = shape
        return name

    def add_term(self, tensor: str) -> Term:
        shape = self.tensors[tensor]
        self.of[tensor].append(Term(self.new(tensor, shape), np.zeros(shape.channels)))
        return self.of[tensor][-1]

    def targets(self, layer: RealLayer, reaches: Sequence[Doubles | float]) -> list[View]:
        """Where the terms of a layer's results go. Where another writer has more, it gives zeros."""
        target = layer.geometry.target
        terms, writers = self.of[target.tensor], self._writers[target.tensor]
        while len(terms) < len(reaches):
            term = self.add_term(target.tensor)
            self.layers += [_zeros(writer, term) for writer in writers]
        self.layers += [_zeros(layer, term) for term in terms[len(reaches) :]]
        writers.append(layer)
        for term, reach in zip(terms, reaches, strict=False):
            term.reach[target_slice(layer)] = np.maximum(term.reach[target_slice(layer)], reach)
        return [replace(target, tensor=term.tensor) for term in terms[: len(reaches)]]

    def read(self, view: View, channels: int, whole: bool = False) -> list[Addend]:
        part = channel_slice(view, channels)
        terms = [] if whole else self.of[view.tensor]
        terms = [term for term in terms if term.reach[part].any()] or terms[:1]
        return [
            Addend(replace(view, tensor=term.tensor), term.reach[part], np.ones(channels), n > 0)
            for n, term in enumerate(terms or [Term(view.tensor, self.reaches[view.tensor])])
        ]

    def sources(self, layer: RealLayer) -> list[Addend]:
        geometry = layer.geometry
        terms = self.read(geometry.source, geometry.source_channels, geometry.reduction == Reduction.MAX)
        return [_weighted(layer, term, layer.weights) for term in terms]

    def addends(self, layer: RealLayer, exact: bool = False) -> list[Addend]:
        """If `exact`, each factor is split into its leading bits, which no rounding changes, and the rest."""
        geometry, addends = layer.geometry, []
        for term in self.read(geometry.source, geometry.source_channels, geometry.reduction == Reduction.MAX):
            sizes = np.repeat(
                _full_scale(term).reshape(geometry.groups, -1), geometry.channels // geometry.groups, 0
            )
            parts = _split(layer.weights, sizes[:, :, None, None]) if exact else [layer.weights]
            addends += [_weighted(layer, term, weights) for weights in parts]
        if geometry.operand and layer.gain is not None:
            for term in self.read(geometry.operand, geometry.channels):
                parts = _split(layer.gain, _full_scale(term)) if exact else [layer.gain]
                addends += [
                    Addend(term.view, np.abs(gain) * term.reach, gain, term.is_coarse) for gain in parts
                ]
        return addends

    def compute(
        self, layer: RealLayer, window: Window, sums: Doubles | float, addends: Sequence[Addend] = ()
    ) -> None:
        """Adds the layer, as a chain of one for each term that it reads, or else for each of `addends`.

        The partial sums are clipped near the window, and so keep fine scales. Where it is open, they allow
        for `sums`.
        """
        geometry = layer.geometry
        if layer.function in BY_OPERAND:
            self.layers.append(layer)
            return
        addends = addends or self.addends(layer)
        addends = [each for each in addends if each.reach.any()] or addends[:1]
        addends = sorted(addends, key=lambda each: (each.reach.max(), each.is_coarse))
        # Coarse terms go first, to be clipped or to cancel; or last, so that only the result is coarse.
        mixed = len(addends) > 2 and any((each.factors < 0).any() for each in addends)
        cancels = mixed and addends[-2].reach.max() > CANCELLING * np.max(sums)
        unclipped = layer.function in (Function.IDENTITY, Function.LEAKY) and not np.isfinite(window[1]).all()
        fine_first = unclipped and not cancels
        first, *rest = addends if fine_first else addends[::-1]
        shape, operand, bias = Shape(*geometry.size, geometry.channels), None, layer.bias
        if rest and not (first.is_source and rest[0].is_source) and 0 not in first.view.step:
            operand = rest.pop(0)
            first, operand = (operand, first) if operand.is_source else (first, operand)
        link = _link(layer, first, operand)
        while rest:
            margin = SLACK * sum(each.reach for each in rest)
            so_far = View(self.new(geometry.target.tensor, shape))
            due = np.where(np.abs(bias) > margin, bias, 0) * (not fine_first)  # it too goes in by its size
            bias = bias - due
            # Zero stays within the clip: it alone is exact at every scale.
            low, high = np.minimum(window[0] - bias - margin, 0), np.maximum(window[1] - bias + margin, 0)
            partial_sum = linear(link, link.weights, operand=link.geometry.operand, target=so_far)
            usual = sums + cancels * margin / ROOM  # coarse digits may differ where no sample showed it
            self.layers.append(
                replace(partial_sum, gain=link.gain, bias=due, low=low, high=high, usual=usual)
            )
            link = _link(layer, rest.pop(0), Addend(so_far, high, np.ones(shape.channels)))
        self.layers.append(replace(link, bias=bias))


def _weighted(layer: RealLayer, term: Addend, weights: Reals) -> Addend:
    groups = layer.geometry.groups
    sizes = np.abs(weights).sum(axis=(2, 3)).reshape(groups, -1, weights.shape[1]) * pooled_taps(layer)
    return Addend(term.view, (sizes @ term.reach.reshape(groups, -1, 1)).ravel(), weights, term.is_coarse)


def _full_scale(term: Addend) -> Doubles:
    """Its scale times a power of two."""
    reach = np.where(term.reach > 0, term.reach, term.reach.max())
    return binary(reach) if TERM in term.view.tensor else reach / (1 - 2.0 ** (1 - ACTIVATION_BITS))


def _split(factors: Reals, sizes: Doubles) -> list[Reals]:
    largest = np.abs(factors * sizes).max(axis=tuple(range(1, factors.ndim)), keepdims=True)
    step = binary(np.where(largest > 0, largest, 1)) / 2**LEADING_BITS / sizes
    leading = np.rint(factors / step) * step
    return [leading, factors - leading]


def _link(layer: RealLayer, addend: Addend, other: Addend | None) -> RealLayer:
    """The layer with only these two. The other is no source."""
    geometry = layer.geometry
    if not addend.is_source:
        shape = Shape(*geometry.size, geometry.channels)
        if other and 0 in addend.view.step:  # only an operand can repeat
            addend, other = other, addend
        geometry = Geometry.elementwise(shape, addend.view, geometry.target, subsample=geometry.subsample)
        if 0 in addend.view.step:
            addend, other = (
                Addend(replace(addend.view, step=(1, 1)), addend.reach, 0 * addend.factors),
                addend,
            )
    return replace(
        layer,
        geometry=replace(geometry, source=addend.view, operand=other.view if other else None),
        weights=addend.factors.reshape(geometry.weight_shape),
        gain=other.factors if other else None,
    )


def _zeros(writer: RealLayer, term: Term) -> RealLayer:
    *size, channels = writer.geometry.result_shape
    target = replace(writer.geometry.target, tensor=term.tensor)
    geometry = Geometry(
        source=View(ZERO), target=target, size=(size[0], size[1]), channels=channels, source_channels=1
    )
    return RealLayer(
        name=writer.name, geometry=geometry, weights=np.zeros(geometry.weight_shape), bias=np.zeros(channels)
    )


def linear(layer: RealLayer, weights: Reals, **changes: Any) -> RealLayer:
    """Its sums alone."""
    geometry = replace(replace(layer.geometry, operand=None, subsample=Subsample()), **changes)
    return RealLayer(name=layer.name, geometry=geometry, weights=weights, bias=np.zeros(geometry.channels))


def copy(layer: RealLayer, source: View, shape: Shape, target: View, **more: Any) -> RealLayer:
    geometry = Geometry.elementwise(shape, source, target, **more)
    weights = np.ones(geometry.weight_shape)
    return RealLayer(name=layer.name, geometry=geometry, weights=weights, bias=np.zeros(shape.channels))
