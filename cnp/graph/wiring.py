"""A graph under rewriting, which knows the readers and writers of each tensor."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from cnp.graph.geometry import View
from cnp.graph.real import RealGraph, RealLayer

Rank = tuple[int, ...]  # layers run in order of rank


def with_geometry(layer: RealLayer, **changes: object) -> RealLayer:
    return replace(layer, geometry=replace(layer.geometry, **changes))  # type: ignore[arg-type]


def through(outer: View, inner: View) -> View:
    """`inner` is a view of the elements that `outer` shows; gives it as a view of their tensor."""
    (top, left), (down, across) = outer.origin, outer.step
    return View(
        outer.tensor,
        outer.first_channel + inner.first_channel,
        (top + down * inner.origin[0], left + across * inner.origin[1]),
        (down * inner.step[0], across * inner.step[1]),
    )


class Wiring:
    """Starts without the layers that no output depends on."""

    def __init__(self, graph: RealGraph) -> None:
        self._graph = graph
        self.tensors, self.outputs = dict(graph.tensors), set(graph.outputs)
        self.layers: dict[Rank, RealLayer] = {}
        self.readers: defaultdict[str, set[Rank]] = defaultdict(set)
        self.writers: defaultdict[str, set[Rank]] = defaultdict(set)
        for index, layer in reversed(list(enumerate(graph.layers))):
            target = layer.geometry.target.tensor
            if target in self.outputs or self.readers[target]:
                self.put((index,), layer)

    def put(self, rank: Rank, layer: RealLayer) -> None:
        """Adds a layer, in place of any that has the rank."""
        if rank in self.layers:
            self.remove(rank)
        self.layers[rank] = layer
        self.writers[layer.geometry.target.tensor].add(rank)
        for tensor in set(layer.geometry.reads):
            self.readers[tensor].add(rank)

    def remove(self, rank: Rank) -> None:
        layer = self.layers.pop(rank)
        self.writers[layer.geometry.target.tensor].remove(rank)
        for tensor in set(layer.geometry.reads):
            self.readers[tensor].remove(rank)

    def is_internal(self, tensor: str) -> bool:
        """Whether layers write it, and the host does not read it."""
        return bool(self.writers[tensor]) and tensor not in self.outputs

    def graph(self) -> RealGraph:
        used = [name for name in self.tensors if self.readers[name] or self.writers[name]]
        return RealGraph(
            tensors={name: self.tensors[name] for name in used},
            layers=[self.layers[rank] for rank in sorted(self.layers)],
            inputs=[name for name in self._graph.inputs if self.readers[name]],
            outputs=self._graph.outputs,
            constants={name: values for name, values in self._graph.constants.items() if self.readers[name]},
            states=self._graph.states,
            input_scales=self._graph.input_scales,
            feedback={kept: state for kept, state in self._graph.feedback.items() if self.readers[state]},
        )


def rewritten(graph: RealGraph, *rules: Callable[[Wiring, Rank], None], backwards: bool = False) -> RealGraph:
    """Tries the rules on each layer in turn."""
    wiring = Wiring(graph)
    for rank in sorted(wiring.layers, reverse=backwards):
        for rule in rules:
            if rank in wiring.layers:
                rule(wiring, rank)
    return wiring.graph()
