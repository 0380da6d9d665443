"""What `make` says before it installs anything."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def make(tmp_path, monkeypatch):
    for name in ("MAKEFLAGS", "VENV", "PYTHON"):  # of the `make` that runs the tests
        monkeypatch.delenv(name, raising=False)
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(CHECKOUT / name, tmp_path)
    return lambda *words: subprocess.run(["make", *words], cwd=tmp_path, capture_output=True, text=True)


def test_an_old_python_is_refused_before_it_makes_an_environment(make, tmp_path):
    old = tmp_path / "python3.9"
    old.write_text(f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 9)\nexec(sys.argv[2])\n")
    old.chmod(0o700)
    ran = make("demo", f"PYTHON={old}")
    assert ran.returncode and "needs Python 3.11 or newer" in ran.stderr
    assert not (tmp_path / ".venv").exists()


def test_help_lists_the_targets(make):
    listed = [line.split()[1] for line in make("help").stdout.splitlines()]
    assert {"demo", "test", "lint"} <= set(listed)
