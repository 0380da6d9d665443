"""A file appears whole or not at all, and no hidden draft of it stays."""

import subprocess
import sys

import pytest

from natsbus.files import drafting, write_private

WRITER = """
import sys, pathlib, natsbus.files
with natsbus.files.drafting(pathlib.Path(sys.argv[1])) as file:
    print("drafting", flush=True)
    sys.stdin.read()
"""


def test_a_draft_is_private_and_seekable_and_replaces_the_file_only_on_success(tmp_path):
    path = write_private(tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt), drafting(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    with pytest.raises(FileExistsError), drafting(path, overwrite=False) as file:
        file.write(b"unwanted")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    with drafting(path) as file:
        file.write(b"few")
        file.seek(0)
        file.write(b"n")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "new")
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_next_draft_removes_that_of_a_killed_process_and_spares_that_of_a_live_one(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "killed"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        path = write_private(tmp_path / "other", "one")
        assert len(list(tmp_path.iterdir())) == 2
        writer.kill()
    write_private(path, "two")
    assert list(tmp_path.iterdir()) == [path]


def test_an_error_names_the_file_and_not_its_draft(tmp_path):
    with pytest.raises(FileNotFoundError) as raised, drafting(tmp_path / "missing" / "file"):
        pass
    assert raised.value.filename == str(tmp_path / "missing" / "file")
