import numpy as np
import onnx
import pytest
from PIL import Image

import cnp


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
