"""Restarting a server or a coordinator that still runs but has stopped doing its work."""

import asyncio
import shutil
import signal
from contextlib import suppress
from hashlib import sha256
from string import ascii_lowercase, ascii_uppercase, digits

import structlog
from nats import errors
from nats.aio.msg import Msg

from natsbus.hub.layout import Hub, HubIdentity
from natsbus.hub.process import launch
from natsbus.hub.process.child import Child
from natsbus.protocol.errors import BusError
from natsbus.transport.connect import closing, dial, server_version

HUNG_SECONDS = 25  # with a server that answers each request just in time, heartbeats are 15 s apart
LOADING_SECONDS = 120  # before the first heartbeat, in which a slow machine loads Python and natsbus
SILENT_SECONDS = 12  # a node answers its leader every second, and with no leader asks for votes within 9
BASE_62 = digits + ascii_uppercase + ascii_lowercase

log = structlog.get_logger()


async def replace_if_hung(coordinator: Child) -> None:
    """Kill a coordinator that neither holds the lease, nor stands by, nor tries to connect.

    It sends heartbeats during each of those. The silence is counted in this process's own sleeps, so the
    time for which the whole machine was suspended does not count.
    """
    last = None
    silent_seconds = 0
    while True:
        await asyncio.sleep(1)
        process, heartbeats = current = coordinator.process, coordinator.heartbeats
        silent_seconds = silent_seconds + 1 if current == last else 0
        last = current
        limit = HUNG_SECONDS if heartbeats else LOADING_SECONDS
        if process and process.returncode is None and silent_seconds >= limit:
            log.warning("killing the coordinator, which neither serves nor stands by")
            coordinator.signal(signal.SIGKILL)


async def restart_after_failed_writes(hub: Hub, server: Child) -> None:
    """Restart the server once there is space again. After a failed write it takes no more."""
    while await server.write_failed.wait():
        await asyncio.sleep(1)
        if shutil.disk_usage(hub.store).free >= launch.START_BYTES:
            log.info("restarting the server after a failed write")
            server.write_failed.clear()
            server.signal(signal.SIGTERM)


async def restart_if_raft_is_silent(hub: Hub, identity: HubIdentity, server: Child) -> None:
    """Restart a cluster's node that sends no Raft messages after its start.

    nats-server 2.10 starts its Raft sender just before it stores the account that the sender needs. A server
    that loses that race hears the other nodes, but drops all that it would tell them and logs nothing.
    """
    while await server.ready.wait():
        server.ready.clear()
        if identity.nodes and await is_raft_silent(hub, identity) and not server.write_failed.is_set():
            log.warning("restarting the server, which sends nothing to the other nodes")
            server.signal(signal.SIGTERM)


async def is_raft_silent(hub: Hub, identity: HubIdentity) -> bool:
    while True:
        with suppress(BusError, errors.Error, OSError):
            return await _watch_raft(hub, identity)
        await asyncio.sleep(1)


async def _watch_raft(hub: Hub, identity: HubIdentity) -> bool:
    """Whether the server stayed silent. A healthy one does too while it is frozen or knows no other node."""
    own_id = "".join(BASE_62[byte % 62] for byte in sha256(identity.server_name.encode()).digest()[:8])
    heard: set[str] = set()
    silent_seconds = 0

    async def note(message: Msg) -> None:
        """Each kind of Raft message names its sender in its first bytes."""
        heard.add("it" if own_id.encode() in message.data[:32] else "others")

    async with closing(await dial(hub.site_as("system"), identity.url, name="natsbus system")) as system:
        if server_version(system)[:2] != (2, 10):
            return False
        await system.subscribe("$NRG.>", cb=note)
        while "it" not in heard and silent_seconds < SILENT_SECONDS:
            await asyncio.sleep(1)
            await system.flush()
            silent_seconds += "others" in heard
    return "it" not in heard
