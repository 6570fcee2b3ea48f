"""Lays out each input as its first convolution or matrix product wants it: the host reorders for free."""

from contextlib import suppress

import numpy as np

from cnp.compiler.importer.axes import AxisMap
from cnp.compiler.importer.builder import Builder, Refusal
from cnp.compiler.importer.nodes import Edge, Node
from cnp.compiler.importer.operators import RULES
from cnp.compiler.importer.rules import Role
from cnp.compiler.importer.values import Value
from cnp.graph.boundary import Array
from cnp.graph.geometry import Shape


def feed(builder: Builder, edge: Edge, nodes: list[Node], is_state: bool) -> Value:
    """Makes the tensor that holds a model input."""
    builder.label = edge.name
    indices = _wanted_grid(edge, nodes, is_state)
    tensor = builder.tensor(Shape(*indices.shape))
    builder.graph.inputs.append(tensor)
    builder.graph.states |= {tensor} if is_state else set()
    inverse = np.empty(edge.size, np.intp)
    inverse[indices.ravel()] = np.arange(edge.size)
    return builder.whole(tensor).move(lambda grid: grid.ravel()[inverse].reshape(edge.shape))


def _wanted_grid(edge: Edge, nodes: list[Node], is_state: bool) -> Array:
    """For each element of the device's tensor, its flat index in the input."""
    indices = np.arange(edge.size, dtype=np.int32).reshape(edge.shape)
    grid = _first_use(edge, nodes)
    if grid is None:
        return AxisMap.plain(edge.shape).to_grid(indices)
    if grid.size == edge.size and np.bincount(grid.ravel(), minlength=edge.size).all():
        return grid
    # Only part of the input is used there, so follow just the axes that become channels.
    places = np.unravel_index(grid[0, 0], edge.shape)
    axes = [axis for axis, each in enumerate(places) if np.ptp(each)]
    whole = AxisMap.with_channels(edge.shape, axes).to_grid(indices)
    # A state of several vectors, such as an LSTM's two, gets a channel and so a scale for each element.
    return whole.reshape(1, 1, -1) if is_state and grid.shape[:2] == (1, 1) else whole


def _first_use(edge: Edge, nodes: list[Node]) -> Array | None:
    """Follows the input's indices, as the rows of a trial tensor, to a node that cares where they lie."""
    trial = Builder()
    values = {edge: trial.whole(trial.tensor(Shape(edge.size, 1, 1))).reshape(*edge.shape)}
    for node in nodes:
        source = next((each for each in node.computed if each in values), None)
        if source is None:
            continue
        value, rule, rank = values[source], RULES[node.kind], len(source.shape)
        if rule.role in (Role.IMAGE, Role.VECTOR):
            axis_map = AxisMap.with_channels(value.shape, [1 if rule.role == Role.IMAGE else rank - 1])
            return axis_map.to_grid(value.row)
        known = [each for each in node.reads if each in values and values[each].shape == each.shape]
        moves = (rule.role == Role.MOVES and source in known) or node.kind == "Transpose"
        if moves or (node.kind == "Concat" and known == node.reads):
            with suppress(Refusal):  # the real lowering reports it
                values.update(rule.apply(trial, node, *(values[each] for each in node.computed)))
        elif rule.role == Role.ELEMENTWISE and len(node.result_shape) == rank:
            values[node.outputs[0]] = value
    return None
