"""Seeded random ONNX models, in which views, copies and fusions meet in ways that nobody planned."""

from typing import Any

import numpy as np
from onnx import ModelProto
from onnx_ir import Value

from cnp.graph.boundary import Array, open_session
from cnp.graph.tape import Tape
from cnp.tools.verify.generator import RandomGenerator

OPSETS = {"": 22}
Sizes = tuple[int, ...]


class _Maker(RandomGenerator):
    """Grows node by node, and runs each node at once to learn its shape. All tensors have four axes."""

    def __init__(self, seed: int | tuple[int, ...]) -> None:
        super().__init__(seed)
        shape = (
            self.pick(1, 1, 1, 2),
            self.pick(1, 2, 3, 4, 8),
            self.pick(1, 6, 8, 9),
            self.pick(1, 4, 8, 11),
        )
        self.tape = Tape("x", shape, OPSETS)
        self.arrays = {self.tape.input: self.noise(*shape)}

    def noise(self, *shape: int) -> Array:
        return self.rng.normal(size=shape).astype(np.float32)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        alone = Tape("unused", (), OPSETS)
        alone.graph.inputs.clear()
        arrays = (self.arrays[each] if isinstance(each, Value) else each for each in inputs)
        model = alone.model(alone.add(kind, *arrays, name="y", **attributes))
        value = self.tape.add(kind, *inputs, name=f"t{len(self.tape.graph)}", **attributes)
        (self.arrays[value],) = open_session(model.SerializeToString()).run(None, {})
        return value

    def window(self, shape: Sizes) -> dict[str, Any]:
        kernel = [min(self.pick(1, 2, 2, 3, 4), length) for length in shape[2:]]
        if self.pick(0, 1):
            return {"kernel_shape": kernel, "strides": kernel}
        pads = [int(self.rng.integers(each)) for each in kernel * 2]
        return {"kernel_shape": kernel, "strides": [self.pick(1, 1, 2, 3) for _ in kernel], "pads": pads}

    def conv(self, x: Value, shape: Sizes) -> Value:
        groups, window = self.pick(1, 1, shape[1], 2 - shape[1] % 2), self.window(shape)
        each = self.pick(1, 2, shape[1] // groups)
        if self.pick(0, 0, 0, 1) and min(shape[2:]) > 3:
            weights = self.noise(shape[1], each, *window["kernel_shape"])
            dilations = [self.pick(1, 2), self.pick(1, 3)]
            return self.op("ConvTranspose", x, weights, group=groups, dilations=dilations, **window)
        weights = self.noise(groups * each, shape[1] // groups, *window["kernel_shape"])
        return self.op(
            "Conv", x, weights / weights[0].size ** 0.5, self.noise(len(weights)), group=groups, **window
        )

    def pool(self, x: Value, shape: Sizes) -> Value:
        options = self.pick({}, {"count_include_pad": 0}, {"count_include_pad": 1})
        return self.op(
            "AveragePool" if options else "MaxPool",
            x,
            ceil_mode=self.pick(0, 1),
            **options,
            **self.window(shape),
        )

    def function(self, x: Value, shape: Sizes) -> Value:
        kind = self.pick(
            "Relu", "Relu", "Tanh", "Sigmoid", "Abs", "LeakyRelu", "HardSwish", "Neg", "Clip", "PRelu", "Sqrt"
        )
        extras: Any = {"Clip": np.sort(self.noise(2)), "PRelu": [self.noise(shape[1], 1, 1)]}.get(kind, [])
        return self.op(kind, self.op("Softplus", x) if kind == "Sqrt" else x, *extras)

    def arithmetic(self, x: Value, shape: Sizes) -> Value:
        fitting = [
            n
            for n, a in self.arrays.items()
            if all(p == q or 1 in (p, q) for p, q in zip(a.shape, shape, strict=True))
        ]
        constant = self.noise(*self.pick((), (shape[1], 1, 1), [self.pick(1, length) for length in shape]))
        kind, other = (
            self.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min"),
            self.pick(constant, self.pick(*fitting)),
        )
        if kind == "Div" and isinstance(other, Value):
            return self.op(
                kind, self.pick(x, constant), self.op("Add", self.op("Abs", other), np.float32(0.5))
            )
        return self.op(kind, *([x, other] if kind == "Div" or self.pick(0, 1) else [other, x]))

    def concat(self, x: Value, shape: Sizes) -> Value:
        axis = self.pick(1, 1, 1, 2, 3)
        others = np.delete(shape, axis).tolist()
        fitting = [
            value for value, array in self.arrays.items() if np.delete(array.shape, axis).tolist() == others
        ]
        parts = [x, self.pick(*fitting), self.pick(*fitting, self.noise(*shape))][: self.pick(2, 3)]
        return self.op("Concat", *parts[:: self.pick(1, -1)], axis=axis)

    def move(self, x: Value, shape: Sizes) -> Value:
        axis = self.pick(1, 2, 3)
        length = shape[axis]
        match self.pick("slice", "slice", "gather", "transpose", "reshape", "pad", "pad", "blocks"):
            case "slice":
                start, step = int(self.rng.integers(length // 2 + 1)) % length, self.pick(1, 1, 2, -1)
                return self.op(
                    "Slice", x, [start], [self.pick(99, start + 3) if step > 0 else -99], [axis], [step]
                )
            case "gather":
                indices = self.pick(self.rng.permutation(length), self.rng.integers(length, size=3))
                return self.op("Gather", x, indices, axis=axis)
            case "transpose":
                return self.op("Transpose", x, perm=[0, *self.rng.permutation([1, 2, 3]).tolist()])
            case "reshape":
                sizes = self.pick([0, -1, 1, 1], [0, 0, -1, 1], [0, shape[3], shape[1], -1])
                return self.op("Reshape", x, sizes)
            case "pad":
                before = [0, self.pick(0, 0, 1), *self.rng.integers(3, size=2)]
                after = [0, self.pick(0, 0, 2), *self.rng.integers(2, size=2)]
                fill, mode = np.float32(self.pick(0, 0, 0, 1.5)), self.pick("constant", "constant", "edge")
                return self.op("Pad", x, before + after, fill, mode=mode)
        if shape[1] % 4 == 0:
            return self.op("DepthToSpace", x, blocksize=2, mode=self.pick("DCR", "CRD"))
        return self.op("SpaceToDepth", x, blocksize=1 if shape[2] % 2 or shape[3] % 2 else 2)

    def other(self, x: Value, shape: Sizes) -> Value:
        match self.pick("reduce", "resize", "matmul"):
            case "reduce":
                axes = self.pick([1], [2, 3], [3], [1, 2])
                return self.op(self.pick("ReduceMean", "ReduceMax", "ReduceSum"), x, axes)
            case "resize":
                sizes = [
                    *shape[:2],
                    *(self.pick(2 * length, 2 * length, 3 * length, 5) for length in shape[2:]),
                ]
                centring = self.pick("half_pixel", "align_corners", "asymmetric")
                mode = self.pick("nearest", "linear")
                return self.op(
                    "Resize", x, None, None, sizes, mode=mode, coordinate_transformation_mode=centring
                )
        return self.op("MatMul", x, self.noise(shape[3], self.pick(1, 3, shape[3])))

    def grow(self) -> tuple[ModelProto, dict[str, Array]]:
        steps = [self.conv, self.function, self.arithmetic, self.move] * 2 + [
            self.pool,
            self.concat,
            self.other,
        ]
        for _ in range(self.rng.integers(2, 12)):
            small = [value for value, array in self.arrays.items() if array.size < 1000]
            x = self.pick(small[-1], small[-1], small[-1], self.pick(*small)) if small else self.tape.input
            self.pick(*steps)(x, self.arrays[x].shape)
        x, *made = self.arrays
        outputs = [value for value in made if not value.uses() or not self.rng.integers(10)]
        return self.tape.model(*outputs), {"x": self.arrays[x]}


def random_model(seed: int | tuple[int, ...]) -> tuple[ModelProto, dict[str, Array]]:
    """A model of mixed operators, and a sample of its input."""
    return _Maker(seed).grow()
