"""A network in real numbers, already in the machine's one kind of layer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnp.graph.geometry import Geometry, Shape
from cnp.microcode.arithmetic import Function

Reals = NDArray[np.floating]
TERM = "/term#"  # in the name of a tensor that is only a part of a sum


@dataclass(frozen=True, kw_only=True, eq=False)
class RealLayer:
    """result = subsample(clip(function(sum + bias + gain * operand), low, high))

    LEAKY multiplies negative arguments by `slope`, whose magnitude is below 2. TABLE is `curve`.
    PRODUCT and QUOTIENT multiply and divide by the operand. ROOT is the square root of what is
    above zero. Subsampling takes a true maximum or mean. The arrays have one value a channel.
    """

    name: str  # for people: taken from the model's nodes, so any text at all
    geometry: Geometry
    weights: Reals
    bias: Reals
    gain: Reals | None = None
    function: Function = Function.IDENTITY
    slope: Reals | None = None
    curve: Callable[[Reals], Reals] | None = None  # element by element, the same for every channel
    low: Any = -np.inf  # numbers, until precision is raised; then they may have one value a channel
    high: Any = np.inf
    interval: tuple[float, float] = (-np.inf, np.inf)  # the curve is flat outside it
    usual: Any = None  # the least size of result to allow for, in place of an estimate from the weights
    spare: float = 1.0  # a factor on a table's calibrated arguments, beyond the usual headroom
    rounds: bool = False  # results are rounded to whole numbers, or to multiples of `step`, after the clip
    step: Any = (
        None  # of a digit of a longer number: its scale, for each channel. To be clipped is to saturate
    )
    binary: bool = False  # its scales are powers of two


@dataclass(eq=False)
class RealGraph:
    tensors: dict[str, Shape]
    layers: list[RealLayer]  # in an order in which they can run
    inputs: list[str]  # tensors that the host writes
    outputs: list[str]  # tensors that the host reads; layers write them, and may read them too
    constants: dict[str, Reals] = field(default_factory=dict)  # tensors known at compile time
    feedback: dict[str, str] = field(default_factory=dict)  # for an output, the input that it becomes
    input_scales: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # of those that are digits
    states: frozenset[str] = frozenset()  # inputs, fed back or not, whose channels each get their own scale
