"""Recurrent cells, unrolled in time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnp.compiler.importer.algebra import Term, add, affine, multiply, subtract
from cnp.compiler.importer.builder import Builder
from cnp.compiler.importer.linear import matmul
from cnp.compiler.importer.nodes import Node
from cnp.compiler.importer.operators.functions import activation, defaults
from cnp.compiler.importer.pointwise import clip
from cnp.compiler.importer.rules import Role, rule
from cnp.compiler.importer.values import Value, stack
from cnp.graph.boundary import Array

ACTIVATIONS = ("Sigmoid", "Tanh", "Relu", "HardSigmoid", "LeakyRelu", "Elu", "Softsign", "Softplus")
DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
Activation = tuple[str, dict[str, Any]]
State = Value | None  # None while it is zero


def whole_sequences(node: Node) -> bool:
    """Every sequence must have the full length."""
    steps = node.shape()[node.get("layout", 0)]
    return all(length == steps for length in node.integers(4))


def known_activations(node: Node) -> bool:
    """Activations must be Sigmoid, Tanh, Relu, HardSigmoid, LeakyRelu, Elu, Softsign or Softplus."""
    return all(name in ACTIVATIONS for name in node.get("activations", []))


def separate_gates(node: Node) -> bool:
    """`input_forget` must be off."""
    return not node.get("input_forget")


@dataclass
class _Cell:
    """One direction of a layer. Each step takes the part of the gates that the input gives."""

    builder: Builder
    node: Node
    direction: int
    functions: list[Activation]

    def __post_init__(self) -> None:
        self.recurrence = self.node.reals(2)[self.direction].T
        self.size = len(self.recurrence)
        width = self.recurrence.shape[1]
        biases = self.node.reals(3)[self.direction] if self.node.input(3) else np.zeros(2 * width)
        self.bias, self.state_bias = biases[:width] + biases[width:], np.zeros(self.size)
        if self.node.get("linear_before_reset"):
            self.state_bias = biases[-self.size :]
            self.bias[-self.size :] -= self.state_bias

    def gates(self, given: Value, hidden: State, first: int, count: int = 1) -> Value:
        part = slice(first * self.size, (first + count) * self.size)
        if hidden is None:
            return given[:, part]
        return add(self.builder, matmul(self.builder, hidden, self.recurrence[:, part]), given[:, part])

    def activate(self, index: int, x: Value, clipped: bool = True) -> Value:
        bound = self.node.get("clip", np.inf) if clipped else np.inf
        kind, attributes = self.functions[index]
        return activation(self.builder, kind, clip(self.builder, x, -bound, bound), attributes)

    def parts(self, x: Value) -> list[Value]:
        return [x[:, start : start + self.size] for start in range(0, x.shape[1], self.size)]

    def rnn(self, given: Value, hidden: State) -> list[Value]:
        return [self.activate(0, self.gates(given, hidden, 0))]

    def gru(self, given: Value, hidden: State) -> list[Value]:
        builder = self.builder
        update, reset = self.parts(self.activate(0, self.gates(given, hidden, 0, 2)))
        if self.node.get("linear_before_reset"):
            recalled: Term = self.state_bias
            if hidden is not None:
                recalled = add(builder, matmul(builder, hidden, self.recurrence[:, -self.size :]), recalled)
            argument = add(builder, multiply(builder, recalled, reset), self.parts(given)[2])
        else:
            argument = self.gates(given, hidden and multiply(builder, reset, hidden), 2)
        fresh = self.activate(1, argument)
        change = subtract(builder, hidden, fresh) if hidden else affine(builder, fresh, -1)
        return [add(builder, multiply(builder, change, update), fresh)]

    def lstm(self, given: Value, hidden: State, memory: State) -> list[Value]:
        builder, arguments = self.builder, self.gates(given, hidden, 0, 3)
        peepholes = self.node.reals(7)[self.direction].reshape(3, -1) if self.node.input(7) else None
        together = self.parts(self.activate(0, arguments)) if peepholes is None else []

        def gate(index: int, seen: State) -> Value:
            if peepholes is None:
                return together[index]
            argument = self.parts(arguments)[index]
            return self.activate(
                0, add(builder, affine(builder, seen, peepholes[index]), argument) if seen else argument
            )

        stored = multiply(builder, self.activate(1, self.gates(given, hidden, 3)), gate(0, memory))
        if memory:
            stored = add(builder, stored, multiply(builder, gate(2, memory), memory))
        return [multiply(builder, self.activate(2, stored, clipped=False), gate(1, stored)), stored]


@rule("LSTM", Role.VECTOR, whole_sequences, known_activations, separate_gates, computed=(0, 5, 6))
@rule("GRU RNN", Role.VECTOR, whole_sequences, known_activations, computed=(0, 5))
def recurrent(builder: Builder, node: Node, x: Value, *initial: Term | None) -> list[Value]:
    """Unrolled in time, in either direction or both."""
    batch_first = node.get("layout", 0)
    x = x.transpose(1, 0, 2) if batch_first else x
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[
        node.get("direction", "forward")
    ]
    functions = _activations(node, len(backwards))
    sequences, finals = [], []
    for direction, backward in enumerate(backwards):
        cell = _Cell(builder, node, direction, [next(functions) for _ in DEFAULT_ACTIVATIONS[node.kind]])
        given = affine(builder, matmul(builder, x, node.reals(1)[direction].T), offset=cell.bias)
        index = (slice(None), direction) if batch_first else direction
        states: list[Any] = [None if each is None else _state(builder, each[index]) for each in initial]
        hidden = {}
        for step in range(x.shape[0])[:: -1 if backward else 1]:
            states = getattr(cell, node.kind.lower())(given[step], *states)
            hidden[step] = states[0]
        sequences.append(stack([hidden[step] for step in sorted(hidden)]))
        finals.append(states)
    sequence, last = stack(sequences), [stack(each) for each in zip(*finals, strict=True)]
    if batch_first:
        return [sequence.transpose(2, 1, 0, 3), *(each.transpose(1, 0, 2) for each in last)]
    return [sequence.transpose(1, 0, 2, 3), *last]


def _state(builder: Builder, initial: Value | Array) -> State:
    if isinstance(initial, Value):
        return initial
    return builder.constant(initial) if initial.any() else None


def _activations(node: Node, directions: int) -> Iterator[Activation]:
    """Only the functions that take an alpha or a beta use up one from the node's lists."""
    given = {name: iter(node.get(f"activation_{name}", [])) for name in ("alpha", "beta")}
    for kind in node.get("activations") or DEFAULT_ACTIVATIONS[node.kind] * directions:
        yield kind, {name: next(given[name], default) for name, default in defaults(kind).items()}
