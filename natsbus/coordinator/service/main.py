"""A coordinator's life: connect, take the lease, serve, and start again when anything fails.

All that it holds in memory lasts one term, so recovery and start-up are the same code.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import structlog
from nats import errors

from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.search import indexing
from natsbus.coordinator.service import background
from natsbus.coordinator.service.dispatch import Dispatcher
from natsbus.coordinator.service.leader import LeaderLease, Sighting
from natsbus.coordinator.service.migrating import migrate_if_due
from natsbus.coordinator.storage.jetstream import Store, StoreError
from natsbus.coordinator.storage.records import NewerFormat
from natsbus.coordinator.supervision import PREPARATIONS, SERVICES, cancellable, end, keep_running
from natsbus.importing import import_all
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import OLDEST_SERVER
from natsbus.settings import Settings
from natsbus.sites import Site
from natsbus.transport.connect import closing, dial_any, server_version

FLUSH_SECONDS = 1.5
OLDEST_IN_A_CLUSTER = (2, 10, 27)  # earlier ones have faults that let replicas drift apart

log = structlog.get_logger()


@dataclass(frozen=True)
class Endpoints:
    """Where a coordinator serves. On a hub the two connections have different rights."""

    store: Site
    front: Site
    disk: Path | None = None
    check: Callable[[], None] = lambda: None  # raises while the site must not be served, as during a restore
    heartbeat: Callable[[], None] = lambda: None  # called while it connects, stands by or holds the lease


class ServerTooOld(BusError):
    """Trying again would not help."""


async def coordinate(endpoints: Endpoints, settings: Settings) -> None:
    """Serve or stand by until cancelled."""
    import_all("natsbus.coordinator.handlers")
    holder = os.urandom(6).hex()
    sighting = Sighting()
    complaint = ""
    while True:
        endpoints.heartbeat()
        # In a task of its own: a task group that is failing would drop a cancellation meant for us.
        term = asyncio.create_task(_term(endpoints, settings, holder, sighting))
        try:
            await asyncio.wait([term])
        finally:
            await end(term, 2 * FLUSH_SECONDS)
        fatal = None
        try:
            term.result()
        except* (NewerFormat, ServerTooOld) as refusals:
            fatal = refusals.exceptions[0]  # raised below, since early Python 3.11 would wrap it in a group
        except* Exception as failures:
            failure = failures.exceptions[0]
            if str(failure) != complaint:
                expected = isinstance(failure, BusError | StoreError | errors.Error | OSError)
                log.warning("not serving", why=str(failure), exc_info=None if expected else failure)
            complaint = str(failure)
        if fatal:
            raise fatal from None
        await asyncio.sleep(0.1)


async def _term(endpoints: Endpoints, settings: Settings, holder: str, sighting: Sighting) -> None:
    lost = asyncio.Event()

    async def on_close() -> None:
        lost.set()

    async def until_lost() -> None:
        await lost.wait()
        raise StoreError("the connection ended")

    async with AsyncExitStack() as stack:
        urls = endpoints.store.urls
        connections = []
        for role, site in (("store", endpoints.store), ("front", endpoints.front)):
            options = {"name": f"natsbus coordinator {role}", "inbox_prefix": "_STORE", "closed_cb": on_close}
            url, connection = await dial_any(site, urls, **options)
            connections.append(await stack.enter_async_context(closing(connection)))
            urls = (url,)  # so that one node's loss ends both or neither
        endpoints.check()
        require_recent(server_version(connections[0]), settings.replicas)
        # An idle hub leaves its disk alone. Someone else's server may have no memory store.
        storage = "memory" if endpoints.disk and settings.replicas == 1 else "file"
        lease = LeaderLease(Store(connections[0], settings.replicas), holder, storage, endpoints.heartbeat)
        store = Store(connections[0], settings.replicas, endpoints.store, lambda: lease.held)
        rooms = RoomRegistry(endpoints.store.name, store, settings, endpoints.disk)
        stack.push_async_callback(_step_down, rooms, lease)
        async with asyncio.TaskGroup() as group:
            group.create_task(until_lost())
            standing_by = group.create_task(cancellable(indexing.purge_on_standby(rooms)))
            await lease.acquire(sighting)
            standing_by.cancel()
            group.create_task(lease.keep())
            await migrate_if_due(store, lease, connections[1], rooms.site, settings.home)
            await rooms.load()
            for prepare in PREPARATIONS:
                await prepare(rooms)
            log.info("serving", site=rooms.site, rooms=len(rooms.logs))
            for job in SERVICES:
                group.create_task(keep_running(job, rooms))
            dispatcher = Dispatcher(connections[1], rooms, holder, lambda: lease.held)
            # In the group's body: Python 3.11.2 leaves this task cancelled if a job fails after that.
            await cancellable(dispatcher.run())


async def _step_down(rooms: RoomRegistry, lease: LeaderLease) -> None:
    if lease.held and rooms.store.connection.is_connected:
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                if rooms.loaded:
                    await background.flush(rooms)
                await lease.release()


def require_recent(version: tuple[int, ...], replicas: int) -> None:
    oldest = OLDEST_IN_A_CLUSTER if replicas > 1 else OLDEST_SERVER
    if version < oldest:
        found, needed = (".".join(map(str, numbers)) for numbers in (version, oldest))
        problem = f"The server is nats-server {found}, which can lose confirmed messages here."
        raise ServerTooOld("unavailable", problem, f"Upgrade it to {needed} or newer.", cause="old_server")
