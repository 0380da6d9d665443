"""Waiting for entries."""

from typing import cast

from natsbus.coordinator.gate.access import Call, RoomAccess, handler
from natsbus.coordinator.replies import next_steps, paging
from natsbus.coordinator.replies.task_queries import task_for
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import talk as ops
from natsbus.protocol.ops.talk import WaitStatus
from natsbus.rules import members


@handler
async def wait(call: Call, op: ops.Wait) -> ops.Delivery:
    if call.named_room:
        return await _wait_in(call.named_room, op)
    if op.seen is not None:
        raise BusError("invalid", "`seen` belongs to one room.", "Name the room, or leave `seen` out.")
    return await _wait_everywhere(call, op)


async def _wait_in(access: RoomAccess, op: ops.Wait) -> ops.Delivery:
    call = access.call
    if access.joins:
        await access.commit(members.resumed)
    proved = await access.cursor.prove(op.seen)
    while True:
        access.park("entries")
        if delivery := await _due(access, access.cursor.seq if op.seen is None else proved, op):
            return delivery
        if not await call.sleep():
            break
    status: WaitStatus = "superseded" if call.waiter.ended else _why_quiet(access)
    return next_steps.delivery(access, status, paging.Page([], access.cursor.skip_others(proved), more=False))


async def _wait_everywhere(call: Call, op: ops.Wait) -> ops.Delivery:
    call.listen_for_mail()
    while True:
        for access in call.own_rooms():
            if access.is_member:  # still, since the room before it may have been read from the store
                access.park("entries")
                if delivery := await _due(access, access.cursor.seq, op):
                    await access.choose()  # so that the `seen` of this result comes back to this member
                    return delivery
        if not await call.sleep():
            break
    if call.waiter.ended:
        return ops.Delivery("superseded", "", [], 0, next=next_steps.superseded(call))
    again = f"Run {Hints('cli', '', call.name)('poll')}." if call.request.view == "cli" else "Wait again."
    return ops.Delivery("timeout", "", [], 0, next=f"Nothing came. {again}")


async def _due(access: RoomAccess, after: int, op: ops.Wait) -> ops.Delivery | None:
    page = await paging.deliver(access, after, op.limit, own_only=op.own_only)
    room = access.room
    if page.entries:
        return next_steps.delivery(access, status_of(access, page.entries), page)
    if access.is_member and task_for(access):
        return next_steps.delivery(access, "task", page)
    if room.ended and op.room and page.seen == room.head:
        return next_steps.delivery(access, cast(WaitStatus, room.state), page)
    return None


def status_of(access: RoomAccess, entries: list[Entry]) -> WaitStatus:
    last = entries[-1]
    if any(entry.kind not in ("vote", "notice") for entry in entries):
        return "message"
    if access.room.ended:
        return "closed"
    if last.kind == "vote":
        return "close_proposed" if last.type == "close" else "extend_proposed"
    return "paused" if last.type == "paused" else "notice"


def _why_quiet(access: RoomAccess) -> WaitStatus:
    room, name = access.room, access.name
    if room.state == "paused":
        return "paused"
    if room.is_conversation:  # nobody is expected to say more
        return "timeout"
    if room.members.keys() <= {name}:
        return "awaiting_counterpart"
    return "counterpart_stale" if set(access.attendance.present(room)) <= {name} else "timeout"
