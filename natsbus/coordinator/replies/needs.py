"""A room's needs, with the text that each is about."""

from datetime import datetime

from msgspec.structs import replace

from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.replies import paging
from natsbus.coordinator.replies.task_queries import listed
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops.person import Need
from natsbus.rules.needs import needs

EXCERPT = 6000  # bytes of a need's text


async def room_needs(access: RoomAccess, moment: datetime) -> list[Need]:
    if access.room.ended:
        return []
    handed = await listed(access, "needs_user") if access.room.work.needs_user else []
    found = list(needs(access.room, handed, access.attendance, moment, Hints("cli", access.ref)))
    subject = access.room.subject
    return [await _with_text(access, replace(need, room=access.ref, subject=subject)) for need in found]


async def _with_text(access: RoomAccess, need: Need) -> Need:
    if not need.seq:
        return need
    entry = await access.entry(need.seq)
    body = paging.cut(entry.body, EXCERPT)
    return replace(
        need, at=entry.at, sender=entry.sender, body=body, files=entry.files, truncated=body != entry.body
    )
