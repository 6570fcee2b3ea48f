"""Functions of one argument."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import onnx

from cnp.compiler.importer.algebra import affine, leaky
from cnp.compiler.importer.builder import Builder
from cnp.compiler.importer.nodes import Node
from cnp.compiler.importer.pointwise import clip, table
from cnp.compiler.importer.rules import Role, rule
from cnp.compiler.importer.values import Value
from cnp.graph.boundary import Array

LARGEST_EXPONENT = 80.0  # float32 holds no more


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(0, x))


def exp(x: Array) -> Array:
    return np.asarray(np.exp(np.minimum(x, LARGEST_EXPONENT)))


@cache
def _erf_samples() -> tuple[Array, Array]:
    arguments = np.linspace(-5, 5, 10001)
    return arguments, np.array([math.erf(each) for each in arguments])


def erf(x: Array) -> Array:
    """NumPy has none. These samples are far closer together than the device's."""
    return np.asarray(np.interp(x, *_erf_samples()))


def gelu(x: Array, approximate: str) -> Array:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def elu(x: Array, alpha: float, gamma: float = 1.0) -> Array:
    return gamma * np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x)


# Each takes the operator's attributes by name.
CURVES: dict[str, Callable[..., Array]] = {
    "Tanh": np.tanh,
    "Sigmoid": sigmoid,
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Swish": lambda x, alpha: x * sigmoid(alpha * x),
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Gelu": gelu,
    "Elu": elu,
    "Selu": elu,
    "Celu": lambda x, alpha: np.where(x < 0, alpha * (exp(x / alpha) - 1), x),
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Exp": exp,
    "Erf": erf,
    "Atan": np.arctan,
}
# A table suits these only over a narrow range.
NARROW_CURVES: dict[str, Callable[..., Array]] = {
    "Log": lambda x: np.log(np.maximum(x, np.finfo(np.float32).tiny)),
    "Sin": np.sin,
    "Cos": np.cos,
}


def defaults(kind: str) -> dict[str, Any]:
    attributes = onnx.defs.get_schema(kind).attributes
    return {name: onnx.helper.get_attribute_value(each.default_value) for name, each in attributes.items()}


def activation(builder: Builder, kind: str, x: Value, attributes: Mapping[str, Any]) -> Value:
    settings = {**defaults(kind), **attributes}
    match kind:
        case "Relu":
            return clip(builder, x, low=0)
        case "Abs":
            return leaky(builder, x, np.array(-1.0))
        case "LeakyRelu":
            return leaky(builder, x, np.array(settings["alpha"]))
        case "HardSigmoid":
            return clip(builder, affine(builder, x, settings["alpha"], settings["beta"]), 0, 1)
    return table(builder, x, partial((CURVES | NARROW_CURVES)[kind], **settings))


@rule("Relu LeakyRelu Abs HardSigmoid", Role.ELEMENTWISE)
def straight_pieces(builder: Builder, node: Node, x: Value) -> Value:
    """Without a table."""
    return activation(builder, node.kind, x, node.attributes)


@rule(" ".join(NARROW_CURVES), Role.ELEMENTWISE, prefers_host=True)
@rule(" ".join(CURVES), Role.ELEMENTWISE)
def curve(builder: Builder, node: Node, x: Value) -> Value:
    """By a table. A formula in one variable, such as `x * sigmoid(x)`, takes one table."""
    return activation(builder, node.kind, x, node.attributes)


@rule("Clip", Role.ELEMENTWISE, integers=True)
def clip_(builder: Builder, node: Node, x: Value) -> Value:
    low = float(np.ravel(node.setting(1, "min", -np.inf))[0])
    high = float(np.ravel(node.setting(2, "max", np.inf))[0])
    # Exporters write the largest number of a type for no bound.
    widest = float(
        np.finfo(np.float32).max if node.outputs[0].dtype != np.float16 else np.finfo(np.float16).max
    )
    return clip(builder, x, low if low > -widest else -np.inf, high if high < widest else np.inf)


@rule("PRelu", Role.ELEMENTWISE)
def prelu(builder: Builder, node: Node, x: Value) -> Value:
    return leaky(builder, x, node.reals(1))
