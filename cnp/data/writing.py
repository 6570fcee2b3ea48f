"""Output files that are whole or absent, and the same bytes for the same contents."""

import io
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipFile, ZipInfo

import numpy as np
from PIL import Image

from cnp.microcode.errors import CnpError

PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".bmp": "BMP", ".webp": "WEBP"}

Content = bytes | Callable[[BinaryIO], None]  # the bytes, or what writes them

_protected: ContextVar[Callable[[], Container[object]]] = ContextVar("protected", default=tuple)


@contextmanager
def protecting(inputs: Iterable[Path]) -> Iterator[None]:
    """Within it, nothing here replaces one of these files. They are listed only once an output exists."""
    token = _protected.set(cache(lambda: {_identity(path) for path in inputs if os.path.isfile(path)}))
    try:
        yield
    finally:
        _protected.reset(token)


def _identity(path: Path) -> tuple[int, int]:
    """The same for all of a file's names and links."""
    status = path.stat()
    return status.st_dev, status.st_ino


def check_output(path: Path) -> None:
    """Refuses a bad destination. Call it early, before the work is done."""
    if path.is_dir():
        raise CnpError(f"cannot write {path}: it is a folder; name a file")
    if not path.resolve().parent.is_dir():
        raise CnpError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.is_file() and _identity(path) in _protected.get()():
        raise CnpError(f"{path} is also an input, and would be lost; name another output")


def is_stream(path: Path) -> bool:
    """A device or a pipe, which must not be replaced."""
    return path.exists() and not path.is_file()


def write_whole(path: Path, content: Content) -> None:
    """After a failure or an interruption, whatever was at `path` is still there."""
    if is_stream(path):
        check_output(path)
        with path.open("wb") as file:
            _fill(file, content)
    else:
        _replace([(path, content)])


def write_folder(folder: Path, files: Mapping[str, bytes] | Iterable[tuple[str, bytes]]) -> None:
    """Writes all the files or none, and leaves the folder's other files alone. They may come one by one."""
    if folder.exists() and not folder.is_dir():
        raise CnpError(f"cannot write into {folder}: it is a file; name a folder")
    named = files.items() if isinstance(files, Mapping) else files
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _replace((folder / name, content) for name, content in named)
    except BaseException:
        with suppress(OSError):
            for each in new:
                each.rmdir()
        raise


def _replace(contents: Iterable[tuple[Path, Content]]) -> None:
    partials: dict[Path, Path] = {}
    try:
        for path, content in contents:
            check_output(path)
            partial = path.resolve().with_name(f".cnp-{os.urandom(8).hex()}.partial")
            partials[partial] = path
            with writing(path), partial.open("xb") as file:
                _fill(file, content)
                file.flush()
                os.fsync(file.fileno())
        for partial, path in partials.items():
            with writing(path):
                partial.replace(path.resolve())
    finally:
        for partial in partials:
            with suppress(OSError):
                partial.unlink()


def _fill(file: BinaryIO, content: Content) -> None:
    if callable(content):
        content(file)
    else:
        file.write(content)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CnpError(f"cannot write {path}: {error.strerror or error}") from error


def npy_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
    return buffer.getvalue()


def picture_format(path: Path) -> str:
    if path.suffix.lower() not in PICTURE_FORMATS:
        raise CnpError(f"cannot write {path}: a picture's name ends in {', '.join(PICTURE_FORMATS)}")
    return PICTURE_FORMATS[path.suffix.lower()]


def picture_bytes(picture: Image.Image, name: Path) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, picture_format(name), quality=90)
    return buffer.getvalue()


def zip_member(name: str) -> ZipInfo:
    """Uncompressed, and recording neither the time nor the system."""
    member = ZipInfo(name)
    member.create_system = 0
    return member


def zip_bytes(members: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zip_member(name), content)
    return buffer.getvalue()


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes a .npz. `numpy.savez` would take an array named `file` for its own argument."""
    write_whole(path, zip_bytes({f"{name}.npy": npy_bytes(array) for name, array in arrays.items()}))
