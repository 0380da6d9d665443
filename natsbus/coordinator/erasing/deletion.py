"""Erasing a deleted room, its id included. The work may be interrupted anywhere and done again."""

from natsbus.coordinator.files.store import FileStore
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.search import indexing
from natsbus.coordinator.storage.erase import erase_all
from natsbus.coordinator.storage.layout import DELETING, STREAM, copy_subject, room_subject
from natsbus.coordinator.storage.log_reader import read_records
from natsbus.rules import redaction
from natsbus.rules.events import EntryPosted, RoomOpened
from natsbus.rules.repeats import ErasedText

TEXTS_AT_ONCE = 64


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
        await erase_all(rooms.store, STREAM, room_subject(live.id))
        rooms.forget(live)


async def _erase_contents(rooms: RoomRegistry, live: LiveRoom) -> None:
    store = rooms.store
    # Mark the room as being erased, so that a start or a backup does not trust a count of its records.
    rooms.copies.setdefault(live.id, set()).add(DELETING)
    await store.write(copy_subject(live.id, DELETING), b"")
    await _erase_repeats(rooms, live)
    await live.log.erase_earlier_values()
    await live.log.facts.purge()
    await live.save_seats()
    await live.move_consumers()
    await erase_all(store, STREAM, room_subject(live.id), before=live.log.end.position)
    await rooms.services[FileStore].erase_room(live.id)
    for position in sorted(rooms.copies[live.id], reverse=True):
        await erase_all(store, STREAM, copy_subject(live.id, position))
    del rooms.copies[live.id]


async def _erase_repeats(rooms: RoomRegistry, live: LiveRoom) -> None:
    """Erase each `about` that repeats the room's subject or an entry. It reads the room once."""
    if not any(agent.listing.about for agent in rooms.directory):
        return
    texts: set[str] = set()
    async for _, record, _ in read_records(rooms.store, live.id):
        for event in record.events() if record else ():
            if isinstance(event, RoomOpened):
                texts.add(event.subject)
            elif isinstance(event, EntryPosted):
                texts |= redaction.texts_of(event.entry)
        if len(texts) >= TEXTS_AT_ONCE:
            await rooms.directory.erase_repeats(ErasedText(texts))
            texts.clear()
    await rooms.directory.erase_repeats(ErasedText(texts))
