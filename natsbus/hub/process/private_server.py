"""A nats-server on a hub's store for one process alone, which does not sync each message.

A restore or a migration writes every message again, and a sync for each would take minutes on an ordinary
disk. Nobody is told that any of them is stored, so it is enough to sync the whole store at the end.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import json

from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.supervision import end
from natsbus.files import private_folder, write_private
from natsbus.hub.auth.credentials import Authority
from natsbus.hub.binary import find_server
from natsbus.hub.layout import LOOPBACK, Hub, listen
from natsbus.hub.process import pidfiles
from natsbus.hub.process.child import Child
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings
from natsbus.sites import Site
from natsbus.transport.connect import closing, dial


@asynccontextmanager
async def private_store(hub: Hub, settings: Settings) -> AsyncIterator[Store]:
    """The hub's own server must not be running."""
    port, password = listen(LOOPBACK, 0), secrets.token_hex(16)
    account = {"jetstream": "enabled", "users": [{"user": "hub", "password": password}]}
    options = {
        "listen": f"{LOOPBACK}:{port}",
        "accounts": {Authority(hub).bus.public: account},  # an account's name is its folder's
        "jetstream": {"store_dir": str(private_folder(hub.store)), "max_file_store": 10**15},
        "max_payload": 8 * 2**20,
        "logtime": False,
    }
    configuration = write_private(hub.run / "private-server.conf", json.format(json.encode(options)))
    server = Child(hub, "server", [find_server(settings), "--config", str(configuration)], settings)
    running, ready = asyncio.create_task(server.run()), asyncio.create_task(server.ready.wait())
    try:
        await asyncio.wait([running, ready], return_when=asyncio.FIRST_COMPLETED)
        if running.done():
            problem = f"nats-server did not start: {server.last_line}"
            raise BusError("unavailable", problem, "Try again.", cause="no_server")
        url = f"nats://hub:{password}@{LOOPBACK}:{port}"
        connection = await dial(Site(name="private", machine="hub", urls=(url,)), url, inbox_prefix="_STORE")
        async with closing(connection):
            yield Store(connection)
    finally:
        ready.cancel()
        await end(running, pidfiles.STOP_SECONDS["server"] + 1)
        configuration.unlink()
