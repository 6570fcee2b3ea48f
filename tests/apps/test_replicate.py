from pathlib import Path

import numpy as np
import onnx
import pytest

from cnp import CnpError
from cnp.apps.replicate import Window, replicate
from cnp.compiler.description import read_description
from cnp.graph.boundary import open_session

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(model, images):
    return open_session(model.SerializeToString()).run(None, {model.graph.input[0].name: images})[0]


def parse(signature, nodes, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> net {signature} {{ {nodes} }}')
    for name, shape in constants.items():
        values = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


@pytest.mark.parametrize(("name", "side", "stride"), [("digits", 32, 4), ("norb", 96, 12), ("face", 42, 4)])
def test_the_windows_of_the_examples(name, side, stride):
    model = read_description(EXAMPLES / f"{name}.toml").model
    assert replicate(model).window == Window((side, side), (stride, stride))


def test_each_position_equals_the_network_on_that_window():
    model = parse(
        "(float[1, 2, 7, 9] x) => (float[1, 3] y)",
        """a = Conv<dilations = [2, 1]>(x, k)  b = MaxPool<kernel_shape = [1, 2], strides = [1, 2]>(a)
           c = Flatten(b)  d = Gemm<alpha = 0.5, beta = 2.0>(c, w, bias)  e = Tanh(d)
           f = Gemm<transB = 1>(e, v)  y = Softmax(f)""",
        k=(4, 2, 3, 2),
        w=(48, 5),
        bias=(5,),
        v=(3, 5),
    )
    sliding, image = replicate(model), np.random.default_rng(1).normal(size=(1, 2, 9, 15)).astype(np.float32)
    assert sliding.window == Window((7, 9), (1, 2))
    scores = run(sliding.sized(image.shape), image)
    assert scores.shape == (1, 3, 3, 4)
    for y, x in np.ndindex(3, 4):
        alone = run(model, image[..., y : y + 7, 2 * x : 2 * x + 9].copy())
        np.testing.assert_allclose(scores[..., y, x], alone, atol=1e-5)


def test_only_the_chosen_output_is_computed():
    model = parse(
        "(float[1, 1, 8, 8] x) => (float[1, 1, 8, 8] a, float[1, 1, 4, 4] b)",
        "a = Relu(x)  b = Conv(x, k)",
        k=(1, 1, 5, 5),
    )
    assert [node.op_type for node in replicate(model, "b").model.graph.node] == ["Conv"]
    with pytest.raises(CnpError, match="no 'c'"):
        replicate(model, "c")


def test_what_cannot_slide_is_refused():
    model = parse("(float[1, 1, 4, 4] x) => (float[1, 16] y)", "a = Flatten(x)  y = Mul(a, w)", w=(16,))
    with pytest.raises(CnpError, match="Mul node 'y' cannot slide"):
        replicate(model)
