"""Batches of messages, and reading by a mark."""

from natsbus.coordinator.gate.access import RoomAccess, handler
from natsbus.coordinator.replies import paging
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import compat_agent_bus as ops
from natsbus.protocol.seqs import before_last, is_skipped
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
    cursor, room, seq = access.cursor, access.room, op.seq
    if op.back and is_skipped(seq, room.gaps):  # such as one less than the first seq after a restore
        seq = min(before_last(0, seq, room.gaps), cursor.state.marked)
    if seq and not room.has_entry(seq):
        step = f"Give 0, or an entry's seq. The last is {room.head}."
        raise BusError("invalid", f"There is no entry {seq}.", step)
    cursor.set_mark(seq if op.back else max(seq, cursor.state.marked))
    if op.back and seq < cursor.seq:
        await cursor.rewind(seq)
    else:
        await cursor.advance(seq)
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
