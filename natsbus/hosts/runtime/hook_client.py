"""The `hook` command: it passes a host's event to the agent's MCP server, and prints the answer.

A host waits for this at each prompt and on the way from a message to the model, so it imports little.
"""

import json
import os
import select
import sys
import time
from contextlib import suppress
from pathlib import Path

from natsbus.hosts.runtime.hook_socket import Document, ask, sockets_of
from natsbus.protocol.errors import BusError
from natsbus.settings import default_home

EVENTS = ("start", "prompt", "tool", "stop", "idle", "compact", "wake", "dialog", "approval")
FOR_SERVERS = ("tool", "idle", "dialog", "approval")  # a hook can do nothing about these by itself
INPUT_SECONDS = 1  # for a host that neither writes to stdin nor closes it
SERVER_START_SECONDS = 5  # a host starts its wake hook before its MCP server


def run(event: str, host: str, name: str = "", *, silence: str = "") -> int:
    """Gives the exit status. `silence` is printed when there is nothing to say.

    A failing hook would disturb every turn, so a fault is only reported.
    """
    try:
        name = name or os.environ.get("NATSBUS_AS", "")
        answer = _answer({"event": event, "host": host, "name": name, "payload": _read_input()})
    except (OSError, ValueError, BusError) as fault:
        answer = {"err": f"The natsbus hook did nothing: {' '.join(str(fault).split())}"}
    for stream, text in ((sys.stdout, answer.get("out") or silence), (sys.stderr, answer.get("err"))):
        if text:
            print(text, file=stream, flush=True)
    return int(answer.get("status", 0))


def _answer(request: Document) -> Document:
    if os.environ.get("NATSBUS_HOOK_WAIT") == "0":
        return {}
    home = default_home().expanduser().absolute()
    pid = request["payload"].get("host_pid") or os.getppid()  # a plugin may run in a process of its own
    if (answer := _ask_servers(home, pid, request)) is not None:
        return answer

    from natsbus.hosts import processes
    from natsbus.hosts.catalog import named
    from natsbus.hosts.host import Payload

    host = named(request["host"])
    pid = request["payload"].get("host_pid") or processes.host_pid()
    if host.ignores(request["event"], Payload.of(request["payload"])):
        return {}
    waits = request["event"] == "wake" and not request["name"]
    while True:
        deadline = time.monotonic() + (SERVER_START_SECONDS if waits else 0)
        while (answer := _ask_servers(home, pid, request)) is None and time.monotonic() < deadline:
            if not processes.lives(pid):
                return {}
            time.sleep(0.05)
        # A scripted run is told only of rooms that it has used, which only a server knows.
        if answer is not None or request["event"] in FOR_SERVERS or host.scripted(pid):
            return answer or {}

        from natsbus.hosts.runtime.hooks import answer_alone

        if (answer := answer_alone(request, pid)) is not None:
            return answer


def _ask_servers(home: Path, host_pid: int, request: Document) -> Document | None:
    """A server declines the hook of another agent, which only at its start may lack a server of its own."""
    declined = False
    for socket_file in sockets_of(home, host_pid):
        if (answer := ask(socket_file, request)) is None:
            continue
        if not answer.get("declined"):
            return answer
        declined = True
    return {} if declined and request["event"] not in ("start", "wake") and not request["name"] else None


def _read_input() -> Document:
    """Reading stops at the end of the JSON, since a host may keep stdin open."""
    given = b""
    piped = sys.stdin and not sys.stdin.isatty()
    while piped and select.select([0], [], [], INPUT_SECONDS)[0] and (more := os.read(0, 2**20)):
        given += more
        if given.rstrip().endswith(b"}"):
            with suppress(ValueError):
                return _parsed(given)
    return _parsed(given)


def _parsed(given: bytes) -> Document:
    try:
        payload = json.loads(given.decode("utf-8-sig", "replace").strip() or "{}")
    except (ValueError, RecursionError) as fault:
        raise ValueError(f"stdin is not a host's JSON. {fault}") from None
    if not isinstance(payload, dict):
        raise ValueError("stdin is not a host's JSON. It does not hold an object.")
    return payload
