"""A detector of bright squares, written by hand, and a photo with three of them."""

import numpy as np
import onnx
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def squares():
    """Left, top and side."""
    return [(9, 11, 6), (40, 8, 9), (22, 30, 14)]


@pytest.fixture(scope="session")
def photo(tmp_path_factory, squares):
    pixels = np.random.default_rng(0).integers(0, 8, (57, 64), np.uint8)
    for left, top, side in squares:
        pixels[top : top + side, left : left + side] = 255
    Image.fromarray(pixels).save(path := tmp_path_factory.mktemp("photo") / "squares.png")
    return path


@pytest.fixture(scope="session")
def detector_file(tmp_path_factory):
    """Channel 1 is the mean of the middle 6x6 of a 12x12 window, less twice the mean of the rest."""
    kernel = np.pad(np.full((6, 6), 1 / 36, np.float32), 3, constant_values=-2 / 108)
    model = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["" : 11]>
        squares (float[1, 1, 12, 12] image) => (float[1, 2, 1, 1] scores) { scores = Conv(image, kernels) }
    """)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(np.stack([-kernel, kernel])[:, None], "kernels")
    )
    onnx.save(model, path := tmp_path_factory.mktemp("detector") / "squares.onnx")
    return path
