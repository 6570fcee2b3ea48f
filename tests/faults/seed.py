"""Measures the test suite: seeds each fault of faults.toml in a copy of the checkout, and expects a failure.

    python tests/faults/seed.py [WORD ...]

runs the faults whose file, description or nearest test holds one of the words, or else all of them.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[2]
MAPPED = ("boards", "hdl", "microcode", "sim")  # into the package
SUITE = ("tests/compiler/schedule", "tests/tools/verify", "tests/hdl", "tests/formal")
TESTS_FAILED = 1  # pytest's status; the others mean that it could not run them


class Fault(NamedTuple):
    what: str
    file: str
    sound: str
    faulty: str
    nearest: str  # the tests to try first, which saves time


def read_faults():
    listed = tomllib.loads((Path(__file__).parent / "faults.toml").read_text("utf-8"))
    return [Fault(what, **entry) for what, entry in listed.items()]


def copied(tree, name):
    """The copy is laid out as installed, so that it hides the whole of an editable install."""
    return tree / "cnp" / name if name.startswith(MAPPED) else tree / name


def first_failure(tree, tests):
    """The first test that fails and its complaint, or None."""
    done = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-xq", "--tb=no", "-m", "", "-p", "no:cacheprovider", *tests],
        cwd=tree,
        env=os.environ | {"PYTHONPATH": str(tree), "COLUMNS": "300"},
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, TESTS_FAILED):
        sys.exit(f"pytest could not run {' '.join(tests)}:\n{done.stdout}{done.stderr}")
    return re.findall(r"^(?:FAILED|ERROR) (.*)", done.stdout, re.MULTILINE)[0] if done.returncode else None


def catcher(tree, fault):
    path = copied(tree, fault.file)
    sound = path.read_text("utf-8")
    if sound.count(fault.sound) != 1:
        sys.exit(f"{fault.what}: {fault.file} must hold {fault.sound!r} once; bring faults.toml up to date")
    path.write_text(sound.replace(fault.sound, fault.faulty), "utf-8")
    failure = first_failure(tree, [fault.nearest]) or first_failure(tree, ["-m", "not slow", *SUITE])
    path.write_text(sound, "utf-8")
    return failure


def main(words):
    faults = [
        f for f in read_faults() if not words or any(word in f.file + f.what + f.nearest for word in words)
    ]
    if not faults:
        sys.exit("no fault has one of these words")
    missed = 0
    with tempfile.TemporaryDirectory(prefix="cnp-faults-") as scratch:
        tree = Path(scratch)
        for name in ("cnp", "tests", *MAPPED):
            shutil.copytree(CHECKOUT / name, copied(tree, name), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(CHECKOUT / "pyproject.toml", tree)
        if failure := first_failure(tree, sorted({fault.nearest for fault in faults})):
            sys.exit(f"a test fails with no fault seeded: {failure}")
        for fault in faults:
            failure = catcher(tree, fault)
            missed += not failure
            print(
                f"{'caught' if failure else 'MISSED'}  {fault.file}: {fault.what}\n        {failure or ''}",
                flush=True,
            )
    print(f"{len(faults) - missed} of {len(faults)} faults were caught")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
