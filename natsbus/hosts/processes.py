"""The host's process, from which its hooks and its MCP server descend."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from natsbus import system

UNREADABLE = (psutil.Error, OSError)  # on macOS, psutil lets some of the system's errors through
_LAUNCHERS = {"sh", "bash", "dash", "zsh", "fish", "ksh", "env", "timeout", "uv", "uvx"}


def host_pid() -> int:
    """The nearest ancestor that is no shell or launcher."""
    pid = os.getppid()
    with suppress(*UNREADABLE):
        while pid > 1 and (process := psutil.Process(pid)).name() in _LAUNCHERS:
            pid = process.ppid()
    return pid


def lives(pid: int) -> bool:
    with suppress(*UNREADABLE):
        return pid > 1 and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def arguments_of(pid: int) -> list[str]:
    with suppress(*UNREADABLE):
        return psutil.Process(pid).cmdline()[1:]
    return []


def arguments_in(folder: Path, program: str) -> list[str]:
    """The arguments of all the processes of a program that work in a folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(*UNREADABLE):
            if process.name().startswith(program) and Path(process.cwd()) == folder:
                found += process.cmdline()[1:]
    return found


def has_window(pid: int) -> bool:
    """Whether it runs in a terminal and, where the system shows that, reads from it."""
    if source := system.standard_input_of(pid):
        return source.startswith(("/dev/pts", "/dev/tty"))
    with suppress(*UNREADABLE):
        return bool(psutil.Process(pid).terminal())
    return False
