"""What a hook does when no MCP server answers it: the server may yet start, or the agent may use none.

Nothing here starts a hub.
"""

import asyncio
import os
from contextlib import closing
from pathlib import Path
from time import monotonic, sleep
from urllib.parse import urlsplit

from natsbus.client.bus import Bus
from natsbus.client.retry import BRIEF
from natsbus.hosts.catalog import named
from natsbus.hosts.host import Host, Payload
from natsbus.hosts.processes import lives
from natsbus.hosts.runtime.agents import Origin
from natsbus.hosts.runtime.hook_events import on_hook
from natsbus.hosts.runtime.hook_socket import Document, ask, sockets_of
from natsbus.hosts.runtime.identity import Identity
from natsbus.hosts.runtime.running import RunningAgent
from natsbus.settings import Settings, load
from natsbus.sites import is_websocket, known_sites

CHECK_SECONDS = 1  # between a wake hook's checks that it is still wanted
WEBSOCKET_SECONDS = 3
GREETINGS_A_HOOK = 12  # a hook takes up to six round trips, and through a tunnel a greeting takes half of one


def answer_alone(request: Document, host_pid: int) -> Document | None:
    """Act for the agent in this process. None means that a server has come, which should be asked."""
    host, event, payload = named(request["host"]), request["event"], Payload.of(request["payload"])
    settings = load(name=request["name"])
    if not (settings.hook_wait and known_sites(settings)):
        return None if event == "wake" and _server_comes(settings, host_pid) else {}
    folder = Path(next(iter(payload.workspace_roots), payload.cwd or ".")).resolve()
    origin = Origin(folder, host.name, host_pid, payload.conversation_id, host.server_per_conversation)
    identity = Identity(settings, origin)
    record = identity.known.for_hook(
        origin, settings.name, apart=host.hooks_run_apart, reserve=event == "start"
    )
    if record.socket and record.host == host.name and identity.known.served(record.name):
        answer = ask(settings.home / "names" / record.socket, request)
        if answer is not None:
            return {} if answer.get("declined") else answer
    identity.adopt_record(record)
    settings.name = record.name
    text = asyncio.run(_tell(event, host, payload, settings, identity))
    return None if text is None else host.answer(event, text, payload)


def _server_comes(settings: Settings, host_pid: int) -> bool:
    """With no bus to watch yet, wait for the server that may start one."""
    before = sockets_of(settings.home, host_pid)
    while settings.hook_wait and lives(host_pid):
        if set(sockets_of(settings.home, host_pid)) - set(before):
            return True
        sleep(CHECK_SECONDS)
    return False


async def _tell(
    event: str, host: Host, payload: Payload, settings: Settings, identity: Identity
) -> str | None:
    limit = BRIEF if event == "wake" else await _time_allowed(settings)
    if not limit:
        return ""
    # The patience is shorter, so that one dead site leaves time to tell of the others.
    async with Bus(settings, start_hub=False, patience=0.8 * limit) as bus:
        agent = RunningAgent(bus, host, identity, received={})
        agent.news.patience = limit
        telling = asyncio.create_task(on_hook(agent, event, payload))
        if event == "wake":
            identity.record.waker = os.getpid()
            identity.save()
            await identity.saved()
            ended = asyncio.create_task(_until_replaced(settings, identity))
            watching = asyncio.create_task(agent.watch())
            await asyncio.wait([telling, ended, watching], return_when=asyncio.FIRST_COMPLETED)
            watching.cancel()
            if ended.done():
                return None if ended.result() else ""
        text = await telling
        await asyncio.to_thread(identity.known.save_told, identity.record)
        return text


async def _until_replaced(settings: Settings, identity: Identity) -> bool:
    """Until the host goes or a newer wake hook runs. True if it is a server that has come."""
    pid = identity.origin.pid
    before = set(sockets_of(settings.home, pid))
    while lives(pid):
        stored = identity.known.get(identity.record.name)
        if set(sockets_of(settings.home, pid)) - before:
            return True
        if stored.waker != os.getpid():
            break
        identity.record.told |= stored.told  # by the other hooks
        await asyncio.sleep(CHECK_SECONDS)
    return False


async def _time_allowed(settings: Settings) -> float:
    """`hook_wait`, and more for a hub that is there but far away. None at all if no hub greets us in it."""
    sites = known_sites(settings).values()
    if all(site.local for site in sites):
        return settings.hook_wait
    if any(is_websocket(url) for site in sites for url in site.urls):  # which gives no greeting
        return settings.hook_wait + WEBSOCKET_SECONDS
    started = monotonic()
    greetings = [asyncio.create_task(_greeting(url)) for site in sites for url in site.urls]
    await asyncio.wait(greetings, timeout=settings.hook_wait)
    heard = [task.result() for task in greetings if task.done() and not task.exception()]
    return settings.hook_wait + GREETINGS_A_HOOK * (max(heard) - started) if heard else 0


async def _greeting(url: str) -> float:
    """When the server's first line came."""
    address = urlsplit(url if "//" in url else f"//{url}")
    reader, writer = await asyncio.open_connection(address.hostname, address.port or 4222)
    with closing(writer):
        await reader.readuntil()
    return monotonic()
