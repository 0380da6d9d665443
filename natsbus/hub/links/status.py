"""The state of each link, found by sending a request over it. Presence learns of each finding."""

import asyncio
import os
from contextlib import suppress
from time import monotonic

from msgspec import DecodeError, json
from nats import errors

from natsbus.coordinator.gate.access import Call, now
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.supervision import service
from natsbus.hub.auth.roster import Grant, Remote, Roster, load_copy
from natsbus.hub.layout import Hub
from natsbus.protocol.ops.links import Links
from natsbus.protocol.ops.machines import LinkStatus
from natsbus.protocol.ops.overview import RoomList, Rooms
from natsbus.protocol.wire import Request, command_subject, inbox_prefix
from natsbus.rules.audience import SITE

PROBE_SECONDS = 1.5
WATCH_SECONDS = 5


@service
async def watch_links(rooms: RoomRegistry) -> None:
    """Probe the links, so that the members behind one that is down count as offline."""
    call = Call(rooms, Request("links"), Links(), rooms.site, "links")
    while not rooms.settings.url:
        if any(live.room.shared_with for live in rooms.unended.values()):
            await link_statuses(call, load_copy(Hub(rooms.settings.home)))
        await asyncio.sleep(WATCH_SECONDS)


async def link_statuses(call: Call, roster: Roster) -> list[LinkStatus]:
    known: dict[str, Grant | Remote] = {**roster.inbound, **roster.remotes}
    return await asyncio.gather(*(_status(call, site, known[site]) for site in sorted(known)))


async def _status(call: Call, site: str, link: Grant | Remote) -> LinkStatus:
    shared = [access.id for access in call.unarchived_rooms() if site in access.room.shared_with]
    status = LinkStatus(
        site=site, state="down", dials=isinstance(link, Remote), rooms=shared, since=link.since
    )
    probed_at = monotonic()
    if isinstance(link, Grant) and not link.key:
        status.state = "invited" if link.state(now()) == "invited" else "expired"
    elif offered := await _shared_rooms(call, site):
        status.state, status.their_rooms = "up", [room.room for room in offered.rooms]
        if SITE not in call.viewer.sees:  # a token that has only its own rooms
            status.their_rooms = []
    call.rooms.judge.note_link(site, is_up=status.state == "up", probed_at=probed_at)
    return status


async def _shared_rooms(call: Call, site: str) -> RoomList | None:
    """The rooms that a linked site shares with this one, or None if it does not answer."""
    connection = call.rooms.store.connection
    here = call.site
    nonce = os.urandom(8).hex()
    with suppress(errors.Error, DecodeError):
        inbox = await connection.subscribe(f"{inbox_prefix(here, call.machine)}.{nonce}")
        try:
            subject = command_subject(site, here, call.machine, Rooms.verb)
            await connection.publish(subject, json.encode(Request(nonce)), inbox.subject)
            return json.decode((await inbox.next_msg(PROBE_SECONDS)).data, type=RoomList)
        finally:
            await inbox.unsubscribe()
    return None
