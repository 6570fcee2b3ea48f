"""A .npz whose arrays arrive a few rows at a time, and wait on disk."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO
from zipfile import ZipFile

import numpy as np

from cnp.data.writing import is_stream, write_whole, writing, zip_member
from cnp.microcode.errors import CnpError


@dataclass
class _Array:
    values: IO[bytes]
    dtype: np.dtype
    row_shape: tuple[int, ...]
    rows: int = 0


class Spool(ExitStack):
    """Nothing is at `path` before `save`. Leaving the context drops the rows."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._folder = None if is_stream(path) else path.resolve().parent  # /tmp may be small, or be memory
        self._arrays: dict[str, _Array] = {}

    def append(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Joins each on axis 0 to the earlier ones of its name, whose type and other sizes it must have."""
        with writing(self._path):
            for name, rows in arrays.items():
                if rows.dtype.hasobject:
                    raise CnpError(f"cannot write {self._path}: {name!r} holds no numbers; give --no-tail")
                if name not in self._arrays:
                    # Unbuffered, so that a full disk shows here and not again on closing.
                    file = self.enter_context(TemporaryFile(buffering=0, dir=self._folder))  # noqa: SIM115
                    self._arrays[name] = _Array(file, rows.dtype, rows.shape[1:])
                rows.tofile(self._arrays[name].values)
                self._arrays[name].rows += len(rows)

    def save(self) -> None:
        write_whole(self._path, self._write)

    def _write(self, file: BinaryIO) -> None:
        with ZipFile(file, "w") as archive:
            for name, array in self._arrays.items():
                member = zip_member(f"{name}.npy")
                member.file_size = array.values.tell()  # by which ZipFile decides on 64-bit sizes
                header = {"descr": array.dtype.str, "fortran_order": False}
                with archive.open(member, "w") as content:
                    shape = (array.rows, *array.row_shape)
                    np.lib.format.write_array_header_1_0(content, header | {"shape": shape})
                    array.values.seek(0)
                    shutil.copyfileobj(array.values, content)
