"""Reorders the output channels of sparse layers, so that channels with the same inputs form a kernel set."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnp.graph.fixed import FixedGraph, FixedLayer
from cnp.graph.uses import Uses
from cnp.microcode.machine import Machine

MOST_CHANNELS = 256  # that are clustered together, which keeps the time linear
SWEEPS = 20


def cluster(connected: NDArray[np.bool_], size: int) -> NDArray[np.int64]:
    """An order of the rows of a connection table whose sets of `size` have few inputs in all."""
    table = connected.astype(np.float32)
    left, order = list(range(len(table))), []
    while left:  # start from the widest row, and add those that bring the least that is new
        union = np.zeros(table.shape[1], np.float32)
        for member in range(min(size, len(left))):
            widths = table[left].sum(axis=1)
            added = table[left] @ (1 - union) if member else 0
            order.append(left.pop(int(np.argmin(added * (table.shape[1] + 1) - widths))))
            union = np.maximum(union, table[order[-1]])

    rows, kernel_set = np.array(order), np.arange(len(order)) // size
    counts = np.add.reduceat(table[rows], np.arange(0, len(rows), size))
    for _ in range(SWEEPS):  # then swap rows while that helps; the root breaks ties towards sharing
        swapped = False
        for a in range(len(rows)):
            change = table[rows] - table[rows[a]]
            gains: Any = sum(
                (before**0.1 - np.maximum(after, 0) ** 0.1).sum(axis=1)
                for before, after in (
                    (counts[kernel_set[a]][None], counts[kernel_set[a]] + change),
                    (counts[kernel_set], counts[kernel_set] - change),
                )
            )
            b = int(np.argmax(np.where(kernel_set == kernel_set[a], 0, gains)))
            if kernel_set[b] != kernel_set[a] and gains[b] > 1e-3:
                counts[kernel_set[a]] += change[b]
                counts[kernel_set[b]] -= change[b]
                rows[[a, b]] = rows[[b, a]]
                swapped = True
        if not swapped:
            break
    return rows


def _is_private(layer: FixedLayer, uses: Uses) -> bool:
    """Only dense weights know the order of its channels."""
    geometry, name = layer.geometry, layer.geometry.target.tensor
    return (
        geometry.groups == 1
        and geometry.operand is None
        and geometry.channels == uses.graph.tensors[name].shape.channels
        and name not in uses.outside
        and len(uses.writers[name]) == 1
        and not uses.operands[name]
        and all(
            reader.geometry.groups == 1 and reader.geometry.source_channels == geometry.channels
            for reader in uses.sources[name]
        )
    )


def reorder_channels(graph: FixedGraph, machine: Machine) -> FixedGraph:
    uses, layers, lanes = Uses(graph), list(graph.layers), machine.lanes
    for index, original in enumerate(graph.layers):
        layer = layers[index]
        connected = np.asarray(layer.weights.any(axis=(2, 3)))
        sparse = connected.mean() < 0.8 and layer.weights[0, 0].size > 1
        if not (sparse and 1 < lanes < len(connected) and _is_private(original, uses)):
            continue
        step = MOST_CHANNELS // lanes * lanes
        order = np.concatenate(
            [
                start + cluster(connected[start : start + step], lanes)
                for start in range(0, len(connected), step)
            ]
        )
        constants = {name: values[order] for name, values in layer.constants.items()}
        layers[index] = replace(layer, weights=layer.weights[order], constants=constants)
        for reader in uses.sources[layer.geometry.target.tensor]:
            position = uses.position[reader]
            layers[position] = replace(layers[position], weights=layers[position].weights[:, order])
    return replace(graph, layers=layers)
