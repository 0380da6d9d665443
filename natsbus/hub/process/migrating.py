"""Migrating a single hub's store before its server starts. Elsewhere the coordinator does that."""

import asyncio

import structlog
from msgspec.structs import replace

from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.records import FORMAT
from natsbus.coordinator.transfer.migration import Migration
from natsbus.coordinator.transfer.progress import Progress
from natsbus.hub.auth import roster
from natsbus.hub.layout import Hub
from natsbus.hub.process.private_server import private_store
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings
from natsbus.system import sync_folder

TRIES = 3

log = structlog.get_logger()


async def migrate_if_due(hub: Hub, settings: Settings) -> None:
    identity = hub.identity()
    if not identity or identity.nodes or identity.restoring or identity.store_format >= FORMAT:
        return
    roster.load_copy(hub)  # which refuses the hub of a later release
    for tries_left in reversed(range(TRIES)):
        try:
            await _migrate(hub, settings)
            break
        except (StoreError, OSError) as error:
            log.warning("the migration failed", why=str(error))
            if not tries_left:
                problem = f"The store could not be migrated to format {FORMAT}: {error}. Nothing is lost."
                fix = f"Check the disk and {hub.logs / 'hub.log'}. The next start tries again."
                raise BusError("unavailable", problem, fix, cause="store") from None
    roster.stop_earlier_releases(hub)
    hub.save_identity(replace(identity, store_format=FORMAT))


async def _migrate(hub: Hub, settings: Settings) -> None:
    async def secure() -> None:
        await asyncio.to_thread(sync_folder, hub.store)
        roster.stop_earlier_releases(hub)

    def say(line: str) -> None:
        hub.progress.write_text(f"Migrating the hub's store. {line}")

    async with private_store(hub, settings) as store:
        await Migration(store, hub.folder, Progress(say), secure=secure).run()
    await asyncio.to_thread(sync_folder, hub.store)
