"""Holds a tensor as a sum of terms with unlike scales, which gives it the range of floating point.

The finest term is the tensor clipped to a small range, and each coarser one is what lies beyond the one
before. For a small value the coarse terms are exactly zero, so their rounding adds nothing. In real numbers
the graph computes what it did before, so the quantiser needs to know nothing of this.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cnp.compiler.optimise.merging import is_linear
from cnp.compiler.precision.curves import as_curve, curve_terms
from cnp.compiler.precision.cuts import choose_cuts
from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.model import Attempt
from cnp.compiler.quantise.ranges import channel_slice, largest, pooled_taps
from cnp.compiler.quantise.scales import HEADROOM, target_slice
from cnp.graph.geometry import Geometry, Shape, Subsample, View
from cnp.graph.real import RealGraph, RealLayer
from cnp.graph.wiring import Wiring, with_geometry
from cnp.microcode.arithmetic import ACTIVATION_BITS, Function, Reduction

RATIO = 16  # between the ranges of neighbouring terms
CURVE_DB = (54, 66, 78)  # that the tables of a curve should reach, by level
MOST_LEVEL = len(CURVE_DB)
SLACK = 1.25  # on a bound that must hold although its terms are rounded
EVERYTHING = (-np.inf, np.inf)


class Term(NamedTuple):
    tensor: str
    reach: Doubles  # for each channel, a bound on its size


def can_widen(layer: RealLayer) -> bool:
    """Terms that are subsampled one by one must add up to the subsampled tensor."""
    subsample = layer.geometry.subsample
    return not layer.rounds and (subsample.size == (1, 1) or subsample.by_max != bool(as_curve(layer)))


def widened(plain: Attempt, levels: Mapping[str, int]) -> tuple[RealGraph, dict[RealLayer, str]]:
    """The graph with more terms for tensors of a higher level, and the tensor that each layer works for."""
    graph, builder = plain.real, _Builder(plain, levels)
    origins = {}
    for layer in graph.layers:
        done = len(builder.layers)
        builder.rewrite(layer)
        origins |= dict.fromkeys(builder.layers[done:], layer.geometry.target.tensor)
    # Whole tensors and terms are both made. Those that nothing reads are dropped here.
    return Wiring(replace(graph, tensors=builder.tensors, layers=builder.layers)).graph(), origins


class _Builder:
    def __init__(self, plain: Attempt, levels: Mapping[str, int]) -> None:
        graph, seen = plain.real, plain.seen
        self.tensors, self.plain = dict(graph.tensors), plain
        self.layers: list[RealLayer] = []
        self.levels = levels
        self.curves: dict[RealLayer, list[tuple[RealLayer, float]]] = {}
        self.terms: dict[str, list[Term]] = {}  # the finest first
        self.spare = _spare_of_squares(graph)
        counts: dict[str, int] = {}
        raised = [layer for layer in graph.layers if levels.get(layer.geometry.target.tensor)]
        for layer in raised:
            level = levels[tensor := layer.geometry.target.tensor]
            count = level + 1
            if tabled := as_curve(layer):
                spare = self._argument_spare(layer)
                arguments = np.concatenate(seen.kept_arguments[layer]).astype(np.float64)
                low, high = seen.arguments[layer]
                arguments = np.append(
                    arguments, [min(low.min(), low.min() * spare), max(high.max(), high.max() * spare)]
                )
                cuts = partial(choose_cuts, arguments=arguments, decibels=CURVE_DB[level - 1])
                self.curves[layer] = curve_terms(replace(tabled, spare=spare), arguments, cuts)
                count = len(self.curves[layer])
            elif (
                is_linear(layer) and layer.geometry.reduction != Reduction.MAX and not layer.geometry.operand
            ):
                count = max(count, counts.get(layer.geometry.source.tensor, 0))
            counts[tensor] = max(count, counts.get(tensor, 0))
        for tensor, count in counts.items():
            shape = self.tensors[tensor]
            self.terms[tensor] = [
                Term(self._new(tensor, shape), np.zeros(shape.channels)) for _ in range(count)
            ]

    def rewrite(self, layer: RealLayer) -> None:
        terms = self.terms.get(layer.geometry.target.tensor, [])
        seen, target = self.plain.seen, layer.geometry.target
        # Coarse terms are rarely stirred, so calibration says little of them. They get the plain ranges.
        usual = self.plain.fixed.tensors[target.tensor].scale[target_slice(layer)]
        usual = (
            usual * largest(ACTIVATION_BITS) / HEADROOM[ACTIVATION_BITS] * self.spare.get(target.tensor, 1)
        )
        linear = layer.function in (Function.IDENTITY, Function.LEAKY)
        sums = usual if linear else seen.arguments[layer].peak.max() * self._argument_spare(layer)
        if layer in self.curves:
            reaches = [reach for _, reach in self.curves[layer]]
            for (piece, _), term in zip(self.curves[layer], terms, strict=False):
                self._compute(_into(piece, term.tensor), piece.interval, sums)
        elif sources := self._distributes(layer, terms):
            self._compute(layer, EVERYTHING, usual)
            reaches = []
            for n, ((source, reach), term) in enumerate(zip(sources, terms, strict=False)):
                own = with_geometry(_into(layer, term.tensor), source=source)
                reaches.append(reach + np.abs(layer.bias) * (n == 0))
                self.layers.append(
                    replace(own, bias=layer.bias * (n == 0), usual=np.minimum(usual, reaches[-1]))
                )
        else:
            total = self._multiplied_out(layer, usual)
            self._compute(total, _window(total), sums if total is layer else usual)
            reaches = self._clipped_terms(total, terms, usual) if terms else []
        for term, reach in zip(terms, reaches, strict=False):
            term.reach[target_slice(layer)] = np.maximum(term.reach[target_slice(layer)], reach)
        for term in terms[len(reaches) :]:  # another writer of the tensor has more
            self.layers.append(
                _into(_linear(layer, 0 * layer.weights, subsample=layer.geometry.subsample), term.tensor)
            )
        if layer in self.curves:
            total = _copy(layer, target, layer.geometry.result_shape, target)
            self._compute(replace(total, usual=usual), EVERYTHING, usual)

    def _argument_spare(self, layer: RealLayer) -> float:
        if layer.function == Function.PRODUCT:
            return HEADROOM[ACTIVATION_BITS] ** 0.5
        return 1.5 * max(self.spare.get(name, 0) for name in layer.geometry.reads) or 1.0

    def _distributes(self, layer: RealLayer, terms: list[Term]) -> list[tuple[View, Doubles]]:
        """The source's terms, if the layer is linear and they are enough: each then gives one of its own."""
        sources, level = self._source_terms(layer), self.levels.get(layer.geometry.target.tensor, 0)
        plain = is_linear(layer) and not (layer.geometry.operand or layer.geometry.subsample.by_max)
        return sources if plain and level < len(sources) <= len(terms) else []

    def _clipped_terms(self, layer: RealLayer, terms: list[Term], usual: Doubles) -> list[Doubles]:
        """Computes the terms from clipped copies of the layer, and gives their reaches."""
        level, shape = self.levels[layer.geometry.target.tensor], layer.geometry.result_shape
        limits = [usual / RATIO ** (level - n) for n in range(level)]
        for n, term in enumerate(terms[: level + 1]):
            version, target = layer.geometry.target, replace(layer.geometry.target, tensor=term.tensor)
            if n < level:
                version = View(self._new(term.tensor, shape)) if n else target
                low, high = (np.clip(each, -limits[n], limits[n]) for each in (layer.low, layer.high))
                clipped = replace(with_geometry(layer, target=version), low=low, high=high, usual=usual)
                self._compute(clipped, _window(clipped), usual)
            if n:
                copy = replace(_copy(layer, version, shape, target), usual=usual)
                self._beyond(copy, limits[n - 1], np.min(layer.low) >= 0)
        return [*limits, HEADROOM[ACTIVATION_BITS] * usual]

    def _beyond(self, copy: RealLayer, limit: Doubles, never_negative: bool) -> None:
        """Writes what `copy` would, less its part from -limit to limit."""
        if never_negative:
            self.layers.append(replace(copy, bias=-limit, low=0.0))
            return
        within = View(self._new(copy.geometry.target.tensor, copy.geometry.result_shape))
        self.layers.append(replace(with_geometry(copy, target=within), low=-limit, high=limit))
        self.layers.append(replace(with_geometry(copy, operand=within), gain=-np.ones_like(limit)))

    def _multiplied_out(self, layer: RealLayer, usual: Doubles) -> RealLayer:
        """For a product or quotient of terms, a layer that adds up those of the single terms."""
        geometry = layer.geometry
        if layer.function not in (Function.PRODUCT, Function.QUOTIENT):
            return layer
        assert geometry.operand
        if layer.function == Function.QUOTIENT and layer.gain is None and (inverse := self._inverse(layer)):
            inverted = with_geometry(layer, operand=replace(geometry.operand, tensor=inverse))
            return self._multiplied_out(replace(inverted, function=Function.PRODUCT), usual)
        sources = self._source_terms(layer)
        operands = self._terms_of(geometry.operand, geometry.channels, layer.function == Function.PRODUCT)
        if len(sources) == len(operands) == 1 or layer.gain is not None:
            return layer
        shape, products = Shape(*geometry.size, geometry.channels), []
        for n, (source, size) in enumerate(sources):
            for operand, factor in operands:
                target = self._new(geometry.target.tensor, shape)
                product = _linear(layer, layer.weights, source=source, operand=operand, target=View(target))
                bias = layer.bias * (n == 0)
                self.layers.append(replace(product, function=layer.function, bias=bias, usual=usual))
                with np.errstate(invalid="ignore"):
                    reach = np.fmin((size + np.abs(bias)) * factor, HEADROOM[ACTIVATION_BITS] * usual)
                products.append(Term(target, reach))
        name = self._new(geometry.target.tensor, shape)
        self.terms[name] = sorted(products, key=lambda term: term.reach.max())
        total = _copy(layer, View(name), shape, geometry.target, subsample=geometry.subsample)
        return replace(total, low=layer.low, high=layer.high, usual=usual)

    def _inverse(self, layer: RealLayer) -> str | None:
        """The divider takes one term alone. So a positive divisor with more gets a curve, 1 / x."""
        assert layer.geometry.operand
        divisor = layer.geometry.operand.tensor
        writers = [each for each in self.plain.real.layers if each.geometry.target.tensor == divisor]
        ranges = np.array(
            [(each.low.min(), each.high.max()) for each in map(self.plain.seen.results.get, writers)]
        )
        if divisor not in self.terms or ranges.min() <= 0 or len(writers) > 1:
            return None
        shape, least = self.tensors[divisor], ranges.min() / RATIO
        name = self._new(divisor, shape)
        copy = _copy(layer, View(divisor), shape, View(name))
        inverse = replace(copy, function=Function.TABLE, curve=lambda x: 1 / np.maximum(x, least))
        arguments = np.geomspace(ranges.min(), ranges.max(), 1000)
        cuts = partial(choose_cuts, arguments=arguments, decibels=CURVE_DB[0])
        self.terms[name] = []
        for piece, reach in curve_terms(inverse, arguments, cuts):
            self.terms[name].append(term := Term(self._new(name, shape), np.full(shape.channels, reach)))
            self._compute(_into(piece, term.tensor), piece.interval, ranges.max())
        return name if len(self.terms[name]) > 1 else None

    def _terms_of(self, view: View, channels: int, usable: bool) -> list[tuple[View, Doubles]]:
        if not usable or view.tensor not in self.terms:
            return [(view, np.full(channels, np.inf))]
        part = channel_slice(view, channels)
        return [(replace(view, tensor=term.tensor), term.reach[part]) for term in self.terms[view.tensor]]

    def _source_terms(self, layer: RealLayer) -> list[tuple[View, Doubles]]:
        """Each with a bound on what it adds to the layer's sums."""
        geometry = layer.geometry
        terms = self._terms_of(geometry.source, geometry.source_channels, geometry.reduction != Reduction.MAX)
        if len(terms) == 1:
            return [(terms[0][0], np.full(geometry.channels, np.inf))]
        sizes = np.abs(layer.weights).sum(axis=(2, 3)).reshape(geometry.groups, -1, layer.weights.shape[1])
        sizes *= pooled_taps(layer)
        return [(view, (sizes @ reach.reshape(geometry.groups, -1, 1)).ravel()) for view, reach in terms]

    def _compute(self, layer: RealLayer, window: tuple[Any, Any], sums: Any) -> None:
        """Adds the layer, as a chain of one for each term that it reads, from the coarsest to the finest.

        Only arguments within `window` matter, so the partial sums are clipped near it, and keep fine scales.
        Where it is open, they allow for `sums`.
        """
        geometry, gain = layer.geometry, layer.gain
        if layer.function in (Function.PRODUCT, Function.QUOTIENT):
            self.layers.append(layer)
            return
        *sources, (source, _) = self._source_terms(layer)
        link = with_geometry(layer, source=source)
        rest = [(view, reach, True) for view, reach in sources]
        if geometry.operand and gain is not None:
            *operands, (operand, _) = self._terms_of(geometry.operand, geometry.channels, True)
            link = with_geometry(link, operand=operand)
            rest += [(view, np.abs(gain) * reach, False) for view, reach in operands]
        rest.sort(key=lambda each: each[1].max())
        shape = Shape(*geometry.size, geometry.channels)
        while rest:
            margin, so_far = (
                SLACK * sum(reach for _, reach, _ in rest),
                View(self._new(geometry.target.tensor, shape)),
            )
            partial_sum = _linear(link, link.weights, operand=link.geometry.operand, target=so_far)
            # Zero stays within the clip: it alone is exact at every scale.
            low = np.minimum(window[0] - layer.bias - margin, 0)
            high = np.maximum(window[1] - layer.bias + margin, 0)
            self.layers.append(replace(partial_sum, gain=link.gain, low=low, high=high, usual=sums))
            view, _, is_source = rest.pop()
            if is_source:
                link = replace(
                    with_geometry(layer, source=view, operand=so_far), gain=np.ones(shape.channels)
                )
            else:
                adding = _copy(
                    layer, so_far, shape, geometry.target, operand=view, subsample=geometry.subsample
                )
                link = replace(layer, geometry=adding.geometry, weights=adding.weights)
        self.layers.append(link)

    def _new(self, like: str, shape: Shape) -> str:
        name = f"{like}/term{len(self.tensors)}"
        self.tensors[name] = shape
        return name


def _spare_of_squares(graph: RealGraph) -> dict[str, float]:
    """Squares, and sums of them, need the square of the headroom. With terms, that costs no precision."""
    spare = {}
    for layer in graph.layers:
        squares = layer.function == Function.PRODUCT and as_curve(layer)
        if squares or (layer.function == Function.IDENTITY and layer.geometry.source.tensor in spare):
            spare[layer.geometry.target.tensor] = HEADROOM[ACTIVATION_BITS]
    return spare


def _window(layer: RealLayer) -> tuple[Any, Any]:
    return (layer.low, layer.high) if layer.function == Function.IDENTITY else EVERYTHING


def _into(layer: RealLayer, tensor: str) -> RealLayer:
    return with_geometry(layer, target=replace(layer.geometry.target, tensor=tensor))


def _linear(layer: RealLayer, weights: Doubles, **changes: Any) -> RealLayer:
    """Its sums alone."""
    geometry = replace(layer.geometry, **{"operand": None, "subsample": Subsample()} | changes)
    return RealLayer(name=layer.name, geometry=geometry, weights=weights, bias=np.zeros(geometry.channels))


def _copy(layer: RealLayer, source: View, shape: Shape, target: View, **more: Any) -> RealLayer:
    geometry = Geometry.elementwise(shape, source, target, **more)
    weights = np.ones(geometry.weight_shape)
    return RealLayer(name=layer.name, geometry=geometry, weights=weights, bias=np.zeros(shape.channels))
