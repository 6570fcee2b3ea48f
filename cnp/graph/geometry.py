"""Where a layer reads and writes, whether its numbers are real or fixed-point.

Every tensor is an array [rows, columns, channels]; a vector is [1, 1, channels]. There is one kind of
layer: a window slides over a source, each position gives a sum for every output channel, and
post-processing turns the sums into results. A pair is always (rows, columns).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cnp.microcode.arithmetic import Reduction

Pair = tuple[int, int]


class Shape(NamedTuple):
    rows: int
    columns: int
    channels: int


@dataclass(frozen=True)
class View:
    """Element [y, x, p] is the tensor's [origin + step * (y, x), first_channel + p]."""

    tensor: str
    first_channel: int = 0
    origin: Pair = (0, 0)
    step: Pair = (1, 1)

    def select(self, tensor: np.ndarray, shape: Shape) -> np.ndarray:
        """Its elements in an array [..., rows, columns, channels], which it must not leave, with no copy."""
        sides = list(zip(self.origin, self.step, shape, strict=False))
        rows, columns = (slice(at, at + step * (count - 1) + 1, step or 1) for at, step, count in sides)
        chosen = tensor[..., rows, columns, self.first_channel : self.first_channel + shape.channels]
        expected = (*(count if step else 1 for _, step, count in sides), shape.channels)
        if chosen.shape[-3:] != expected or min(self.origin) < 0:
            raise IndexError(f"{shape} at {self} leaves a tensor of shape {tensor.shape[-3:]}")
        return chosen if expected == shape else np.broadcast_to(chosen, (*tensor.shape[:-3], *shape))


@dataclass(frozen=True)
class Subsample:
    """Merges blocks of results that do not overlap, each side at most MAX_SUBSAMPLE."""

    size: Pair = (1, 1)
    by_max: bool = False


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """The part of a layer that says which values meet.

    `source` gives the first tap of each window: its step is the stride, and its origin is negative
    where there is padding. Taps outside the tensor read zero, or are left out of a MAX.
    `operand` has an element for each sum and stays inside its tensor; a step of 0 repeats a row or
    a column. `target` has an element for each result, after subsampling. Several layers may write
    parts of one tensor; each element is written once, before it is read. A layer never reads the
    tensor that it writes.
    """

    source: View
    target: View
    size: Pair  # window positions; a multiple of the subsampling
    channels: int  # output channels
    source_channels: int
    groups: int = 1  # as in ONNX's Conv; equal to `channels` and `source_channels` for MAX and SUM
    kernel: Pair = (1, 1)
    dilation: Pair = (1, 1)
    reduction: Reduction = Reduction.CONVOLVE
    operand: View | None = None
    subsample: Subsample = Subsample()

    @classmethod
    def elementwise(cls, shape: Shape, source: View, target: View, **more: Any) -> "Geometry":
        """Of a layer that takes each element on its own."""
        more |= dict.fromkeys(("channels", "source_channels", "groups"), shape.channels)
        return cls(source=source, target=target, size=(shape.rows, shape.columns), **more)

    @property
    def depthwise(self) -> bool:
        return self.groups == self.channels == self.source_channels

    @property
    def reads(self) -> list[str]:
        return [view.tensor for view in (self.source, self.operand) if view]

    @property
    def tensors(self) -> list[str]:
        return [*self.reads, self.target.tensor]

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        """As in ONNX's Conv. MAX and SUM have one weight a channel, which multiplies the reduced window."""
        kernel = self.kernel if self.reduction == Reduction.CONVOLVE else (1, 1)
        return (self.channels, self.source_channels // self.groups, *kernel)

    @property
    def result_shape(self) -> Shape:
        rows, columns = self.subsample.size
        return Shape(self.size[0] // rows, self.size[1] // columns, self.channels)
