import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from cnp.compiler.description import DescriptionError, read_description
from cnp.data.preprocessing import Preprocessing
from cnp.graph.boundary import open_session

INPUT = "input = { planes = 3, rows = 8, columns = 9 }\n"
CONVOLUTION = 'name = "c", type = "convolution", planes = 2, kernel = 3'
IMAGE = np.random.default_rng(0).normal(size=(1, 3, 8, 9)).astype(np.float32)


@pytest.fixture
def describe(tmp_path):
    def read(*layers, head="seed = 1", **arrays):
        if arrays:
            np.savez(
                tmp_path / "w.npz", **{name.replace("_", "."): values for name, values in arrays.items()}
            )
            head = 'weights = "w.npz"'
        tables = ", ".join(f"{{ {layer} }}" for layer in layers)
        (tmp_path / "net.toml").write_text(f"{head}\n{INPUT}layer = [{tables}]\n")
        return read_description(tmp_path / "net.toml")

    return read


def run(description):
    onnx.checker.check_model(description.model, full_check=True)
    return open_session(description.model.SerializeToString()).run(None, {"input": IMAGE})[0][0]


def correlate(channels, kernels):
    windows = np.lib.stride_tricks.sliding_window_view(channels, kernels.shape[2:], axis=(1, 2))
    return np.einsum("cyxij,ocij->oyx", windows, kernels)


def test_a_table_takes_its_kernels_in_order_or_from_a_full_array(describe):
    full = np.random.default_rng(1).normal(size=(2, 3, 3, 3))
    expected = correlate(IMAGE[0], full * np.reshape([1, 0, 1, 0, 1, 0], (2, 3, 1, 1)))
    for weights in (full, full[[0, 0, 1], [2, 0, 1]]):
        description = describe(CONVOLUTION + ", table = [[2, 0], [1]], bias = false", c_weight=weights)
        np.testing.assert_allclose(run(description), expected, atol=1e-5)


def test_trainable_subsampling_then_dense(describe):
    gain, shift, matrix = np.array([1, -2, 3]), np.array([0.5, 0, -1]), np.arange(72).reshape(2, 36) / 99
    description = describe(
        'name = "s", type = "subsample", size = [2, 3], mode = "max", trainable = true, activation = "tanh"',
        'name = "d", type = "dense", planes = 2, bias = false',
        s_weight=gain,
        s_bias=shift,
        d_weight=matrix,
    )
    pooled = IMAGE.reshape(3, 4, 2, 3, 3).max((2, 4)).reshape(3, -1)
    expected = matrix @ np.tanh(pooled * gain[:, None] + shift[:, None]).ravel()
    np.testing.assert_allclose(run(description), expected, atol=1e-5)


def test_contrast_normalisation(describe):
    bell = np.exp(-np.array([1, 0, 1]) / 8)
    window = np.tile(np.outer(bell, bell) / (3 * bell.sum() ** 2), (1, 3, 1, 1))

    def mean(channels):
        return correlate(np.pad(channels, [(0, 0), (1, 1), (1, 1)]), window)

    centred = IMAGE[0] - mean(IMAGE[0])
    divided = centred / np.maximum(np.sqrt(mean(centred**2)), 0.9)
    for keys, expected in (("floor = 0.9", divided), ("divide = false", centred)):
        description = describe(f'type = "contrast", kernel = 3, sigma = 2, {keys}')
        np.testing.assert_allclose(run(description), expected, atol=1e-5)


def test_seeded_weights_repeat_and_have_the_connections_asked_for(describe):
    layer = CONVOLUTION + ", connections = 3, stride = 2, padding = [1, 0], dilation = [1, 2]"
    first, again, other = (describe(layer, head=f"seed = {seed}") for seed in (1, 1, 2))
    assert first.model == again.model != other.model
    assert onnx.numpy_helper.to_array(first.model.graph.initializer[0]).any((2, 3)).sum() == 3
    assert run(first).shape == (2, 4, 3)


def test_safetensors_classes_and_preprocessing_as_windows_saves_them(tmp_path):
    weights = {"c.weight": np.ones((2, 3, 3, 3), np.float16), "c.bias": np.array([0, 1], np.float32)}
    save_file(weights, tmp_path / "é w.safetensors")
    (tmp_path / "names.txt").write_bytes("cat\r\ncafé\r\n".encode("utf-8-sig"))
    text = f'weights = "é w.safetensors"\nclasses = "names.txt"\n{INPUT}layer = [{{ {CONVOLUTION} }}]\n'
    text += '[preprocessing]\nscale = "1/255"\nmean = [1, 2, 3.5]\nstd = 2\nbgr = true\n'
    (tmp_path / "net.toml").write_text(text, "utf-8-sig", newline="\r\n")
    description = read_description(tmp_path / "net.toml")
    assert description.classes == ("cat", "café")
    assert description.preprocessing == Preprocessing(1 / 255, (1, 2, 3.5), (2,), bgr=True)
    assert run(description)[1, 0, 0] == pytest.approx(IMAGE[0, :, :3, :3].sum() + 1, abs=1e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("strides = 2", "`strides` is not one of the keys name, type, activation, planes, kernel, stride"),
        ("stride = 0", "`stride` is wrong: input should be greater than 0"),
        ("stride = true", "`stride` is wrong"),
        ("padding = [1, 1, 1]", "`padding` is wrong"),
        ("dilation = 4", "`kernel` spans 9x9, and its input is only 8x9"),
        ("groups = 2", "`groups` must divide both 3"),
        ("table = [[0]]", "`table` has 1 rows"),
        ("table = [[0], [3]]", "`table` gives channel 1 the inputs [3]"),
        ("table = [[0, 0], [1]]", "`table` gives channel 0"),
        ("table = [[0], [1]], connections = 2", "`connections` cannot be given with `table`"),
        ("connections = 7", "`connections` must be from 2 to 6"),
        ('activation = "tan"', "`activation` must be one of"),
        ("padding = 100000", "its shape [2, 200006, 200007] has more than"),
    ],
)
def test_a_mistake_names_its_layer_and_key(describe, keys, message):
    with pytest.raises(DescriptionError, match=re.escape(f"net.toml: layer 2 ('c'): {message}")):
        describe('type = "activation", activation = "abs"', f"{CONVOLUTION}, {keys}")


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        (['type = "pool"'], {}, "layer 1: `type` must be one of convolution"),
        (['type = "dense"'], {}, "layer 1: `planes` is missing"),
        (['type = "dense", planes = 2', CONVOLUTION], {}, "needs rows and columns"),
        (['type = "dense", planes = 1000000'] * 2, {"layer1_weight": np.ones(1)}, "not [1000000, 216]"),
        (['type = "contrast", kernel = 3'], {}, "`floor` is missing"),
        (['type = "contrast", kernel = 99999, floor = 1'], {}, "the network has more than"),
        (['type = "subsample", size = 1, name = "input"'], {}, "`name` is taken"),
        ([CONVOLUTION], {"head": ""}, "give either `weights`"),
        ([CONVOLUTION], {"head": "seed = "}, "not valid TOML"),
        ([CONVOLUTION], {"head": 'weights = "none.npz"'}, "which is not a file"),
        ([CONVOLUTION], {"head": 'seed = 1\nclasses = ["a"]'}, "`classes` has 1 names"),
        ([CONVOLUTION], {"head": 'seed = 1\nclasses = "none.txt"'}, "none.txt: No such file"),
        ([CONVOLUTION], {"head": 'seed = 1\npreprocessing.scale = "1/0"'}, "`scale` is wrong"),
        ([CONVOLUTION], {"c_weight": np.ones((2, 3, 3, 3))}, "has no array 'c.bias'"),
        ([CONVOLUTION], {"c_weight": np.full((2, 3, 3, 3), np.nan)}, "must hold finite"),
        (['type = "subsample", size = 2'], {"c_bias": np.ones(2)}, "no layer uses: c.bias"),
    ],
)
def test_other_mistakes(describe, layers, options, message):
    with pytest.raises(DescriptionError, match=re.escape(message)):
        describe(*layers, **options)


def test_a_damaged_safetensors_file(describe, tmp_path):
    (tmp_path / "w.safetensors").write_bytes(b"not tensors at all")
    with pytest.raises(DescriptionError, match="`weights` cannot be read"):
        describe(CONVOLUTION, head='weights = "w.safetensors"')


def test_the_example_in_the_manual(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "descriptions.md").read_text("utf-8")
    (tmp_path / "net.toml").write_text(manual.split("```toml")[1].split("```")[0])
    description = read_description(tmp_path / "net.toml")
    onnx.checker.check_model(description.model, full_check=True)
    assert description.classes == ("background", "face")
