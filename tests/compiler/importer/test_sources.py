"""Models as exporters write them."""

import numpy as np
import onnx
import pytest

from cnp.compiler.importer import ModelError, model_inputs, read_onnx

SMALL = {"x": (1, 3, 6, 6), "w": (4, 3, 3, 3)}


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (
            7,
            "p = Pad <pads = [0, 0, 1, 1, 0, 0, 1, 1], value = 2.0> (c) "
            "y = Upsample <scales = [1.0, 1.0, 2.0, 2.0]> (p)",
        ),
        (9, "s = Slice <starts = [1], ends = [3], axes = [1]> (c) y = Clip <min = 0.0, max = 1.0> (s)"),
        (9, 'y = Upsample <mode = "linear"> (c, scales)'),
        (10, "y = Resize(c, scales)"),
        (11, "s = Softmax <axis = 2> (c) y = GlobalMaxPool(s)"),
        (11, "a, b = Split <axis = 1, split = [1, 3]> (c) m = ReduceMean <axes = [2]> (b) y = Mul(a, m)"),
        (7, "s = ImageScaler <scale = 0.5, bias = [1.0, 2.0, 3.0]> (x) y = Conv(s, w)"),
    ],
)
def test_old_opsets(lowered, opset, body):
    network = lowered(f"c = Conv(x, w) {body}", opset=opset, scales=[1.0, 1, 2, 3], **SMALL).agrees()
    assert not network.boundary.host_ops


def test_named_sizes_and_shape_arithmetic(model_of, imported):
    body = """c = Conv(x, w) s = Shape(c) n = Gather(s, first) j = Concat <axis = 0> (n, rest)
        f = Reshape(c, j) y = MatMul(f, dense)"""
    model, sample = model_of(body, first=[0], rest=[-1], dense=(64, 2), **SMALL)
    sizes = model.graph.input[0].type.tensor_type.shape.dim
    sizes[0].dim_param, sizes[2].dim_value = "batch", -1
    assert model_inputs(model)[0].shape == (None, 3, None, 6)
    assert len(imported(model, sample).agrees().layers) == 2


@pytest.mark.parametrize(
    ("shape", "reorder", "tensor"),
    [
        ((1, 6, 5, 3), "r = Transpose <perm = [0, 3, 1, 2]> (x)", (6, 5, 3)),
        ((1, 90), "r = Reshape(x, image)", (6, 5, 3)),
        ((1, 3, 1, 30), "m = Reshape(x, image) r = Identity(m)", (6, 5, 3)),
    ],
)
def test_the_host_lays_an_input_out_for_its_first_layer(lowered, shape, reorder, tensor):
    network = lowered(f"{reorder} y = Conv(r, w)", x=shape, w=(4, 3, 3, 3), image=[1, 3, 6, 5]).agrees()
    assert len(network.layers) == 1
    assert network.graph.tensors["x"] == tensor


def test_float16_and_integer_inputs(lowered):
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 256, SMALL["x"], np.uint8), rng.normal(size=SMALL["w"]).astype(np.float16)
    body = "h = Cast <to = 10> (x) c = Conv(h, w) y = Clip(c, zero, most)"
    (layer,) = (
        lowered(body, x=x, w=w, zero=np.zeros((), np.float16), most=np.array(65504, np.float16))
        .agrees(2e-3)
        .layers
    )
    assert (layer.low, layer.high) == (0, np.inf)


def test_branches_on_shapes_sequences_and_unsorted_nodes(model_of, imported):
    body = """c = Conv(x, w) parts = SplitToSequence <axis = 1, keepdims = 0> (c) p = SequenceAt(parts, last)
        n = Size(p) large = Greater(n, last) h = CastLike(last, p)
        y = If (large) <then_branch = a () => (t) { t = Mul(p, h) },
            else_branch = b () => (e) { e = Floor(p) }>"""
    model, sample = model_of(body, last=-2, **SMALL)
    model.graph.node.append(model.graph.node.pop(0))
    network = imported(model, sample)
    network.model = model_of(body, last=-2, **SMALL)[0]
    assert not network.agrees().boundary.host_ops


def test_functions_of_the_model(model_of, imported):
    model, sample = model_of("c = Conv(x, w) y = own.Silu(c)", **SMALL)
    header = '<domain: "own", opset_import: ["": 18]>'
    model.functions.append(
        onnx.parser.parse_function(f"{header} Silu (a) => (b) {{ s = Sigmoid(a) b = Mul(a, s) }}")
    )
    model.opset_import.append(onnx.helper.make_opsetid("own", 1))
    assert len(imported(model, sample).agrees().layers) == 1


def test_weights_in_another_file(model_of, imported, tmp_path):
    model, sample = model_of("y = Conv(x, w)", **SMALL)
    path = tmp_path / "modèle 1.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.data", size_threshold=0)
    imported(read_onnx(path), sample).agrees()
    (tmp_path / "weights.data").write_bytes(b"short")
    with pytest.raises(ModelError, match="weights"):
        imported(read_onnx(path), sample)
    (tmp_path / "weights.data").unlink()
    with pytest.raises(ModelError, match="put that file beside it"):
        read_onnx(path)


def test_a_file_cut_short_anywhere_is_refused(model_of, tmp_path):
    whole, path = model_of("y = Conv(x, w)", **SMALL)[0].SerializeToString(), tmp_path / "cut.onnx"
    with pytest.raises(ModelError, match="cannot read"):
        read_onnx(path)
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError, match="copy it again"):
            read_onnx(path)


@pytest.mark.parametrize("opset", [6, 999])
def test_an_opset_out_of_range_is_refused(lowered, opset):
    with pytest.raises(ModelError, match=f"has opset {opset}"):
        lowered("y = Conv(x, w)", opset=opset, **SMALL)
