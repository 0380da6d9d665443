"""The host's process, from which its hooks and its MCP server descend."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

_LAUNCHERS = {"sh", "bash", "dash", "zsh", "fish", "ksh", "env", "timeout", "uv", "uvx"}


def host_pid() -> int:
    """The nearest ancestor that is no shell or launcher."""
    pid = os.getppid()
    with suppress(psutil.Error):
        while pid > 1 and (process := psutil.Process(pid)).name() in _LAUNCHERS:
            pid = process.ppid()
    return pid


def lives(pid: int) -> bool:
    with suppress(psutil.Error):
        return pid > 1 and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def arguments_of(pid: int) -> list[str]:
    with suppress(psutil.Error):
        return psutil.Process(pid).cmdline()[1:]
    return []


def arguments_in(folder: Path, program: str) -> list[str]:
    """The arguments of all the processes of a program that work in a folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name().startswith(program) and Path(process.cwd()) == folder:
                found += process.cmdline()[1:]
    return found


def has_window(pid: int) -> bool:
    """Whether it runs in a terminal and, where the system shows that, reads from it."""
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/0").startswith(("/dev/pts", "/dev/tty"))  # noqa: PTH115
    with suppress(psutil.Error):
        return bool(psutil.Process(pid).terminal())
    return False
