"""Batches of messages, and reading by a mark."""

from natsbus.coordinator.replies import paging
from natsbus.coordinator.rooms.access import RoomAccess, handler
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import compat_agent_bus as ops
from natsbus.rules import compat_agent_bus


def _pin_mark(access: RoomAccess) -> None:
    """Give the member a mark if it has none, before its own messages carry its cursor past them."""
    access.cursor.set_mark(access.cursor.state.marked)


@handler
async def send_all(access: RoomAccess, op: ops.SendAll) -> ops.SentAll:
    _pin_mark(access)
    sent = [
        ops.Posting(await access.entry(posted.seq), posted.duplicate)
        for posted in await access.commit(compat_agent_bus.send_all, op)
    ]
    return ops.SentAll(access.ref, sent, access.cursor.state.marked, next="They are stored.")


@handler
async def follow(access: RoomAccess, op: ops.Follow) -> ops.Followed:
    _pin_mark(access)
    had_ended = access.room.ended
    while True:
        access.park("entries")
        page = await _page(access, op)
        just_ended = access.room.ended and not had_ended
        if page.entries or just_ended or not await access.call.sleep():
            break
    return ops.Followed(
        room=access.ref,
        state=access.room.state,
        entries=page.entries,
        more=page.more,
        mark=access.cursor.state.marked,
        next="Set your mark to the last of these." if page.entries else "Nothing is new.",
    )


async def _page(access: RoomAccess, op: ops.Follow) -> paging.Page:
    name, cursor = access.name, access.cursor
    proved = cursor.seq
    by_vote = access.room.kind.closes_by != "member"

    def select(entry: Entry) -> Entry | None:
        if entry.sender == name:
            return entry if op.own and entry.kind == "message" else None
        # Where any member closes the room, the result's `state` says all that these two entries do.
        closing = (entry.kind, entry.type) in (("vote", "close"), ("notice", "closed"))
        return entry if entry.seq > proved and entry.is_for(name) and (by_vote or not closing) else None

    after = cursor.state.marked if op.own else cursor.skip_others(proved)
    page = await paging.read(access, after, select, op.limit)
    if not page.entries:
        await cursor.advance(page.seen)
    return page


@handler
async def mark(access: RoomAccess, op: ops.Mark) -> ops.Marked:
    cursor, head = access.cursor, access.room.head
    if op.seq and not access.room.has_entry(op.seq):
        raise BusError(
            "invalid", f"There is no entry {op.seq}.", f"Give 0, or an entry's seq. The last is {head}."
        )
    cursor.set_mark(op.seq if op.back else max(op.seq, cursor.state.marked))
    if op.back and op.seq < cursor.seq:
        await cursor.rewind(op.seq)
    else:
        await cursor.advance(op.seq)
    await cursor.save()
    return ops.Marked(access.ref, cursor.state.marked, next="Read on from there.")


@handler
async def marks(access: RoomAccess, op: ops.Marks) -> ops.Readers:
    readers = [
        ops.Reader(access.call.shown(name), seat.cursor.state.marked, seat.silence)
        for name, seat in access.seats.items()
    ]
    readers.sort(key=lambda reader: reader.idle_seconds)
    return ops.Readers(access.ref, readers, next="A member that waits is not idle.")
