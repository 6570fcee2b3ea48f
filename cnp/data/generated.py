"""Folders of generated sources, which users go on to edit. A record tells our files from theirs."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from cnp.data.writing import check_output, write_folder
from cnp.microcode.errors import CnpError

RECORD = ".cnp-written.json"  # the SHA-256 of each file as it was written, by name


def write_generated(folder: Path, files: Mapping[str, bytes], force: bool = False) -> list[Path]:
    """Replaces only files that are as we left them, or as they would become; with `force`, any."""
    record = _read_record(folder / RECORD)
    digests = {name: _digest(content) for name, content in files.items()}
    changed = []
    for name, digest in digests.items():
        if (path := folder / name).is_file():
            check_output(path)  # first, since --force is no cure for that
            if _digest(path.read_bytes()) not in (digest, record.get(name)):
                changed.append(name)
    if changed and not force:
        raise CnpError(
            f"nothing was written into {folder}, as it would replace what was edited, or what cnp has no "
            f"record of writing: {', '.join(changed)}; name another folder, or give --force to replace them"
        )
    # Earlier entries stay, since several commands and programs may share a folder.
    text = json.dumps(record | digests, indent=2, sort_keys=True) + "\n"
    write_folder(folder, {**files, RECORD: text.encode()})
    return [folder / name for name in files]


def _digest(content: bytes) -> str:
    """Git on Windows changes the ends of lines, which is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _read_record(path: Path) -> dict[str, str]:
    """A missing or damaged record vouches for nothing."""
    try:
        return {**json.loads(path.read_bytes())}
    except (OSError, TypeError, ValueError):
        return {}
