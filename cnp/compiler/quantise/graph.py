"""Quantises a whole graph, layer by layer in the order in which they run."""

from collections.abc import Mapping, Sequence

import numpy as np

from cnp.compiler.quantise.calibration import Calibration, Sample, calibrate
from cnp.compiler.quantise.layers import round_layer
from cnp.compiler.quantise.ports import (
    constant_ranges,
    input_ranges,
    integer_ranges,
    reaching,
    state_ranges,
)
from cnp.compiler.quantise.ranges import Ranges, analyse_sums, largest
from cnp.compiler.quantise.scales import (
    HEADROOM,
    Writer,
    settle,
    sharing_channels,
    subsample_factor,
    target_slice,
)
from cnp.compiler.quantise.tables import fit_table
from cnp.graph.fixed import FixedGraph, FixedLayer, FixedTensor
from cnp.graph.real import RealGraph, RealLayer
from cnp.microcode.arithmetic import ACTIVATION_BITS, Function
from cnp.microcode.errors import CnpError


def quantise(
    graph: RealGraph,
    samples: Sequence[Sample],
    activation_bits: int = ACTIVATION_BITS,
    integers: Mapping[str, tuple[int, int]] | None = None,
) -> FixedGraph:
    return round_graph(graph, calibrate(graph, samples), activation_bits, integers)


def round_graph(
    graph: RealGraph, seen: Calibration, activation_bits: int, integers: Mapping[str, tuple[int, int]] | None
) -> FixedGraph:
    """`integers` gives the least and greatest value of each input tensor that holds only whole numbers."""
    if activation_bits not in HEADROOM:
        raise CnpError(f"activations have {' or '.join(map(str, HEADROOM))} bits, not {activation_bits}")
    if all(seen.inputs[name].low.min() == seen.inputs[name].high.max() for name in graph.inputs):
        raise CnpError(
            "the calibration data is constant, so it says nothing of the ranges that the network needs; "
            "give some real inputs (32 are usually enough)"
        )
    bits = dict.fromkeys(graph.tensors, activation_bits)
    for layer in graph.layers:
        # These functions' fixed shifts leave too few arguments for 8 bits, and a level may be 255.
        if layer.function in (Function.QUOTIENT, Function.ROOT) or layer.rounds:
            bits[layer.geometry.target.tensor] = ACTIVATION_BITS
    tensors = {name: Ranges.unsettled(shape.channels) for name, shape in graph.tensors.items()}
    for name in graph.inputs:
        limits = (integers or {}).get(name)
        if name in graph.input_scales:
            tensors[name] = reaching(graph.input_scales[name] * largest(activation_bits), activation_bits)
        elif limits and seen.inputs[name].peak.max() <= largest(ACTIVATION_BITS) + 1:
            bits[name] = activation_bits if limits[1] <= largest(activation_bits) else ACTIVATION_BITS
            tensors[name] = integer_ranges(seen.inputs[name], limits, bits[name])
        elif name in graph.states:
            tensors[name] = state_ranges(seen.inputs[name], activation_bits)
        else:
            tensors[name] = input_ranges(graph, name, seen, activation_bits)
    for kept, state in graph.feedback.items():
        tensors[kept], bits[kept] = tensors[state], bits[state]
    constants = {}
    for name, values in graph.constants.items():
        tensors[name] = constant_ranges(values, activation_bits)
        constants[name] = np.rint(values / tensors[name].scale).astype(np.int16)
    layers = _quantise_layers(graph, seen, tensors, bits)
    fixed = {
        name: FixedTensor(shape, np.nan_to_num(tensors[name].scale, nan=1.0), bits[name])
        for name, shape in graph.tensors.items()
    }
    return FixedGraph(fixed, layers, list(graph.inputs), list(graph.outputs), constants, graph.feedback)


def _quantise_layers(
    graph: RealGraph, seen: Calibration, tensors: Mapping[str, Ranges], bits: Mapping[str, int]
) -> list[FixedLayer]:
    def study(layer: RealLayer) -> Writer:
        sums = analyse_sums(layer, tensors)
        return Writer(layer, sums, fit_table(layer, seen, sums) if layer.function == Function.TABLE else None)

    companies = sharing_channels(graph.layers)
    divisors = {
        layer.geometry.operand.tensor
        for layer in graph.layers
        if layer.function == Function.QUOTIENT and layer.geometry.operand
    }
    writers: dict[RealLayer, Writer] = {}
    layers = []
    for layer in graph.layers:
        target = layer.geometry.target.tensor
        if layer not in writers:
            writers |= {other: study(other) for other in companies[layer]}
            if target not in graph.feedback:
                settle(tensors[target], [writers[other] for other in companies[layer]], seen, bits[target])
        sums = writers[layer].sums or analyse_sums(layer, tensors)
        assert sums, f"{layer.name} reads channels that no earlier layer writes"
        scale = tensors[target].scale[target_slice(layer)] / subsample_factor(layer)
        # A small divisor that rounded to zero would turn 0 / x into full scale.
        positive = target in divisors and bool(seen.results[layer].low.min() > 0)
        layers.append(round_layer(layer, sums, writers[layer].table, scale, bits[target], positive))
    return layers
