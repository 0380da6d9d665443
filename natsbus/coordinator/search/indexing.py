"""Asking the search index, and choosing the moments at which it catches up unasked."""

import asyncio
from contextlib import suppress
from time import monotonic

from natsbus.coordinator.gate.access import Call
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.search.index_messages import IndexRequest
from natsbus.coordinator.search.index_process import IndexProcess
from natsbus.coordinator.storage.jetstream import STREAM, StoreError
from natsbus.coordinator.supervision import service
from natsbus.coordinator.waits import ANYTHING, Waiter
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.search import Found, Search

LOOK_EVERY = 1  # seconds, while the bus is busy
QUIET_SECONDS = 20  # the index catches up after this much quiet
BUSY_SECONDS = 300  # or after this long without any
BACKLOG = 500  # records; fewer cost a query too little to be worth waking for

PURGE_ROUNDS = 10  # of a few seconds each, after which deleting the index is the quicker way
STANDBY_PURGE_EVERY = 120  # seconds


@service
async def keep_index(rooms: RoomRegistry) -> None:
    with rooms.services.running(IndexProcess(rooms)) as process:
        async with asyncio.TaskGroup() as group:
            group.create_task(process.run())
            process.discard_outdated()
            if rooms.deleted or rooms.copies or rooms.numbering.forgot_at:  # the index may have missed some
                await _purge(process, rooms.last_position)
            await _catch_up_now_and_then(rooms, process)


async def _catch_up_now_and_then(rooms: RoomRegistry, process: IndexProcess) -> None:
    indexed = position = 0
    indexed_at = moved_at = monotonic()
    while True:
        await asyncio.sleep(LOOK_EVERY)
        if rooms.last_position != position:
            position = rooms.last_position
            moved_at = monotonic()
        due = monotonic() > min(moved_at + QUIET_SECONDS, indexed_at + BUSY_SECONDS)
        if due and position - indexed >= BACKLOG:
            indexed, indexed_at = position, monotonic()
            try:
                await process.ask(IndexRequest(position))
                rooms.health.note_success("indexing")
            except BusError as error:
                rooms.health.note_failure("indexing", error)
        elif position - indexed < BACKLOG:
            waiter = Waiter()
            with rooms.wakeups.listening(waiter, ANYTHING):
                await waiter.sleep(monotonic() + 86400)
            indexed_at = monotonic()


async def purge(rooms: RoomRegistry) -> None:
    """Return once the index holds no trace of what has been deleted or redacted."""
    await _purge(rooms.services[IndexProcess], rooms.last_position)


async def _purge(process: IndexProcess, through: int) -> None:
    if not process.file.exists():
        return
    with suppress(BusError):
        for _ in range(PURGE_ROUNDS):
            if not (await process.ask(IndexRequest(through, purge=True))).partial:
                return
    process.discard()


async def purge_on_standby(rooms: RoomRegistry) -> None:
    """Keep purging the index that this machine has from an earlier term, while another one serves."""
    if rooms.disk and rooms.store.replicas == 1:
        return  # a single hub's coordinators share one
    purged = 0
    while True:
        await asyncio.sleep(STANDBY_PURGE_EVERY)
        process = IndexProcess(rooms)
        process.discard_outdated()
        with suppress(StoreError):
            if process.file.exists() and (end := (await rooms.store.state(STREAM))["last_seq"]) != purged:
                async with asyncio.TaskGroup() as group:
                    running = group.create_task(process.run())
                    await _purge(process, end)
                    running.cancel()
                purged = end


def _scope(call: Call) -> tuple[list[str] | None, list[str] | None]:
    """The ids of the rooms to search, or None for all, and the parties whose rooms to search as well."""
    if call.named_room:
        return [call.named_room.id], None
    if call.outsider or call.is_token:
        return [access.id for access in call.visible_rooms()], None
    if call.has_whole_site and call.count_rooms() == len(call.rooms.existing):
        return None, None
    return [access.id for access in call.rooms_brought_into()], sorted(call.viewer.sees)


async def query(call: Call, op: Search, senders: list[str] | None) -> Found:
    """Search the named room, or all that the caller may see, for what these senders, or any, wrote.

    The index never looks at another room's entries, so they change no hit, rank or `more`.
    """
    rooms, parties = _scope(call)
    ask = IndexRequest(
        through=call.rooms.last_position,
        search=op,
        rooms=rooms,
        parties=parties,
        senders=senders,
        page=call.request.page,
    )
    return await call.services[IndexProcess].ask(ask)
