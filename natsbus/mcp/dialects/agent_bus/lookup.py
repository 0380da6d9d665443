"""Finding topics as Agent Bus does: all of them at once, and closed ones by name."""

import unicodedata

from natsbus.mcp.dialects.dialect import ToolRun
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import PAGE_MAX
from natsbus.protocol.ops.overview import Rooms, RoomSummary
from natsbus.protocol.wire import split_room


async def rooms(run: ToolRun, subject: str = "", site: str = "") -> list[RoomSummary]:
    """The newest first. Activity reorders the pages, so they overlap and are merged."""
    found: dict[str, RoomSummary] = {}
    skip, more = 0, True
    while more:
        listed = await run.call(Rooms(all=True, subject=subject, skip=skip), site, page=PAGE_MAX)
        found |= {room.room: room for room in listed.rooms}
        skip, more = skip + max(1, len(listed.rooms) * 9 // 10), listed.more
    return sorted(found.values(), key=lambda room: room.opened_at, reverse=True)


async def topic_named(run: ToolRun, name: str, allow_closed: bool) -> RoomSummary:
    subject, site = split_room(unicodedata.normalize("NFC", name))
    topics = [room for room in await rooms(run, subject, site) if room.kind == "topic"] if subject else []
    for room in sorted(topics, key=lambda room: bool(room.closed_at)):
        if allow_closed or not room.closed_at:
            return room
    raise BusError("room_not_found", f"No {'' if allow_closed else 'open '}topic is called {name!r}.", "")
