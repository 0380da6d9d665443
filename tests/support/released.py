"""A released natsbus, from this repository's history, as a program to run beside the current one."""

import subprocess
import sys
from pathlib import Path

import pytest

RELEASES = {"0.1": "5d52835", "0.2": "7c2b960"}
ROOT = Path(__file__).parents[2]


def released_program(folder, release="0.1"):
    """The command that runs it, with the current environment's libraries."""
    archive = subprocess.run(["git", "archive", RELEASES[release]], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks the release {release}")
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-m", "natsbus"]
