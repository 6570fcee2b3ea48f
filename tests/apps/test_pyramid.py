import numpy as np
import onnx
import pytest
from PIL import Image

from cnp.apps.pyramid import FRAME, build_pyramid
from cnp.apps.replicate import SlidingNetwork, Window
from cnp.data.images import Layout
from cnp.graph.boundary import open_session

# Its maps are the levels themselves.
COPY = SlidingNetwork(
    onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 13]> '
        "copy (float[n, c, h, w] x) => (float[n, c, h, w] y) { y = Abs(x) }"
    ),
    Window((8, 8)),
)


def levels(pixels, step=1.5, channels_first=True):
    """Takes and gives [rows, columns, channels]."""
    pyramid = build_pyramid(COPY, Layout(channels_first, *pixels.shape), step)
    frame = np.float32(pixels.transpose(2, 0, 1) if channels_first else pixels)[np.newaxis]
    maps = open_session(pyramid.model.SerializeToString()).run(None, {FRAME: frame})
    return [each[0].transpose(1, 2, 0) if channels_first else each[0] for each in maps]


@pytest.mark.parametrize("channels_first", [True, False])
def test_levels_are_bilinear_reductions_of_the_frame(channels_first):
    pixels = np.random.default_rng(0).random((81, 162, 3), np.float32)
    found = levels(pixels, channels_first=channels_first)
    assert [level.shape[:2] for level in found] == [
        (81, 162),
        (54, 108),
        (36, 72),
        (24, 48),
        (16, 32),
        (11, 21),
    ]
    for level, tolerance in zip(found, (1e-6, 1e-5, 0.25, 0.25, 0.25), strict=False):
        for channel in range(3):
            wanted = Image.fromarray(pixels[..., channel]).resize(
                level.shape[1::-1], Image.Resampling.BILINEAR
            )
            assert np.std(level[..., channel] - wanted) < tolerance * np.std(wanted)
            assert np.std(level[..., channel]) == pytest.approx(np.std(wanted), rel=0.15)  # the blur


@pytest.mark.parametrize("step", [1.1, 1.145, 1.25, 1.5, 2, 3.3, 4])
@pytest.mark.parametrize("size", [(37, 50), (41, 39)])
def test_a_plain_frame_stays_plain_up_to_its_edges(step, size):
    found = levels(np.ones((*size, 1)), step)
    assert len(found) > 1
    for level in found:
        np.testing.assert_allclose(level, 1, atol=1e-4)


def test_fine_levels_can_be_skipped():
    pyramid = build_pyramid(COPY, Layout(True, 30, 30, 1), 1.5, least_scale=2)
    assert [level.scale for level in pyramid.levels] == [1.5, 2.25, 3.375]
