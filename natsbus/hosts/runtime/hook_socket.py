"""Reaching the socket at which an agent's MCP server hears hooks."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ANSWER_SECONDS = 9  # just short of the time after which a host ends a hook

Document = dict[str, Any]  # a request, or an answer with `out`, `err` and `status`


@contextmanager
def beside(socket_file: Path) -> Iterator[str]:
    """Work in a socket's folder and give its bare name, since a socket's path holds only about 100 bytes."""
    earlier = os.open(".", os.O_RDONLY)
    try:
        os.chdir(socket_file.parent)
        yield socket_file.name
    finally:
        os.fchdir(earlier)
        os.close(earlier)


def ask(socket_file: Path, request: Document) -> Document | None:
    """A server's answer, or None if it has gone."""
    with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError, FileNotFoundError):
        connection.settimeout(None if request["event"] == "wake" else ANSWER_SECONDS)
        with beside(socket_file) as name:
            connection.connect(name)
        connection.sendall(json.dumps(request).encode() + b"\n")
        if line := connection.makefile("rb").readline():
            answer: Document = json.loads(line)
            return answer
    return None


def sockets_of(home: Path, host_pid: int) -> list[Path]:
    """Those of the servers that this host process has started, the most recently used first."""
    with suppress(FileNotFoundError):
        found = home.glob(f"names/{host_pid}-*.sock")
        return sorted(found, key=lambda file: file.stat().st_mtime, reverse=True)
    return []
