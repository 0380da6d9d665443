"""The socket at which an agent's MCP server hears its host's hooks."""

import asyncio
import json
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from natsbus.files import private_folder
from natsbus.hosts.catalog import recognised
from natsbus.hosts.host import DUE_FILE, Payload
from natsbus.hosts.processes import lives
from natsbus.hosts.runtime.hook_events import on_hook
from natsbus.hosts.runtime.hook_socket import Document, beside
from natsbus.hosts.runtime.running import RunningAgent
from natsbus.racing import first_of

REQUEST_BYTES = 2**26  # a request holds a tool's whole result


@asynccontextmanager
async def hearing_hooks(home: Path, agent: RunningAgent) -> AsyncIterator[Path]:
    """Only this user can open the socket's folder."""
    folder = private_folder(home / "names")
    _remove_dead_sockets(folder)
    file = folder / f"{agent.identity.origin.pid}-{os.getpid()}.sock"
    listener = socket.socket(socket.AF_UNIX)
    file.unlink(missing_ok=True)
    with beside(file) as name:
        listener.bind(name)
    server = await asyncio.start_server(partial(_serve, agent), sock=listener, limit=REQUEST_BYTES)
    try:
        yield file
    finally:
        server.close()
        file.unlink(missing_ok=True)


def _remove_dead_sockets(folder: Path) -> None:
    """Hosts kill their servers outright."""
    for file in folder.glob("*-*.sock"):
        with socket.socket(socket.AF_UNIX) as probe, beside(file) as name, suppress(OSError, ValueError):
            probe.setblocking(False)
            try:
                probe.connect(name)
            except ConnectionRefusedError:
                host_pid, _, server_pid = file.stem.partition("-")
                if not lives(int(server_pid)):  # or else it is about to listen
                    file.unlink()
                if not lives(int(host_pid)):
                    Path(DUE_FILE.format(pid=host_pid)).unlink()


async def _serve(agent: RunningAgent, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def reply(request: Document) -> None:
        writer.write(json.dumps(await _answer(agent, request)).encode() + b"\n")

    with closing(writer), suppress(ConnectionError):
        if line := await reader.readline():
            await first_of(reply(json.loads(line)), reader.read())  # a hook that has ended can wake nobody


async def _answer(agent: RunningAgent, request: Document) -> Document:
    host, event, identity = recognised(request["host"]), request["event"], agent.identity
    try:
        payload = Payload.of(request["payload"])
    except ValueError as fault:
        return {"err": f"The natsbus hook did nothing: {fault}"}
    if not host or agent.host.name not in ("", host.name):
        return {}  # some hosts also run the hooks of Claude Code
    another_name = request["name"] not in ("", identity.first_name)
    another_conversation = identity.origin.shared and payload.conversation_id != identity.origin.conversation
    if another_name or another_conversation:
        return {"declined": True}
    if host.ignores(event, payload):
        return {}
    return host.answer(event, await on_hook(agent, event, payload), payload)
