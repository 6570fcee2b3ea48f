"""Parts of a graph that run on their own."""

from collections.abc import Mapping
from dataclasses import replace

from cnp.graph.fixed import Activations, FixedGraph
from cnp.reference import evaluate


def all_tensors(graph: FixedGraph, inputs: Mapping[str, Activations]) -> dict[str, Activations]:
    """The reference's value of every tensor."""
    made = [layer.geometry.target.tensor for layer in graph.layers]
    return {**graph.constants, **inputs, **evaluate(replace(graph, outputs=made), inputs)[0]}


def starts(graph: FixedGraph) -> list[int]:
    """The layers at which a slice can begin: no tensor is half written there."""
    targets = [layer.geometry.target.tensor for layer in graph.layers]
    return [index for index in range(len(targets)) if set(targets[:index]).isdisjoint(targets[index:])]


def slice_graph(
    graph: FixedGraph, inputs: Mapping[str, Activations], layers: range
) -> tuple[FixedGraph, dict[str, Activations]]:
    """Just these layers, and their inputs as the reference computes them."""
    kept = graph.layers[layers.start : layers.stop]
    read = dict.fromkeys(name for layer in kept for name in layer.geometry.reads)
    made = dict.fromkeys(layer.geometry.target.tensor for layer in kept)
    given = [name for name in read if name not in made]
    fed = [name for name in given if name not in graph.constants] or given[:1]  # a graph needs an input
    part = FixedGraph(
        tensors={name: graph.tensors[name] for name in read | made},
        layers=kept,
        inputs=fed,
        outputs=[name for name in made if name not in read or name in graph.outputs],
        constants={name: graph.constants[name] for name in given if name not in fed},
    )
    values = all_tensors(graph, inputs)
    return part, {name: values[name] for name in fed}
