"""Migrating the store at the start of a term, and telling callers meanwhile how far that has come."""

import asyncio
from contextlib import suppress
from pathlib import Path

import structlog
from msgspec import json
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from natsbus.coordinator.service.dispatch import sender_of
from natsbus.coordinator.service.leader import LeaderLease
from natsbus.coordinator.storage.errors import translated
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.transfer import migration
from natsbus.coordinator.transfer.progress import Progress
from natsbus.files import private_folder
from natsbus.protocol.errors import BusError

RETRY_SECONDS = 3  # before another try, since each may read the whole store

log = structlog.get_logger()


async def migrate_if_due(store: Store, lease: LeaderLease, front: Client, site: str, folder: Path) -> None:
    if not await migration.is_due(store):
        return
    progress = Progress(lambda line: log.info("migrating", progress=line))
    progress.begin("Starting")
    step = "It serves again by itself."

    async def turn_away(message: Msg) -> None:
        problem = f"Site {site} is migrating its store. {progress.line}."
        refusal = BusError("unavailable", problem, step, cause="no_coordinator")
        if sender_of(message):
            with suppress(errors.Error):
                await front.publish(message.reply, json.encode(refusal.document()))

    with translated():
        commands = await front.subscribe(f"natsbus.cmd.{site}.>", cb=turn_away)
    try:
        await migration.Migration(store, private_folder(folder), progress, lease.holder, lease.is_gone).run()
    except Exception as error:
        progress.begin(f"That has failed, and will be tried again: {str(error).rstrip('.')}")
        step = error.next if isinstance(error, BusError) else "See its coordinator's log."
        await asyncio.sleep(RETRY_SECONDS)
        raise
    finally:
        with suppress(errors.Error):
            await commands.drain()  # type: ignore[no-untyped-call]
