"""Rereading, and moving a cursor by hand."""

from msgspec.structs import replace

from natsbus.coordinator.gate.access import RoomAccess, handler
from natsbus.coordinator.replies import paging
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import talk as ops


@handler
async def ack(access: RoomAccess, op: ops.Ack) -> ops.CursorPosition:
    await access.cursor.acknowledge(op.seen, op.ahead)
    return await _saved_cursor(access)


@handler
async def rewind(access: RoomAccess, op: ops.Rewind) -> ops.CursorPosition:
    cursor = access.cursor
    if op.seq > cursor.skip_others(cursor.seq):
        problem = f"Your cursor is at {cursor.seq}, and a rewind never skips what is unread."
        raise BusError("invalid", problem, f"Read on with {access.hint('wait', seen=cursor.seq)}.")
    await cursor.rewind(op.seq)
    return await _saved_cursor(access)


async def _saved_cursor(access: RoomAccess) -> ops.CursorPosition:
    cursor = access.cursor
    await cursor.save()
    step = f"Read on with {access.hint('wait', seen=cursor.seq)}."
    return ops.CursorPosition(access.ref, cursor.seq, cursor.unread, next=step)


@handler
async def recap(access: RoomAccess, op: ops.Recap) -> ops.Transcript:
    def from_offset(entry: Entry) -> Entry:
        resumed = op.offset and entry.seq == op.after + 1
        return replace(entry, body=entry.body[op.offset :], offset=op.offset) if resumed else entry

    entries, seen, more = await paging.read(access, op.after, from_offset, op.limit)
    rest = {"after": seen}  # where the next page starts
    if entries and (last := entries[-1]).truncated:
        rest = {"after": last.seq - 1, "offset": last.offset + len(last.body)}
        more = True
    if access.is_member:
        seen = access.cursor.note_recap(op.after, seen)
    return ops.Transcript(
        room=access.ref,
        entries=entries,
        seen=seen,
        head=access.room.head,
        more=more,
        after=rest["after"],
        offset=rest.get("offset", 0),
        next=f"Go on with {access.hint('recap', **rest)}." if more else "That is all of it.",
    )
