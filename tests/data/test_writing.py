import errno
import os

import numpy as np
import pytest

from cnp.data.writing import check_output, protecting, write_arrays, write_folder, write_whole
from cnp.microcode.errors import CnpError


def test_arrays_keep_any_name(tmp_path):
    names = ["file", "allow_pickle", "../up", "dense/BiasAdd:0", 'a "b"\n*/', "é"]
    arrays = {name: np.full((2, 3), index, np.int8).T for index, name in enumerate(names)}
    write_arrays(path := tmp_path / "results", arrays)
    with np.load(path) as stored:
        assert list(stored) == names
        assert all(np.array_equal(stored[name], array) for name, array in arrays.items())
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(OSError(errno.ENOSPC, "No space left"), CnpError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch, failure, seen):
    def fail(_):
        raise failure

    (path := tmp_path / "out").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(seen):
        write_whole(path, b"new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_links_and_pipes_are_written_through(tmp_path):
    (link := tmp_path / "link").symlink_to(real := tmp_path / "real")
    write_whole(link, b"new")
    assert link.is_symlink() and real.read_bytes() == b"new"
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"new")
        assert reader.read() == b"new"


def test_bad_destinations_are_refused(tmp_path):
    (source := tmp_path / "in.npz").touch()
    for path, message in [(tmp_path, "a folder"), (tmp_path / "a/b", "does not exist"), (source, "an input")]:
        with pytest.raises(CnpError, match=message), protecting([source]):
            check_output(path)
    check_output(source)


def test_a_folder_gets_all_its_files_or_none(tmp_path):
    folder = tmp_path / "new" / "rtl"
    with pytest.raises(ZeroDivisionError):
        write_folder(folder, ((name, bytes(1 // size)) for name, size in (("a", 1), ("b", 0))))
    assert not any(tmp_path.iterdir())
    write_folder(folder, {"a": b"old"})
    (folder / "b").mkdir()
    with pytest.raises(CnpError, match="b: it is a folder"):
        write_folder(folder, {"a": b"new", "b": b"new"})
    assert (folder / "a").read_bytes() == b"old"
    with pytest.raises(CnpError, match="it is a file"):
        write_folder(folder / "a", {"a": b"new"})
