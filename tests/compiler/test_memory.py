"""What keeps the compiler's memory small: early refusals, and weights that are taken a few at a time."""

import numpy as np
import onnx.parser
import pytest
from onnx.numpy_helper import from_array

from cnp.boards.targets import load_target
from cnp.compiler.importer import linear
from cnp.compiler.passes import import_model
from cnp.compiler.pipeline import compile_model
from cnp.compiler.quantise import quantise, ranges
from cnp.microcode.errors import CnpError

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(2, 1, 4, 512, 512)).astype(np.float32)
HUGE = 1 << 25  # its square is beyond any address space, so only a refusal from the shapes can pass
SHAPE = f"shape = Constant<value_ints = [1, 4, {HUGE}, {HUGE}]>()  mean = GlobalAveragePool(x)"
TOO_LARGE = {
    "Pad": f"pads = Constant<value_ints = [0, 0, 0, 0, 0, 0, {HUGE}, {HUGE}]>()  big = Pad(x, pads)",
    "Resize": f"{SHAPE}  big = Resize(x, , , shape)",
    "Tile": "repeats = Constant<value_ints = [1, 1, 65536, 65536]>()  big = Tile(x, repeats)",
    "Expand": f"{SHAPE}  big = Expand(mean, shape)",
    "ConvTranspose": "big = ConvTranspose<strides = [65536, 65536]>(x, w)",
    "wide Conv": "big = Conv<pads = [0, 0, 65536, 65536]>(x, wide)",
    "filled constant": f"{SHAPE}  one = ConstantOfShape<value = float[1] {{1}}>(shape)  big = Add(mean, one)",
    "expanded constant": f"{SHAPE}  one = Constant<value_float = 1.0>()  ones = Expand(one, shape)"
    "  big = Add(mean, ones)",
}


def model(body, side, **shapes):
    signature = f"(float[1,4,{side},{side}] x) => (float[] y)"
    parsed = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> net {signature} {{ {body} }}')
    parsed.graph.initializer.extend(
        from_array(RNG.normal(size=shape).astype(np.float32), name) for name, shape in shapes.items()
    )
    return parsed


@pytest.mark.parametrize("name", TOO_LARGE)
def test_an_inner_tensor_beyond_the_dram_is_refused_from_its_shape(name):
    body = f"{TOO_LARGE[name]}  y = GlobalMaxPool(big)"
    network = model(body, 512, w=(4, 4, 1, 1), wide=(1 << 16, 4, 1, 1))
    with pytest.raises(CnpError, match=r"the result of \w+ 'big' needs at least .* MiB of DRAM"):
        compile_model(network, IMAGES[:, 0], load_target())


def test_taking_a_few_weights_at_a_time_changes_no_number(monkeypatch):
    body = "a = Conv<group = 2>(x, w)  b = Relu(a)  c = Flatten(b)  y = MatMul(c, m)"
    network, sample = model(body, 5, w=(14, 2, 3, 3), m=(14 * 9, 11)), {"x": IMAGES[0, :, :, :5, :5]}

    def numbers():
        real, boundary = import_model(network, {"x": sample["x"].shape})
        fixed = quantise(real, [boundary.to_device(sample)])
        scales = [tensor.scale for tensor in fixed.tensors.values()]
        return scales, [(layer.weights, layer.constants) for layer in fixed.layers]

    whole = numbers()
    monkeypatch.setattr(ranges, "WEIGHTS_AT_ONCE", 3 * 2 * 18)
    monkeypatch.setattr(linear, "CHANNELS_AT_ONCE", 4)
    np.testing.assert_equal(numbers(), whole)
