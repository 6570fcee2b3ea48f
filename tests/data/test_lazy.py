"""Long data are read as they are used. The limits are lowered, so that a few samples count as long."""

import errno
import weakref

import numpy as np
import pytest
from PIL import Image

from cnp.data.inputs import DataError
from cnp.data.labelled import read_labelled
from cnp.data.preprocessing import Preprocessing
from cnp.data.samples import read_samples
from cnp.graph.boundary import Port

INPUTS = [Port("x", (1, 6, 8, 3), np.dtype(np.float32))]
PIXELS = np.random.default_rng(0).integers(0, 256, (7, 6, 8, 3), np.uint8)


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr("cnp.data.arrays.LARGE_BYTES", PIXELS[:3].nbytes)
    monkeypatch.setattr("cnp.data.blocks.BLOCK_BYTES", PIXELS[:2].nbytes)
    monkeypatch.setattr("cnp.data.lazy.KEPT_BYTES", 0)


@pytest.fixture
def photos(tmp_path):
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    return sorted(tmp_path.iterdir())


@pytest.fixture(params=["images", "npy", "npz", "many files", "labelled"])
def samples(request, tmp_path, photos):
    np.save(tmp_path / "x.npy", PIXELS)
    np.savez_compressed(tmp_path / "x.npz", x=PIXELS, y=range(7))
    if request.param == "labelled":
        return read_labelled(tmp_path / "x.npz", INPUTS, Preprocessing()).samples
    for photo, pixels in zip(photos, PIXELS, strict=True):
        np.savez(photo.with_suffix(".npz"), pixels)
    many = [photo.with_suffix(".npz") for photo in photos]
    data = {"images": photos, "many files": many}.get(request.param, tmp_path / f"x.{request.param}")
    return read_samples(data, INPUTS, Preprocessing())


def test_samples_are_a_sequence(samples):
    joined = np.concatenate([sample["x"] for sample in samples])
    assert len(samples) == 7 and np.array_equal(joined, PIXELS)
    assert np.array_equal(samples[-1]["x"][0], PIXELS[-1])
    assert np.array_equal([sample["x"][0] for sample in samples[5:0:-2]], PIXELS[5:0:-2])
    with pytest.raises(IndexError):
        samples[7]


def test_samples_are_not_kept(samples):
    first = weakref.ref(samples[0]["x"].base)
    assert samples[6] and first() is None


def test_a_large_array_is_never_loaded_whole(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", PIXELS)
    np.savez(tmp_path / "x.npz", PIXELS)
    monkeypatch.setattr("numpy.lib.format.read_array", None)
    assert len(read_samples([tmp_path / "x.npy", tmp_path / "x.npz"], INPUTS)) == 14


def test_a_bad_image_at_the_end_is_refused_at_once(photos):
    photos[-1].write_bytes(b"")
    with pytest.raises(DataError, match=r"6\.png is truncated"):
        read_samples(photos, INPUTS, Preprocessing())


def test_images_fill_a_fixed_batch(photos):
    inputs = [Port("x", (3, 6, 8, 3), np.dtype(np.float32))]
    assert np.array_equal(read_samples(photos[:6], inputs, Preprocessing())[1]["x"], PIXELS[3:6])
    with pytest.raises(DataError, match="7 is no multiple"):
        read_samples(photos, inputs, Preprocessing())


def test_a_full_disk_is_not_taken_for_damage(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left")

    np.savez(tmp_path / "x.npz", PIXELS)
    monkeypatch.setattr("shutil.copyfileobj", fail)
    with pytest.raises(DataError, match="set TMPDIR"):
        read_samples(tmp_path / "x.npz", INPUTS)
