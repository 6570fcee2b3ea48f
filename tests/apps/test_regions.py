import json

import numpy as np
import onnx
import pytest
from PIL import Image

import cnp
from cnp.cli import main


def strongest_colour(signature, last_node):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]> colours (float[1, 3, 16, 20] x) => ({signature} y) {{
            a = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x)  y = {last_node}(a)
        }}""")


@pytest.mark.parametrize(
    ("signature", "last_node"),
    [("float[1, 3, 8, 10]", "Relu"), ("int64[1, 8, 10]", "ArgMax<axis = 1, keepdims = 0>")],
)
def test_regions_are_tinted_and_the_background_is_not(tmp_path, signature, last_node):
    photo = Image.new("RGB", (200, 160), (200, 0, 0))
    photo.paste((0, 0, 200), (100, 80, 200, 160))
    photo.save(tmp_path / "photo.png")
    (regions,) = cnp.label_regions(
        strongest_colour(signature, last_node),
        tmp_path / "photo.png",
        preprocessing=cnp.Preprocessing(1 / 255),
        classes=("red", "green", "blue"),
    )
    assert regions.summary() == "75% red, 25% blue"
    changed = (np.asarray(regions.picture()) != np.asarray(photo)).any(axis=2)
    assert changed[80:, 100:].all()
    assert changed[:20, :20].any()  # the legend
    assert not changed[40:, :100].any()


@pytest.mark.parametrize("batch", [1, 2])
def test_each_photo_of_a_folder_gets_its_own_regions(tmp_path, monkeypatch, capsys, batch):
    monkeypatch.chdir(tmp_path)
    model = strongest_colour("float[N, 3, 8, 10]", "Relu")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    onnx.save(model, "net.onnx")
    for index, colour in enumerate(("blue", "red", "lime", "blue")):
        Image.new("RGB", (20, 16), colour).save(f"{index}.png")
    line = "label net.onnx . --scale 1/255 --backend reference -o out --json"
    assert main(line.split()) == 0
    images = json.loads(capsys.readouterr().out)["images"]
    assert [image["regions"][0]["class"] for image in images] == [2, 0, 1, 2]
    assert len(list((tmp_path / "out").iterdir())) == 4
