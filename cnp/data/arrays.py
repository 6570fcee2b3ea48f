"""Reads NumPy files: whole, or leaving large arrays on the disk."""

import shutil
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from errno import EDQUOT, ENOSPC
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from tokenize import TokenError
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from cnp.data.inputs import DataError

SUFFIXES = (".npy", ".npz")
LARGE_BYTES = 8 << 20
Arrays = ArrayLike | Mapping[str, ArrayLike]

# What NumPy lets through from the parsers beneath it. A damaged header may claim any size.
_DAMAGE = (
    ValueError,
    EOFError,
    BadZipFile,
    zlib.error,
    TokenError,
    SyntaxError,
    RuntimeError,
    MemoryError,
    OverflowError,
    OSError,
)


class DiskArray:
    """Each use maps the .npy afresh, since a lasting map would keep all the pages that it has read."""

    def __init__(self, source: Path | IO[bytes], header: IO[bytes]) -> None:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(header) == (1, 0) else npy.read_array_header_2_0
        )
        self._shape, self._fortran, self._dtype = read_header(header)
        self._source, self._offset = source, header.tell()
        if self._dtype.hasobject:
            raise ValueError("a pickle")
        self._map()  # fails if the file is too short

    def _map(self) -> np.ndarray:
        return np.memmap(
            self._source, self._dtype, "r", self._offset, self._shape, "F" if self._fortran else "C"
        )

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        return self._map()

    def for_slicing(self) -> ArrayLike:
        """In Fortran's order every sample lies on every page, so such an array is read whole."""
        return np.array(self._map()) if self._fortran else self


def read_arrays(path: Path) -> Arrays:
    with _opened(path) as file:
        loaded = np.load(file, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)


def open_arrays(path: Path) -> Arrays:
    """The same, but with a `DiskArray` for each large array."""
    with _opened(path) as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            file.seek(0)
            return DiskArray(path, file).for_slicing() if path.stat().st_size > LARGE_BYTES else np.load(file)
        file.seek(0)
        loaded = np.load(file, allow_pickle=False)
        return {
            name: _unpacked(loaded.zip, member.filename) if member.file_size > LARGE_BYTES else loaded[name]
            for name, member in zip(loaded.files, loaded.zip.infolist(), strict=True)
        }


def _unpacked(archive: ZipFile, member: str) -> ArrayLike:
    """A member may be compressed, and can then be read only from its start."""
    file = TemporaryFile()  # noqa: SIM115
    try:
        with archive.open(member) as packed:
            shutil.copyfileobj(packed, file)
        file.seek(0)
        array = DiskArray(file, file)
    except BaseException:
        file.close()
        raise
    weakref.finalize(array, file.close)
    return array.for_slicing()


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        try:
            yield file
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno in (ENOSPC, EDQUOT):
                raise DataError(
                    f"there is no room to unpack {path} in {gettempdir()}; set TMPDIR to a folder that has"
                ) from error
            raise DataError(
                f"{path} is truncated, damaged or not a NumPy file of numbers; write it again with "
                "numpy.save or numpy.savez (Python objects and pickles are not read)"
            ) from error
