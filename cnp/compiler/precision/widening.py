"""Gives chosen tensors terms, and rewrites the layers that write and read them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cnp.compiler.optimise.merging import is_linear
from cnp.compiler.precision.blame import Culprit
from cnp.compiler.precision.clipping import write_clipped
from cnp.compiler.precision.curves import as_curve, curve_terms, is_gate, write_gate, write_pieces
from cnp.compiler.precision.cuts import choose_cuts
from cnp.compiler.precision.digits import feed_digits, takes_digits, write_digits
from cnp.compiler.precision.products import divided_in_bands, multiplied_out
from cnp.compiler.precision.terms import (
    BY_OPERAND,
    EVERYTHING,
    ROOM,
    ZERO,
    Addend,
    Terms,
    Window,
    copy,
)
from cnp.compiler.quantise.calibration import Doubles
from cnp.compiler.quantise.model import Attempt
from cnp.compiler.quantise.ranges import largest
from cnp.compiler.quantise.scales import sharing_channels, target_slice
from cnp.compiler.quantise.tables import fit_table
from cnp.graph.boundary import Boundary, Placement
from cnp.graph.geometry import Geometry, View
from cnp.graph.real import TERM, RealGraph, RealLayer
from cnp.graph.wiring import Wiring, with_geometry
from cnp.microcode.arithmetic import TABLE_SEGMENTS, Function

CURVE_DB = (54, 66, 78)  # that the tables of a curve should reach, by level
MOST_LEVEL = len(CURVE_DB)


class Widened(NamedTuple):
    graph: RealGraph
    boundary: Boundary
    origins: dict[Culprit, Culprit]  # the plain graph's layer or input that each works for


def origins_of(graph: RealGraph) -> dict[Culprit, Culprit]:
    """Layers that write the same channels get their terms together, so the first stands for them all.

    So does a layer that keeps their results as a state.
    """
    firsts = {layer: company[0] for layer, company in sharing_channels(graph.layers).items()}
    starts = {
        (each.geometry.target.tensor, each.geometry.target.first_channel): each for each in firsts.values()
    }
    for layer in graph.layers:
        if layer.geometry.target.tensor in graph.feedback:
            firsts[layer] = starts.get(
                (layer.geometry.source.tensor, layer.geometry.source.first_channel), layer
            )
    return dict([*zip(graph.inputs, graph.inputs, strict=True), *firsts.items()])


def can_widen(layer: RealLayer) -> bool:
    """Terms that are subsampled one by one must add up to the subsampled tensor."""
    subsample = layer.geometry.subsample
    return not layer.rounds and (subsample.size == (1, 1) or subsample.by_max != bool(as_curve(layer)))


def widened(plain: Attempt, levels: Mapping[Culprit, int]) -> Widened:
    """Level n gives n more terms, or for a curve as many as that level's decibels take."""
    graph, firsts = plain.real, origins_of(plain.real)
    widener = _Widener(plain, {each: levels.get(first, 0) for each, first in firsts.items()})
    terms, origins, feeds = widener.terms, dict[Culprit, Culprit](), []
    for feed in plain.boundary.feeds:
        done, (name,), own = len(terms.layers), feed.tensors, widener.split_input(feed)
        origins |= dict.fromkeys([*terms.layers[done:], *(n for each in own for n in each.tensors)], name)
        feeds += own
    for layer in graph.layers:
        done = len(terms.layers)
        widener.rewrite(layer)
        # With scales that are powers of two, copies and sums of terms round nothing that they need not.
        for at, made in enumerate(terms.layers[done:], done):
            if TERM in made.geometry.target.tensor and made.function != Function.TABLE:
                terms.layers[at] = replace(made, binary=True)
        origins |= dict.fromkeys(terms.layers[done:], firsts[layer])

    def names(tensor: str) -> list[str]:
        return [term.tensor for term in terms.of[tensor]] or [tensor]

    feedback = {
        kept_term: state_term
        for kept, state in graph.feedback.items()
        for kept_term, state_term in zip(names(kept), names(state), strict=True)
    }
    whole = replace(
        graph,
        tensors=terms.tensors,
        layers=terms.layers,
        inputs=[name for feed in feeds for name in feed.tensors],
        outputs=[*(name for name in graph.outputs if name not in graph.feedback), *feedback],
        constants={**graph.constants, ZERO: np.zeros((1, 1, 1))},
        feedback=feedback,
        input_scales=widener.input_scales,
    )
    # Whole tensors and terms are both made. Those that nothing reads are dropped here.
    return Widened(Wiring(whole).graph(), replace(plain.boundary, feeds=feeds), origins)


class _Widener:
    def __init__(self, plain: Attempt, levels: Mapping[Culprit, int]) -> None:
        graph = plain.real
        self.plain, self.levels, self.spare = plain, levels, _spare_of_squares(graph)
        reaches = {
            name: tensor.scale * largest(tensor.bits) * self.spare.get(name, 1)
            for name, tensor in plain.fixed.tensors.items()
        }
        self.gates = _gates(graph, levels)
        self.raised = {
            each.geometry.target.tensor for each in graph.layers if levels[each] or each in self.gates
        }
        self.input_scales: dict[str, Doubles] = {}
        self.input_levels = {name: np.full(len(reaches[name]), levels[name]) for name in graph.inputs}
        for layer in graph.layers:
            kept, result, part = (
                layer.geometry.target.tensor,
                layer.geometry.source.tensor,
                target_slice(layer),
            )
            if state := graph.feedback.get(kept):
                self.input_levels[state][part] = levels[layer]
                if levels[layer]:  # so that the result's digits need only be copied
                    reaches[state][part] = reaches[kept][part] = reaches[result][part]
        self.terms = Terms(graph.tensors, reaches)

    def split_input(self, feed: Placement) -> list[Placement]:
        terms, ((name, shape),) = self.terms, feed.tensors.items()
        if not self.input_levels[name].any():
            return [feed]
        feeds, scales = feed_digits(terms, feed, terms.reaches[name], self.input_levels[name])
        self.input_scales |= scales
        usual = terms.reaches[name] / ROOM
        geometry = Geometry.elementwise(shape, View(name), View(name))
        total = RealLayer(
            name=name, geometry=geometry, weights=np.ones(geometry.weight_shape), bias=0 * usual
        )
        terms.compute(replace(total, usual=usual), EVERYTHING, usual)
        return feeds

    def rewrite(self, layer: RealLayer) -> None:
        terms, target, shape = self.terms, layer.geometry.target, layer.geometry.result_shape
        # Coarse terms are rarely stirred, so calibration says little of them. They get the plain ranges.
        usual = terms.reaches[target.tensor][target_slice(layer)] / ROOM
        has_terms = self.levels[layer] or layer in self.gates
        if target.tensor not in self.raised or (has_terms and shape[:2] == terms.tensors[target.tensor][:2]):
            self._write(layer, target, usual)
            return
        # It shares its tensor with other writers, so its terms are made apart, and then copied there.
        apart = View(terms.new(target.tensor, shape))
        terms.reaches[apart.tensor] = ROOM * usual
        self._write(layer, apart, usual)
        own = terms.read(apart, shape.channels)
        for term, view in zip(own, terms.targets(layer, [term.reach for term in own]), strict=True):
            terms.layers.append(
                replace(copy(layer, term.view, shape, view), usual=np.minimum(usual, term.reach))
            )
        terms.compute(replace(copy(layer, apart, shape, target), usual=usual), EVERYTHING, usual)

    def _write(self, original: RealLayer, target: View, usual: Doubles) -> None:
        """The whole result, and any terms."""
        terms, level, layer = self.terms, self.levels[original], with_geometry(original, target=target)
        sums = usual
        if layer.function not in (Function.IDENTITY, Function.LEAKY):
            peak = self.plain.seen.arguments[original].peak + np.abs(layer.bias)
            sums = np.maximum(peak, np.median(peak)) * self._argument_spare(layer)
        window = self._window(original)
        if original in self.gates:
            write_gate(terms, layer, window, sums)
        elif level and (tabled := as_curve(layer)):
            write_pieces(terms, layer, self._pieces(original, tabled, level), window, sums)
        else:
            if (total := self._multiplied_out(layer, usual)) is not layer:
                window, sums = (total.low, total.high), usual
            sources, geometry = terms.sources(total), total.geometry
            distributes = is_linear(total) and not (geometry.operand or geometry.subsample.by_max)
            if distributes and 0 < level < len(sources):
                self._distribute(total, sources, usual)
            elif level and takes_digits(total):
                write_digits(terms, total, ROOM * usual, level)
            else:
                terms.compute(total, window, sums)
                write_clipped(terms, total, level, usual)
                return
        terms.compute(
            replace(copy(layer, target, layer.geometry.result_shape, target), usual=usual), EVERYTHING, usual
        )

    def _pieces(self, layer: RealLayer, tabled: RealLayer, level: int) -> list[tuple[RealLayer, float]]:
        seen, spare = self.plain.seen, self._argument_spare(layer)
        low, high = seen.arguments[layer].low.min(), seen.arguments[layer].high.max()
        ends = [min(low, low * spare), max(high, high * spare)]
        arguments = np.concatenate([*seen.kept_arguments[layer], ends], dtype=np.float64)
        cuts = partial(choose_cuts, arguments=arguments, decibels=CURVE_DB[level - 1])
        return curve_terms(replace(tabled, spare=spare), arguments, cuts)

    def _argument_spare(self, layer: RealLayer) -> float:
        if layer.function == Function.PRODUCT:
            return ROOM**0.5
        return 1.5 * max(self.spare.get(name, 0) for name in layer.geometry.reads) or 1.0

    def _window(self, layer: RealLayer) -> Window:
        """Outside it, the layer's results do not change."""
        if layer.function == Function.IDENTITY:
            return layer.low, layer.high
        if layer.function != Function.TABLE or not any(self.terms.of[name] for name in layer.geometry.reads):
            return EVERYTHING
        table = fit_table(layer, self.plain.seen, None)
        end = table.start + table.width * TABLE_SEGMENTS
        return table.start if table.flat_below else -np.inf, end if table.flat_above else np.inf

    def _distribute(self, layer: RealLayer, sources: list[Addend], usual: Doubles) -> None:
        """In a linear layer, each term of the source gives one of the result."""
        biases = [layer.bias * (n == 0) for n in range(len(sources))]
        reaches = [source.reach + np.abs(bias) for source, bias in zip(sources, biases, strict=True)]
        targets = self.terms.targets(layer, reaches)
        for source, bias, reach, target in zip(sources, biases, reaches, targets, strict=True):
            own = with_geometry(layer, source=source.view, target=target)
            self.terms.layers.append(replace(own, bias=bias, usual=np.minimum(usual, reach)))

    def _multiplied_out(self, layer: RealLayer, usual: Doubles) -> RealLayer:
        """For a product or quotient of terms, a layer that adds up those of the single terms."""
        terms, geometry, results = self.terms, layer.geometry, self.plain.seen.results
        if layer.function not in BY_OPERAND or layer.gain is not None:
            return layer
        assert geometry.operand
        operand, least = geometry.operand.tensor, 0.0
        if layer.function == Function.QUOTIENT and terms.of[operand]:
            lows = (
                seen.low.min() for each, seen in results.items() if each.geometry.target.tensor == operand
            )
            least = min(lows, default=0.0)
        name = (
            divided_in_bands(terms, layer, usual, least) if least > 0 else multiplied_out(terms, layer, usual)
        )
        if not name:
            return layer
        total = copy(layer, View(name), terms.tensors[name], geometry.target, subsample=geometry.subsample)
        return replace(total, low=layer.low, high=layer.high, usual=usual)


def _gates(graph: RealGraph, levels: Mapping[Culprit, int]) -> set[RealLayer]:
    """Those that get terms, for their own sake or so that a slow cell's products are exact."""
    products = [layer for layer in graph.layers if layer.function == Function.PRODUCT]
    factors = {name for layer in products for name in layer.geometry.reads}
    exact = {
        name for layer in products if levels[layer] > (not graph.feedback) for name in layer.geometry.reads
    }
    return {
        layer
        for layer in graph.layers
        if layer.geometry.target.tensor in (factors if levels[layer] else exact) and is_gate(layer)
    }


def _spare_of_squares(graph: RealGraph) -> dict[str, float]:
    """Squares, and sums of them, need the square of the headroom. With terms, that costs no precision."""
    spare = {}
    for layer in graph.layers:
        squares = layer.function == Function.PRODUCT and as_curve(layer)
        if squares or (layer.function == Function.IDENTITY and layer.geometry.source.tensor in spare):
            spare[layer.geometry.target.tensor] = ROOM
    return spare
