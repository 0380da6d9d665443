"""The person's overview. It keeps no state, so it costs nothing while nobody watches."""

import asyncio
from datetime import datetime
from time import monotonic

from natsbus.coordinator.gate.access import Call, RoomAccess, handler, now
from natsbus.coordinator.gate.opening import load_kinds
from natsbus.coordinator.handlers.overview import summary
from natsbus.coordinator.replies import paging
from natsbus.coordinator.replies.needs import room_needs
from natsbus.protocol.ops import person as ops
from natsbus.protocol.wire import split_room
from natsbus.rules import asks, stuck
from natsbus.rules.blocked import blocked_needs
from natsbus.rules.needs import stalled

GATHER = 0.1  # seconds between two looks at the rooms, however often they change
GATHER_PER_ROOM = 0.0005  # so that watching takes no larger a share of a larger site


@handler
async def changes(call: Call, op: ops.Changes) -> ops.News:
    call.listen_for_changes()
    while True:
        await asyncio.sleep(min(GATHER + GATHER_PER_ROOM * len(op.known), call.deadline - monotonic()))
        news = await _news(call, op)
        if news.changed or news.gone or call.waiter.ended or monotonic() >= call.deadline:
            return news
        await call.sleep()


async def _news(call: Call, op: ops.Changes) -> ops.News:
    if call.named_room:
        call.named_room.check()
        rooms = [call.named_room]
    else:
        rooms = call.unarchived_rooms()
    watched = {access.ref: access for access in rooms}
    if op.archived:
        others = (call.room_with_id(split_room(room)[0]) for room in op.known if room not in watched)
        watched |= {access.ref: access for access in others if access and not access.room.deleted}
    gone = [room for room in op.known if room not in watched]
    moment = now()
    changed = paging.Rows[ops.RoomNews](call)
    for room, access in watched.items():
        fingerprint = _fingerprint(access, moment)
        if fingerprint != op.known.get(room) and not access.room.deleted:
            row = ops.RoomNews(fingerprint, summary(access), await room_needs(access, moment))
            if not changed.take(row):
                break
    return ops.News(changed.taken, gone, changed.more, next="Ask again with each room's mark.")


def _fingerprint(access: RoomAccess, moment: datetime) -> str:
    """Hash all that a view shows of a room. A new coordinator hashes otherwise, and so tells it all again."""
    seats = [(seat.presence(), seat.cursor.seq) for seat in access.seats.values()]
    causes = [each.cause for each in stuck.find_all(access.room, access.attendance, moment).values()]
    causes += [need.id + need.body for need in blocked_needs(access.room, access.attendance, moment)]
    causes += [f"{ask.seq} {ask.agent}" for ask in asks.overdue(access.room, moment)]
    versions = access.version, access.call.people.version  # a move gives needs to another person
    return f"{hash((versions, *seats, *causes, *stalled(access.room, access.attendance, moment))):x}"


@handler
async def list_needs(call: Call, op: ops.Needs) -> ops.NeedList:
    moment = now()
    found = [
        need for access in call.unended_rooms() for need in await room_needs(access, moment, everyones=op.all)
    ]
    found.sort(key=lambda need: need.at)
    rows, more = paging.fitting(call, found[op.skip :])
    step = "Each one's `next` answers it." if rows else "Nothing needs you."
    return ops.NeedList(rows, more, next=step)


@handler
async def kinds(call: Call, op: ops.Kinds) -> ops.KindList:
    rows = [
        ops.KindView(kind.name, kind.description, kind.hard_cap, kind.soft_cap, list(kind.roles))
        for kind in load_kinds(call.settings, "chat").values()
    ]
    return ops.KindList(rows, next=f"Open one with {call.hint('open', 'SUBJECT', kind='KIND')}.")
