"""Starting the process that serves a machine's offers, and telling it of a change.

Each command comes here, so this imports little, and costs a machine with no offers one look at a folder.
The process reads a named pipe. That opens for writing only while it has a reader, which shows that it runs.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from natsbus import __version__
from natsbus.files import write_private
from natsbus.protocol.versions import release

GIVE_WAY = b"q"  # in the pipe: a newer natsbus is starting its own process
COMMAND = [sys.executable, "-P", "-m", "natsbus.offers"]
LOG_BYTES = 5 * 2**20


def folder_of(home: Path) -> Path:
    return home / "offers"


def declared_files(home: Path) -> list[Path]:
    try:
        return [file for file in folder_of(home).iterdir() if file.suffix == ".json"]
    except OSError:
        return []


def pipe_of(home: Path) -> Path:
    return folder_of(home) / "changed"


def version_of(home: Path) -> Path:
    return folder_of(home) / "version"


def log_of(home: Path) -> Path:
    return folder_of(home) / "offers.log"


def is_served(home: Path, *, tell: bytes = b"") -> bool:
    """Whether the process runs. It reads the offers again if it is told anything."""
    try:
        pipe = os.open(pipe_of(home), os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(OSError):
        if tell:
            os.write(pipe, tell)
    os.close(pipe)
    return True


def revive(home: Path) -> None:
    """Start the process if there are offers, unless it runs and is not older. Nothing waits for it."""
    if not declared_files(home):
        return
    with suppress(OSError):  # a sandbox may forbid it, and then the next command outside does it
        if not is_served(home):
            start(home)
        elif release(version_of(home).read_text()) < release(__version__):
            write_private(version_of(home), __version__)
            is_served(home, tell=GIVE_WAY)
            start(home)


def start(home: Path) -> None:
    """Start it through a shell, so that it is not the caller's child. If two start at once, one ends."""
    import json
    import subprocess

    from natsbus.runners.environment import without_session

    environment = without_session(os.environ)
    # It takes the latest offer's variables, since an MCP server that starts it may lack its user's.
    with suppress(OSError, ValueError, LookupError, TypeError):
        latest = max(declared_files(home), key=lambda file: file.stat().st_mtime)
        environment = dict(json.loads(latest.read_bytes())["environment"])
    log = log_of(home)
    if log.exists() and log.stat().st_size > LOG_BYTES:
        log.replace(log.with_suffix(".log.1"))
    with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "natsbus", *COMMAND],
            cwd=home,
            env=environment | {"NATSBUS_HOME": str(home)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
