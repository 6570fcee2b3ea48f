"""Sketches ONNX networks with seeded weights, branches included, in a few words each."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from cnp.compiler.description.builder import Builder
from cnp.compiler.description.schema import Input
from cnp.compiler.description.weights import SeededWeights


class Planes(NamedTuple):
    """A value in the network."""

    name: str
    planes: int


class Sketch:
    def __init__(self, planes: int, rows: int, columns: int, seed: int = 0) -> None:
        self.weights = SeededWeights(seed)
        self.builder = Builder(Input(planes=planes, rows=rows, columns=columns), self.weights)
        self.input = Planes(self.builder.value, planes)

    def apply(self, operator: str, x: Planes, *others: Any, planes: int = 0, **attributes: Any) -> Planes:
        self.builder.begin_layer(f"{operator.lower()}{len(self.builder.nodes)}")
        inputs = (other.name if isinstance(other, Planes) else np.asarray(other) for other in others)
        return Planes(self.builder.apply(operator, x.name, *inputs, **attributes), planes or x.planes)

    def function(self, x: Planes, name: str | None) -> Planes:
        if name == "Relu6":
            return self.apply("Clip", x, 0.0, 6.0)
        if name == "PRelu":
            return self.apply(name, x, self.weights.rng.uniform(0, 0.5, (x.planes, 1, 1)))
        return self.apply(name, x) if name else x

    def conv(
        self,
        x: Planes,
        planes: int,
        kernel: int | tuple[int, int],
        stride: int = 1,
        then: str | None = "Relu",
        *,
        same: bool = True,
        groups: int = 1,
        kernels: int = 0,
    ) -> Planes:
        """With `kernels`, a random connection table keeps that many, shared evenly by the outputs."""
        sides = (kernel, kernel) if isinstance(kernel, int) else kernel
        weight = self.builder.weight((planes, x.planes // groups, *sides)) * (2**0.5 if then else 1)
        if kernels:
            fan_in = np.diff(np.arange(planes + 1) * kernels // planes)
            ranks = self.weights.rng.random((planes, x.planes)).argsort(axis=1)
            weight *= (ranks < fan_in[:, None])[..., None, None] * (planes * x.planes / kernels) ** 0.5
        pads = [side // 2 * same for side in sides] + [(side - 1) // 2 * same for side in sides]
        bias = self.builder.bias(planes)
        summed = self.apply(
            "Conv", x, weight, bias, planes=planes, strides=[stride] * 2, pads=pads, group=groups
        )
        return self.function(summed, then)

    def depthwise(self, x: Planes, stride: int = 1, then: str = "Relu", kernel: int = 3) -> Planes:
        return self.conv(x, x.planes, kernel, stride, then, groups=x.planes)

    def separable(self, x: Planes, planes: int, stride: int = 1, then: str | None = "Relu") -> Planes:
        return self.conv(self.depthwise(x, stride), planes, 1, then=then)

    def pool(self, x: Planes, kind: str, side: int, stride: int = 0, **attributes: Any) -> Planes:
        return self.apply(
            f"{kind}Pool", x, kernel_shape=[side] * 2, strides=[stride or side] * 2, **attributes
        )

    def add(self, x: Planes, y: Planes, then: str | None = None) -> Planes:
        return self.function(self.apply("Add", x, y), then)

    def concat(self, *parts: Planes) -> Planes:
        return self.apply("Concat", *parts, planes=sum(part.planes for part in parts), axis=1)

    def normalise(self, x: Planes) -> Planes:
        """What a BatchNormalization and a Relu come to."""
        gain, shift = (self.weights.rng.normal(mean, 0.1, (x.planes, 1, 1)) for mean in (1, 0))
        return self.function(self.apply("Add", self.apply("Mul", x, gain), shift), "Relu")

    def classify(self, x: Planes, classes: int) -> onnx.ModelProto:
        return self.model(self.conv(self.apply("GlobalAveragePool", x), classes, 1, then=None))

    def model(self, *outputs: Planes) -> onnx.ModelProto:
        model = self.builder.model()
        del model.graph.output[:]
        model.graph.output.extend(
            helper.make_tensor_value_info(x.name, onnx.TensorProto.FLOAT, None) for x in outputs
        )
        return onnx.shape_inference.infer_shapes(model)
