import numpy as np
import pytest
from PIL import Image

import cnp
from cnp.apps.demo import DATA


def test_the_rtl_reads_the_demos_digits_in_one_run():
    reading = cnp.read_digits()
    assert reading.text == "0123456789"
    assert reading.program.boundary.outputs[0].shape[-1] > 60


def test_large_dark_digits_close_together_on_grey_paper(tmp_path):
    digits = np.load(DATA / "digits.npz")["x"][[2, 0, 2, 7, 1], 0]
    line = np.hstack([np.pad(digit[:, digit.any(axis=0)], [(20, 9), (1, 1)]) for digit in digits])
    paper = Image.fromarray(np.uint8(200 - 150 * line))
    paper.resize((3 * paper.width, 3 * paper.height), Image.Resampling.BICUBIC).save(tmp_path / "line.jpg")
    assert cnp.read_digits(tmp_path / "line.jpg", cnp.Setup(backend="reference")).text == "20271"


def test_black_ink_on_a_transparent_ground(tmp_path):
    line = np.uint8(255 * np.hstack(np.load(DATA / "digits.npz")["x"][3:6, 0]))
    Image.fromarray(np.dstack([np.zeros_like(line), line])).save(tmp_path / "line.png")
    assert cnp.read_digits(tmp_path / "line.png", cnp.Setup(backend="reference")).text == "345"


def test_a_blank_image_is_refused(tmp_path):
    Image.new("L", (90, 30), 255).save(tmp_path / "blank.png")
    with pytest.raises(cnp.CnpError, match="shows no writing"):
        cnp.read_digits(tmp_path / "blank.png")
