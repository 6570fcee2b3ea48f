"""Shrinks the masks before a Softmax, such as -10,000 or minus infinity, to a size that does the same.

The scores then keep their digits beside them.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cnp.compiler.importer.nodes import Edge, Network, Node, submodel
from cnp.graph.boundary import Array, open_session

HUGE = 1e3
PROBE = 1e6  # stands in for a mask while the scores are measured
HEADROOM = 4  # on the span of the scores
VANISHING = 16  # exp(-16) is below the device's least step
TOLERANCE = 0.01  # in float32, a mask of -10,000 itself moves the scores of a row that it covers whole
MOST_SAMPLES = 32
MASKING = {"Add", "Sub", "Mul", "Where"}
PASSING = MASKING | {"Div", "Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Transpose"}
PASSING |= {"Squeeze", "Unsqueeze", "Tile"}


class _Mask(NamedTuple):
    edge: Edge  # a constant, or an input of the model
    use: tuple[Node, int] | None  # of a constant: the node that reads it, and its place there
    softmaxes: list[Node]


def soften_masks(network: Network, samples: Sequence[Mapping[str, Array]]) -> dict[str, float]:
    """Changes the constants. For masks that are inputs, gives the least value that the host should pass."""
    samples = samples[:MOST_SAMPLES]
    masks = list(_masks(network, samples)) if samples else []
    floors = _soften(network, masks, samples) if masks else {}
    if floors is not None:
        return floors
    # One of them may be no mask, such as a large mean.
    return {
        name: floor for mask in masks for name, floor in (_soften(network, [mask], samples) or {}).items()
    }


def _soften(
    network: Network, masks: list[_Mask], samples: Sequence[Mapping[str, Array]]
) -> dict[str, float] | None:
    """None, with nothing changed, if the Softmaxes would give other results."""
    softmaxes = list(dict.fromkeys(each for mask in masks for each in mask.softmaxes))
    wanted = list(dict.fromkeys(edge for node in softmaxes for edge in (node.reads[0], node.outputs[0])))
    floors: dict[str, float] = {}

    def run(sizes: Sequence[float]) -> list[dict[Edge, Array]]:
        for (edge, use, _), size in zip(masks, sizes, strict=True):
            if use and edge.constant is not None:
                _replace(
                    *use, Edge.of(f"{use[0].outputs[0].name}/mask{use[1]}", _resized(edge.constant, size))
                )
            else:
                floors[edge.name] = -size
        session = open_session(submodel(network.nodes, network.inputs, wanted, network.opsets))
        given = (
            {**each, **{name: _resized(each[name], floors[name]) for name in floors}} for each in samples
        )
        return [dict(zip(wanted, session.run(None, each), strict=True)) for each in given]

    try:
        before = run([min(PROBE, float(np.finfo(mask.edge.dtype).max) / 4) for mask in masks])
        needs = {node: _needed([each[node.reads[0]] for each in before]) for node in softmaxes}
        after = run([max(needs[node] for node in mask.softmaxes) for mask in masks])
        results = [
            (a[node.outputs[0]], b[node.outputs[0]])
            for a, b in zip(before, after, strict=True)
            for node in softmaxes
        ]
        if all(np.allclose(a, b, 0, TOLERANCE) for a, b in results):
            return floors
    except Exception:  # onnxruntime's errors have no base of their own; the importer will name the node
        pass
    for edge, use, _ in masks:
        if use:
            _replace(*use, edge)
    return None


def _resized(mask: Array, size: float) -> Array:
    return np.where(_huge(mask), np.copysign(size, mask), mask).astype(mask.dtype)


def _needed(scores: Sequence[Array]) -> float:
    """The size of mask that hides any such scores. It may be scaled on its way, as by 1 / sqrt(width)."""
    values = np.concatenate([each.ravel() for each in scores]).astype(np.float64)
    gain = min(-values.min() / PROBE, 1.0) if values.min() < -HUGE else 1.0
    unmasked = values[values > -gain * PROBE / 2]
    return float(HEADROOM * np.ptp(unmasked) + VANISHING) / gain


def _huge(constant: Array) -> Array:
    return np.asarray(np.abs(constant) >= HUGE)


def _masks(network: Network, samples: Sequence[Mapping[str, Array]]) -> Iterator[_Mask]:
    """What is huge, and acts only through Softmaxes."""
    for edge in network.inputs:
        softmaxes = _softmaxes([edge], network.nodes, network) if edge.real else []
        if softmaxes and min(each[edge.name].min() for each in samples) <= -HUGE:
            yield _Mask(edge, None, softmaxes)
    for at, node in enumerate(network.nodes):
        for index, read in enumerate(node.inputs if node.kind in MASKING else ()):
            if not (read and read.real and read.constant is not None and _huge(read.constant).any()):
                continue
            if softmaxes := _softmaxes(node.outputs, network.nodes[at + 1 :], network):
                yield _Mask(read, (node, index), softmaxes)


def _softmaxes(edges: Sequence[Edge], later: Sequence[Node], network: Network) -> list[Node]:
    """Those that the edges reach, unless they reach anything else."""
    touched, readers = set(edges), []
    for node in later:
        if touched.intersection(node.reads):
            touched.update(node.outputs if node.kind in PASSING else ())
            readers += [node] * (node.kind not in PASSING)
    only = touched.isdisjoint(network.outputs) and all(each.kind == "Softmax" for each in readers)
    return readers if only else []


def _replace(node: Node, index: int, edge: Edge) -> None:
    proto = type(node.proto)()
    proto.CopyFrom(node.proto)  # the model's own stays as it is
    proto.input[index], node.inputs[index], node.proto = edge.name, edge, proto
