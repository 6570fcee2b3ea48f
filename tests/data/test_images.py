from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from cnp.data.inputs import DataError
from cnp.data.preprocessing import Preprocessing
from cnp.data.samples import image_files, read_samples
from cnp.microcode.errors import CnpError

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
GREY = RGB[..., 0]
AS_IT_IS = Preprocessing()


def read(data, shape=(1, 6, 8, 3), preprocessing=AS_IT_IS, dtype=np.float32):
    inputs = [SimpleNamespace(name="x", shape=shape, dtype=dtype)]
    return np.concatenate([sample["x"] for sample in read_samples(data, inputs, preprocessing)])


@pytest.fixture
def save(tmp_path):
    def save(image, name="photo été.png", **options):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
        return path

    return save


def test_preprocessing_follows_the_order_of_the_models_channels(save):
    preprocessing = Preprocessing(scale=1 / 255, mean=(0.1, 0.2, 0.3), std=(1, 2, 4), bgr=True)
    expected = (RGB[..., ::-1] / 255 - [0.1, 0.2, 0.3]) / [1, 2, 4]
    assert np.allclose(read(save(RGB), (1, 3, 6, 8), preprocessing)[0], expected.transpose(2, 0, 1))


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "a.tif", "a.ppm"])
def test_lossless_formats(save, name):
    assert np.array_equal(read(save(RGB, name))[0], RGB)


def test_grey_fills_three_channels(save):
    assert np.array_equal(read(save(GREY))[0], np.stack([GREY] * 3, -1))


def test_colour_becomes_luma(save):
    assert np.allclose(read(save(RGB), (1, 1, 6, 8))[0, 0], RGB @ [0.299, 0.587, 0.114], atol=0.51)


@pytest.mark.parametrize("options", [{}, {"transparency": bytes(range(48))}])
def test_a_palette_gives_its_colours(save, options):
    image = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(6, 8))
    image.putpalette(RGB.tobytes())
    assert np.array_equal(read(save(image, **options))[0], RGB)


def test_alpha_is_dropped_with_a_notice_unless_the_model_takes_it(save, caplog):
    rgba = np.dstack([RGB, GREY])
    assert np.array_equal(read(save(rgba), (1, 6, 8, 4))[0], rgba)
    assert np.array_equal(read(save(np.dstack([RGB, GREY | 255])))[0], RGB)
    assert not caplog.text
    assert np.array_equal(read(save(rgba))[0], RGB)
    assert "transparency ignored" in caplog.text


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_16_bits_are_scaled_and_keep_their_precision(save, name):
    deep = GREY.astype(np.uint16) * 256 + 99
    assert np.allclose(read(save(deep, name))[0], deep[..., None] / 257)


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, -1)])
def test_exif_rotation_is_applied(save, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert np.array_equal(read(save(np.rot90(RGB, turns), exif=exif))[0], RGB)


def test_another_size_is_stretched_or_cropped_with_a_notice(save, caplog):
    wide = np.zeros((12, 48), np.uint8)
    wide[:, 12:36] = 200
    stretched = read(save(wide), (1, 1, 6, 8))
    assert (stretched[..., 0] == 0).all() and (stretched[..., 3] == 200).all()
    assert (read(save(wide), (1, 1, 6, 8), Preprocessing(fit="crop")) == 200).all()
    assert "resized to 8x6" in caplog.text


def test_dynamic_sizes_come_from_the_first_image(save):
    paths = [save(RGB, "a.png"), save(RGB[:4], "b.png")]
    assert read(paths, (None, 3, None, None)).shape == (2, 3, 6, 8)


def test_integer_inputs_are_rounded(save):
    values = read(save(RGB), preprocessing=Preprocessing(mean=(127.8,)), dtype=np.int8)
    assert np.array_equal(values[0], RGB.astype(int) - 128)


def test_a_folder_is_read_in_order_without_its_clutter(save, tmp_path):
    paths = [save(RGB // 2, "a.png"), save(RGB, "b/c.png")]
    (tmp_path / "._a.png").write_bytes(b"resource fork")
    (tmp_path / "Thumbs.db").write_bytes(b"")
    assert image_files(tmp_path) == paths
    assert np.array_equal(read(tmp_path), [RGB // 2, RGB])


def test_images_without_preprocessing_are_refused(save):
    with pytest.raises(DataError, match="--scale"):
        read(save(RGB), preprocessing=None)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.gif", "a.tif", "a.webp", "a.ppm"])
@pytest.mark.parametrize("share", [0, 0.05, 0.6])
@pytest.mark.filterwarnings("ignore")
def test_truncated_images_are_refused(save, name, share):
    path = save(np.random.default_rng(1).integers(0, 256, (40, 40, 3), np.uint8), name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DataError, match="truncated"):
        read(path)


def test_what_would_be_a_guess_is_refused(save, tmp_path):
    with pytest.raises(DataError, match="holds no images"):
        read(tmp_path)
    with pytest.raises(DataError, match="white is not defined"):
        read(save(GREY.astype(np.float32), "a.tif"))
    for shape in [(1, 48), (1, 3, 8, 3), (1, 2, 6, 8)]:
        with pytest.raises(DataError, match="does not show how"):
            read(save(RGB), shape)
    with pytest.raises(CnpError, match="mean has 2 values"):
        read(save(RGB), preprocessing=Preprocessing(mean=(1, 2)))
    np.save(tmp_path / "a.npy", RGB)
    with pytest.raises(DataError, match="not both"):
        read([save(RGB), tmp_path / "a.npy"])
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "absent")


@pytest.mark.parametrize("options", [{"std": (1, 0)}, {"scale": np.nan}, {"mean": ()}, {"fit": "tile"}])
def test_senseless_preprocessing_is_refused(options):
    with pytest.raises(CnpError, match=next(iter(options))):
        Preprocessing(**options)
