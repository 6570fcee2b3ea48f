import pytest

from cnp.data.generated import RECORD, write_generated
from cnp.microcode.errors import CnpError

OLD = {"core.v": b"old\ncore\n", "pins.xdc": b"old\npins\n", "build.tcl": b"old\nbuild\n"}
NEW = {name: content.replace(b"old", b"new") for name, content in OLD.items()}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != RECORD}


def test_untouched_files_are_replaced_whatever_was_written_between(tmp_path):
    assert write_generated(tmp_path, OLD) == [tmp_path / name for name in OLD]
    write_generated(tmp_path, {"other.c": b"other"})
    (tmp_path / "build.tcl").unlink()
    write_generated(tmp_path, NEW)
    assert contents(tmp_path) == NEW | {"other.c": b"other"}


def test_edited_files_are_named_and_nothing_changes_without_force(tmp_path):
    write_generated(tmp_path, OLD)
    for name in ("pins.xdc", "build.tcl"):
        (tmp_path / name).write_bytes(b"mine")
    before = contents(tmp_path)
    with pytest.raises(CnpError, match=r": pins.xdc, build.tcl; .*--force"):
        write_generated(tmp_path, NEW)
    assert contents(tmp_path) == before
    write_generated(tmp_path, NEW, force=True)
    write_generated(tmp_path, OLD)
    assert contents(tmp_path) == OLD


@pytest.mark.parametrize("record", [None, b"", b'{"core.v": "', b"[1]", b"\xff"])
def test_with_no_record_only_the_same_contents_are_ours(tmp_path, record):
    for name, content in (OLD | ({} if record is None else {RECORD: record})).items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(CnpError, match="no record"):
        write_generated(tmp_path, NEW)
    write_generated(tmp_path, OLD)
    write_generated(tmp_path, NEW)


def test_a_checkout_on_windows_is_no_edit(tmp_path):
    write_generated(tmp_path, OLD)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    write_generated(tmp_path, NEW)
