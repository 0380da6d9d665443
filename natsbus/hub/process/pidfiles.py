"""Which of a hub's processes are alive.

Each holds a lock on its own pid file for as long as it lives, so a pid that has been reused is never
taken for one of ours.
"""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from natsbus.files import private_folder
from natsbus.hub.layout import Hub
from natsbus.protocol.errors import BusError

# Seconds from SIGTERM to SIGKILL. nats-server 2.15 takes 10 ms to stop each consumer.
STOP_SECONDS = {"coordinator": 4, "server": 60, "supervisor": 70}
EXIT_SECONDS = 1  # for a process that is exiting to release its lock
PID_BYTES = 10


@contextmanager
def locked(hub: Hub, name: str) -> Iterator[IO[str]]:
    """Lock a pid file. A child that inherits the file keeps the lock after this process has closed it."""
    path = private_folder(hub.run) / f"{name}.pid"
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if name != "launcher":  # blanks keep the pid's place, so that a full disk cannot refuse it later
            os.pwrite(file.fileno(), b" " * PID_BYTES, 0)
        yield file


def holder(hub: Hub, name: str) -> int | None:
    """The pid of the process that holds the lock, if any does."""
    with suppress(FileNotFoundError), (hub.run / f"{name}.pid").open() as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if pid := os.pread(file.fileno(), PID_BYTES, 0).strip():
                    return int(pid)
                time.sleep(0.005)  # it is being started
    return None


def local_holder(hub: Hub, name: str) -> int | None:
    """As `holder`, but refuse a pid from another container or computer, which means nothing here."""
    deadline = time.monotonic() + EXIT_SECONDS
    while (pid := holder(hub, name)) and not _has_open(pid, hub.run / f"{name}.pid"):
        if time.monotonic() > deadline:
            problem = "This home's hub runs in another container, sandbox or computer that shares the folder."
            fix = "Run this where the hub was started. Give each container its own NATSBUS_HOME."
            raise BusError("conflict", problem, fix, cause="shared_home")
        time.sleep(0.02)
    return pid


def _has_open(pid: int, path: Path) -> bool:
    import psutil

    try:
        files = psutil.Process(pid).open_files()
    except (psutil.Error, OSError):
        return False
    return any(file.path.endswith(path.name) and path.samefile(file.path) for file in files)


def terminate(hub: Hub, name: str) -> bool:
    """End the process that holds a pid file, and say whether there was one."""
    pid = local_holder(hub, name)
    deadline = time.monotonic() + STOP_SECONDS[name]
    with suppress(ProcessLookupError):
        if pid:
            os.kill(pid, signal.SIGTERM)
            os.kill(pid, signal.SIGCONT)
        while pid and holder(hub, name) == pid:
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)
    return bool(pid)
