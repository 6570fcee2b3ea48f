"""What a run gave, beside what the reference gives. This needs no simulator, so it runs on a board too."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cnp.graph.fixed import Activations, FixedGraph
from cnp.reference import evaluate
from cnp.runtime.device import Counters


@dataclass(frozen=True)
class Result:
    """What one named run gave. It passed if nothing is in `failure`."""

    name: str
    failure: str = ""
    cycles: int = 0
    outputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    seconds: float = 0.0
    refused: bool = False  # rightly: the network is past a stated limit


def written(graph: FixedGraph, tensor: str) -> NDArray[np.bool_]:
    """The elements of a tensor that some layer writes."""
    mask = np.zeros(graph.tensors[tensor].shape, bool)
    for layer in graph.layers:
        if layer.geometry.target.tensor == tensor:
            layer.geometry.target.select(mask, layer.geometry.result_shape)[:] = True
    return mask


def compare(
    name: str,
    graph: FixedGraph,
    inputs: Mapping[str, Activations],
    got: Mapping[str, Activations],
    counters: Counters,
) -> Result:
    """Elements that no layer writes are left out."""
    expected, saturated = evaluate(graph, inputs)
    outputs = {tensor: np.where(written(graph, tensor), got[tensor], 0) for tensor in expected}
    failures = [
        f"the output {tensor!r} differs in {len(wrong):,} of {values.size:,} values, first at "
        + difference(tuple(wrong[0]), outputs[tensor][tuple(wrong[0])], values[tuple(wrong[0])])
        for tensor, values in expected.items()
        if len(wrong := np.argwhere(outputs[tensor] != values))
    ]
    if not failures and counters["saturated"] != saturated:
        failures.append(f"the RTL counts {counters['saturated']:,} saturations, the reference {saturated:,}")
    return Result(name, "\n".join(failures), counters["cycles"], outputs)


def difference(position: tuple[int, ...], got: int, expected: int) -> str:
    row, column, channel = position
    return f"row {row}, column {column}, channel {channel}: the RTL has {got}, the reference {expected}"
