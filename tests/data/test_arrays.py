from types import SimpleNamespace

import numpy as np
import pytest

from cnp.data.inputs import DataError
from cnp.data.samples import read_samples, value_ranges

VALUES = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5)


@pytest.fixture(autouse=True, params=["small", "large"])
def size(request, monkeypatch):
    """Large files are read from the disk, a block at a time."""
    if request.param == "large":
        for name in ("arrays.LARGE_BYTES", "blocks.BLOCK_BYTES", "lazy.KEPT_BYTES"):
            monkeypatch.setattr(f"cnp.data.{name}", 0)


def model(shape=(1, 3, 4, 5), dtype=np.float32, names=("x",)):
    return [SimpleNamespace(name=name, shape=shape, dtype=np.dtype(dtype)) for name in names]


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i4", "i8", "f2", ">f4", "f8", "g"])
@pytest.mark.parametrize("order", "CF")
def test_any_numeric_type_and_order(tmp_path, dtype, order):
    np.save(path := tmp_path / "mes données.npy", VALUES.astype(dtype, order=order))
    samples = read_samples(path, model())
    assert [sample["x"].dtype for sample in samples] == [np.float32] * 2
    assert np.array_equal(np.concatenate([sample["x"] for sample in samples]), VALUES)


@pytest.mark.parametrize(
    ("declared", "given", "count", "shape"),
    [
        ((None, 3, None, None), (2, 3, 4, 5), 2, (1, 3, 4, 5)),
        (None, (2, 3, 4), 2, (1, 3, 4)),
        ((4, 5), (12, 5), 3, (4, 5)),
        ((3, 4, 5), (2, 3, 4, 5), 2, (3, 4, 5)),
        ((1, 3, 4, 5), (3, 4, 5), 1, (1, 3, 4, 5)),
        ((5,), (10,), 2, (5,)),
        ((), (3,), 3, ()),
        ((), (), 1, ()),
    ],
)
def test_samples_take_the_shape_of_the_input(declared, given, count, shape):
    array = np.arange(np.prod(given, dtype=int)).reshape(given)
    samples = read_samples(array, model(declared))
    assert [sample["x"].shape for sample in samples] == [shape] * count
    assert np.array_equal(np.ravel([sample["x"] for sample in samples]), array.ravel())


def test_an_archive_is_keyed_by_input_name(tmp_path):
    np.savez_compressed(path := tmp_path / "in.npz", b=-VALUES, a=VALUES, labels=[1, 2])
    samples = read_samples(str(path), model(names="ab"))
    assert value_ranges(samples) == {"a": (0, 119), "b": (-119, 0)}


def test_a_lone_array_needs_no_name(tmp_path):
    np.savez(path := tmp_path / "in.npz", VALUES)
    assert len(read_samples([path, path], model())) == 4


@pytest.mark.parametrize(
    ("data", "inputs", "message"),
    [
        (VALUES.transpose(0, 2, 3, 1), model(), r"channels-last.*transpose\(0, 3, 1, 2\)"),
        (VALUES, model((1, 4, 5, 3)), r"channels-first.*transpose\(0, 2, 3, 1\)"),
        (VALUES.reshape(2, 60), model(), r"reshape\(-1, 3, 4, 5\)"),
        (VALUES[..., :4], model(), r"expected the shape \[N, 3, 4, 5\], not \[2, 3, 4, 4\]"),
        (np.float32(1), model(), r"not \[\]"),
        (VALUES, model(()), "one number for each sample"),
        (VALUES, model((3, 3, 4, 5)), "batches of 3"),
        (VALUES[:0], model(), "empty"),
        (np.where(VALUES == 70, np.nan, 1), model(), "sample 1 holds nan"),
        (np.where(VALUES == 7, -np.inf, 1), model(), "sample 0 holds -inf"),
        (VALUES * 1e300, model(), "float32, cannot hold"),
        (VALUES + 100, model(dtype=np.int8), "holds 128, .*int8, cannot hold"),
        (VALUES / 2, model(dtype=np.uint8), "holds 0.5, .*uint8, cannot hold"),
        (VALUES * 1j, model(), "real numbers"),
        (VALUES.astype(str), model(), "real numbers"),
        (VALUES, model(names="ab"), "an array for each"),
        ({"a": VALUES, "c": VALUES}, model(names="ab"), r"none for \['b'\]"),
        ({"a": VALUES, "b": VALUES[:1]}, model(names="ab"), "same number of samples"),
    ],
)
def test_unsuitable_arrays_are_refused(data, inputs, message):
    with pytest.raises(DataError, match=message):
        read_samples(data, inputs)


def test_dynamic_sizes_must_agree_between_files(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    np.save(tmp_path / "b.npy", VALUES[..., :4])
    with pytest.raises(DataError, match="compiled for one size"):
        read_samples([tmp_path / "a.npy", tmp_path / "b.npy"], model((1, 3, None, None)))


@pytest.mark.parametrize(("name", "save"), [("in.npy", np.save), ("in.npz", np.savez_compressed)])
def test_every_truncation_is_refused(tmp_path, name, save):
    save(path := tmp_path / name, VALUES.astype(np.uint8))
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(DataError, match="truncated"):
            read_samples(path, model())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "save"), [("in.npy", np.save), ("in.npz", np.savez_compressed)])
def test_a_damaged_byte_gives_samples_or_a_message(tmp_path, name, save):
    save(path := tmp_path / name, VALUES.astype(np.uint8))
    whole, refused = path.read_bytes(), 0
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x41]) + whole[position + 1 :])
        try:
            read_samples(path, model())
        except DataError:
            refused += 1
    assert refused > 60


def test_pickles_are_not_read(tmp_path):
    np.save(path := tmp_path / "in.npy", np.array([{}], object))
    with pytest.raises(DataError, match="pickles"):
        read_samples(path, model())
