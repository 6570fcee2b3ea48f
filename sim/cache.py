"""Files that are slow to make, kept under a digest of everything that they depend on."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from cnp.sim.errors import BuildError


def cache_folder() -> Path:
    return Path(os.environ.get("CNP_CACHE") or user_cache_path("cnp")).absolute()


def entry(name: str, *ingredients: object) -> Path:
    """Where `name` is kept when made of these ingredients. A Path stands for its contents."""
    contents = [item.read_bytes() if isinstance(item, Path) else item for item in ingredients]
    return cache_folder() / hashlib.sha256(repr((name, contents)).encode()).hexdigest()[:24] / name


def is_intact(path: Path) -> bool:
    """Whether the file is there as it was made. Loading a truncated library would kill the process."""
    try:
        return _checksum_file(path).read_bytes() == _checksum(path)
    except OSError:
        return False


def provide(path: Path, make: Callable[[Path], Path]) -> Path:
    """Returns `path`, first calling `make` in a scratch folder if it is missing or damaged.

    Of several threads or processes, one makes the file and the others wait. It appears whole or not at all.
    """
    if is_intact(path):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / "lock"):
            if not is_intact(path):
                with tempfile.TemporaryDirectory(prefix="cnp-", ignore_cleanup_errors=True) as scratch:
                    partial = shutil.copy(make(Path(scratch)), path.parent / "partial")
                _checksum_file(path).write_bytes(_checksum(Path(partial)))
                os.replace(partial, path)
    except OSError as error:
        raise BuildError(
            f"cannot build into the cache: {error}. Free some space, or set CNP_CACHE to a writable folder"
        ) from error
    return path


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")
