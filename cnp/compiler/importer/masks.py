"""Shrinks the masks before a Softmax, such as -10,000 or minus infinity, to a size that does the same.

The scores then keep their digits beside them.
"""

from collections.abc import Iterator, Mapping, Sequence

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


def soften_masks(network: Network, samples: Sequence[Mapping[str, Array]]) -> None:
    masks = list(_masks(network)) if samples else []
    if not masks:
        return
    softmaxes = list(dict.fromkeys(each for *_, reached in masks for each in reached))
    edges = [edge for node in softmaxes for edge in (node.reads[0], node.outputs[0])]

    def run(sizes: Sequence[float]) -> list[dict[Edge, Array]]:
        for (node, index, edge, _), size in zip(masks, sizes, strict=True):
            assert edge.constant is not None
            values = np.where(_huge(edge.constant), np.copysign(size, edge.constant), edge.constant)
            _replace(node, index, Edge.of(f"{node.outputs[0].name}/mask{index}", values.astype(edge.dtype)))
        wanted = list(dict.fromkeys(edges))
        session = open_session(submodel(network.nodes, network.inputs, wanted, network.opsets))
        return [dict(zip(wanted, session.run(None, each), strict=True)) for each in samples[:MOST_SAMPLES]]

    try:
        before = run([min(PROBE, float(np.finfo(edge.dtype).max) / 4) for _, _, edge, _ in masks])
        needs = {node: _needed([each[node.reads[0]] for each in before]) for node in softmaxes}
        after = run([max(needs[node] for node in reached) for *_, reached in masks])
        results = [
            (a[node.outputs[0]], b[node.outputs[0]])
            for a, b in zip(before, after, strict=True)
            for node in softmaxes
        ]
        if all(np.allclose(a, b, 0, TOLERANCE) for a, b in results):
            return
    except Exception:  # onnxruntime's errors have no base of their own; the importer will name the node
        pass
    for node, index, edge, _ in masks:
        _replace(node, index, edge)


def _needed(scores: Sequence[Array]) -> float:
    """The size of mask that hides any such scores. It may be scaled on its way, as by 1 / sqrt(width)."""
    values = np.concatenate([each.ravel() for each in scores]).astype(np.float64)
    gain = min(-values.min() / PROBE, 1.0) if values.min() < -HUGE else 1.0
    unmasked = values[values > -gain * PROBE / 2]
    return float(HEADROOM * np.ptp(unmasked) + VANISHING) / gain


def _huge(constant: Array) -> Array:
    return np.asarray(np.abs(constant) >= HUGE)


def _masks(network: Network) -> Iterator[tuple[Node, int, Edge, list[Node]]]:
    """Each huge constant that acts only through Softmaxes: its node, its place there, itself, and them."""
    for at, node in enumerate(network.nodes):
        for index, edge in enumerate(node.inputs if node.kind in MASKING else ()):
            if not (edge and edge.real and edge.constant is not None and _huge(edge.constant).any()):
                continue
            touched, readers = set(node.outputs), []
            for later in network.nodes[at + 1 :]:
                if touched.intersection(later.reads):
                    touched.update(later.outputs if later.kind in PASSING else ())
                    readers += [later] * (later.kind not in PASSING)
            if touched.isdisjoint(network.outputs) and {each.kind for each in readers} == {"Softmax"}:
                yield node, index, edge, readers


def _replace(node: Node, index: int, edge: Edge) -> None:
    proto = type(node.proto)()
    proto.CopyFrom(node.proto)  # the model's own stays as it is
    proto.input[index], node.inputs[index], node.proto = edge.name, edge, proto
