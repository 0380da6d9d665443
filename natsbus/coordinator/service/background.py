"""What happens off the path of any command: saving to KV, moving consumers, and the passing of time."""

import asyncio
from collections.abc import Awaitable, Callable

from natsbus.coordinator.files.store import FileStore
from natsbus.coordinator.rooms.registry import DirtyRooms, RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.service.timekeeping import Timekeeper
from natsbus.coordinator.storage.consumers import names_by_room
from natsbus.coordinator.storage.jetstream import BUCKETS, StoreError
from natsbus.coordinator.storage.layout import AGENTS
from natsbus.coordinator.supervision import attempt, service

SAVE_EVERY = 0.5  # seconds
MOVE_EVERY = 1.0

RoomJob = Callable[[LiveRoom], Awaitable[None]]


async def flush(rooms: RoomRegistry) -> None:
    """Write all that is owed, before the lease is given up."""
    await _visit(rooms, rooms.unsaved_seats, LiveRoom.save_seats)
    await _visit(rooms, rooms.unsaved, LiveRoom.save_state)
    await _visit(rooms, rooms.unmoved, LiveRoom.move_consumers)


@service
async def keep_buckets(rooms: RoomRegistry) -> None:
    await _keep(rooms, rooms.unsaved, LiveRoom.save_state, SAVE_EVERY)


@service
async def keep_seats(rooms: RoomRegistry) -> None:
    """Save seats apart from the rest, so that no cursor waits behind a long run of facts."""
    await _keep(rooms, rooms.unsaved_seats, LiveRoom.save_seats, SAVE_EVERY)


@service
async def keep_consumers(rooms: RoomRegistry) -> None:
    """Move consumers after their cursors. It starts from those that exist, since some may be unwanted."""
    for room_id, names in (await names_by_room(rooms.store)).items():
        if live := rooms.logs.get(room_id):
            live.consumers.adopt(names)
            rooms.unmoved.add(live)
    await _keep(rooms, rooms.unmoved, LiveRoom.move_consumers, MOVE_EVERY)


async def _keep(rooms: RoomRegistry, dirty: DirtyRooms, job: RoomJob, pause: float) -> None:
    while await dirty.waiting.wait():
        await asyncio.sleep(pause)
        dirty.waiting.clear()
        await _visit(rooms, dirty, job)


async def _visit(rooms: RoomRegistry, dirty: DirtyRooms, job: RoomJob) -> None:
    for room_id in list(dirty.rooms):
        live = dirty.rooms.pop(room_id)
        done = False
        try:
            done = await attempt(rooms, job.__name__, room_id, job(live))
        finally:
            if not done:
                dirty.add(live)


@service
async def watch_buckets(rooms: RoomRegistry) -> None:
    """End the term if a bucket has been deleted. The next term makes it again."""
    while await rooms.store_failed.wait():
        rooms.store_failed.clear()
        for name in (*BUCKETS, AGENTS):
            if not await rooms.store.exists(f"KV_{name}"):
                raise StoreError(f"the bucket {name} is gone")
        await asyncio.sleep(1)


@service
async def keep_time(rooms: RoomRegistry) -> None:
    await Timekeeper(rooms).run()


@service
async def keep_files(rooms: RoomRegistry) -> None:
    with rooms.services.running(FileStore(rooms)) as files:
        await files.run()
