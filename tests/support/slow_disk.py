"""A nats-server whose syncs take as long as an ordinary disk's. A test machine's are often much faster."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from natsbus import settings
from natsbus.hub.binary import find_server


def slow_syncs(milliseconds):
    """The start of a command line that delays each of the command's syncs."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    # With -D the command keeps the pid that it was started with, so signals and pid files reach it.
    strace = [shutil.which("strace"), "-D", "-f", "--seccomp-bpf", "-qq", "-o", "/dev/null"]
    delay = f"inject=fsync,fdatasync:delay_enter={round(milliseconds * 1000)}"
    strace += ["-e", "trace=fsync,fdatasync", "-e", delay]
    tried = subprocess.run([*strace, "true"], capture_output=True, text=True)
    if tried.returncode or tried.stderr:
        pytest.skip(f"strace may not trace here: {tried.stderr.strip()}")
    return strace


def slow_server(folder, milliseconds):
    """Write a script that runs the server under test with each sync delayed, and give its path.

    NATSBUS_SERVER_BIN wins over the `server_bin` setting, and CI sets it. So set the variable, and do so
    before making a machine, which copies the environment:

        monkeypatch.setenv("NATSBUS_SERVER_BIN", slow_server(tmp_path, 2))
    """
    strace = slow_syncs(milliseconds)
    Path(folder).mkdir(parents=True, exist_ok=True)
    own_folder = Path(tempfile.mkdtemp(prefix="slow-disk-", dir=folder))
    server = find_server(settings.load(own_folder))
    script = own_folder / "nats-server"
    script.write_text(f'#!/bin/sh\nexec {shlex.join([*strace, server])} "$@"\n')
    script.chmod(0o755)
    return str(script)
