"""Erasing a deleted room, its id included. The work may be interrupted anywhere and done again."""

from natsbus.coordinator.files.store import FileStore
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.service import indexing
from natsbus.coordinator.storage.layout import DELETING, STREAM, copy_subject, room_subject


async def erase_room(rooms: RoomRegistry, live: LiveRoom) -> None:
    """The record of the deletion goes last, since it is what tells a later term to carry on.

    It stays if the room's records were dropped without erasing, so that a retry learns of that.
    """
    if rooms.logs.get(live.id) is not live:  # an earlier run has finished
        return
    await _erase_contents(rooms, live)
    await indexing.purge(rooms)
    if not live.room.unerased:
        await rooms.retire_ids()
        await rooms.store.erase_all(STREAM, room_subject(live.id))
        rooms.forget(live)


async def _erase_contents(rooms: RoomRegistry, live: LiveRoom) -> None:
    store = rooms.store
    # Mark the room as being erased, so that a start or a backup does not trust a count of its records.
    rooms.copies.setdefault(live.id, set()).add(DELETING)
    await store.write(copy_subject(live.id, DELETING), b"")
    await live.log.erase_earlier_values()
    await live.log.facts.purge()
    await live.save_seats()
    await live.move_consumers()
    await store.erase_all(STREAM, room_subject(live.id), before=live.log.end.position)
    await rooms.services[FileStore].erase_room(live.id)
    for position in sorted(rooms.copies[live.id], reverse=True):
        await store.erase_all(STREAM, copy_subject(live.id, position))
    del rooms.copies[live.id]
