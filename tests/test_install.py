"""The package as users install it, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parent.parent


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    """From a clone as Windows makes it. `build` goes through the source archive, so that is tested too."""
    run("git", "-c", "core.symlinks=false", "clone", CHECKOUT, clone := folder / "clone")
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", clone)
    (path,) = (folder / "dist").glob("*.whl")
    sources = run("git", "ls-files", "cnp", "boards", "hdl", "microcode", "sim", cwd=clone).splitlines()
    packed = {name for name in ZipFile(path).namelist() if name.startswith("cnp/")}
    assert packed == {f"cnp/{name.removeprefix('cnp/')}" for name in sources}
    return path


def git_url(folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_demo_runs(tmp_path, source):
    run(sys.executable, "-m", "venv", venv := tmp_path / "my environment")
    run(venv / "bin/python", "-m", "pip", "install", source(tmp_path))
    environment = os.environ | {"CNP_CACHE": str(tmp_path / "cache"), "PYTHONPATH": ""}
    assert "the RTL equals the reference" in run(venv / "bin/cnp", "demo", cwd=tmp_path, env=environment)
    verified = run(
        venv / "bin/cnp", "verify", "--networks", "8", "--testbench", "tb", cwd=tmp_path, env=environment
    )
    assert "on 8 of 8 random networks" in verified
    (record,) = venv.glob("lib/*/site-packages/cnp-*.dist-info/RECORD")
    installed = {line.split("/")[0] for line in record.read_text().splitlines()}
    assert installed == {"..", "cnp", record.parent.name}
