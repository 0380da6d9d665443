"""Replaying a room's records, also where some of them are lost."""

from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from natsbus.coordinator.storage.records import Record
from natsbus.protocol.entries import SYSTEM, Entry
from natsbus.protocol.names import is_conversation_id
from natsbus.protocol.seqs import Gaps, runs_between, seqs_between
from natsbus.rules.audience import FIRST_PERSON
from natsbus.rules.events import EntryPosted, RoomOpened, apply
from natsbus.rules.kinds import Kind
from natsbus.rules.state import Room

UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)


def lost_entry(seq: int, at: datetime | None) -> Entry:
    """The notice that stands in for an entry whose record is damaged."""
    body = f"Entry {seq} is lost: its record in the hub's store is damaged. Ask its sender to repeat it."
    return Entry(seq=seq, kind="notice", sender=SYSTEM, at=at or UNKNOWN_TIME, body=body, type="lost")


def describe_loss(first: int, last: int, gaps: Gaps = ()) -> str:
    """Name the entries that went with some records."""
    runs = runs_between(first - 1, last, gaps)
    named = (f"entry {run[0]}" if len(run) == 1 else f"entries {run[0]} to {run[-1]}" for run in runs)
    return " and ".join(named) or f"a change after entry {min(first - 1, last)}"


def replayed(room_id: str, room: Room | None, record: Record) -> Room:
    """The room after a record. An event that depends on a lost one is skipped, but its entry counts."""
    events = record.events()
    room = record.checkpoint or room
    if events and isinstance(events[0], RoomOpened):
        room = events[0].room()
    elif not room:
        # Whose a conversation was is lost, so only the person who has the hub's files anyway sees it.
        parties = (FIRST_PERSON,) if is_conversation_id(room_id) else ()
        room = RoomOpened(
            room_id, room_id, Kind("recovered"), room_id, datetime.now(UTC), parties=parties
        ).room()
    for seq in seqs_between(room.head, record.first_seq - 1, record.gaps):
        room = EntryPosted(lost_entry(seq, room.active_at)).apply(room)
    for event in events:
        if isinstance(event, EntryPosted) and event.entry.sender not in room.members:
            event = replace(event, seen=0)
        with suppress(LookupError):
            room = apply(room, event)
    if (room.head, room.gaps) != (record.head, record.gaps):
        room = replace(room, head=record.head, gaps=record.gaps)
    return room
