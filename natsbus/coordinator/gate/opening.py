"""Opening a room: choosing its id, and writing its log's first record."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.rooms.room import LiveRoom, now
from natsbus.files import shipped
from natsbus.jobs import without_job
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.rooms import Open
from natsbus.rules import lifecycle
from natsbus.rules.audience import SITE
from natsbus.rules.events import Event, RoomOpened
from natsbus.rules.kinds import Kind, parse_kinds
from natsbus.rules.state import Room
from natsbus.settings import Settings

# Read once, since the installation may be upgraded or deleted under a running hub.
SHIPPED_KINDS = parse_kinds((shipped("config") / "kinds.toml").read_bytes(), "kinds.toml")


def load_kinds(settings: Settings, wanted: str) -> dict[str, Kind]:
    """Read at each open, so that a new team needs no restart. A broken file stops only unknown kinds."""
    own = sorted(file for file in settings.home.glob("teams/*") if file.suffix.lower() == ".toml")
    kinds = dict(SHIPPED_KINDS)
    faults = []
    for file in own:
        try:
            kinds |= parse_kinds(file.read_bytes(), str(file))
        except BusError as fault:
            faults.append(fault)
    if faults and wanted.strip().lower() not in kinds:
        raise faults[0]
    return kinds


async def find_or_open(call: Call, op: Open) -> RoomAccess:
    """Open a room, or give the one that an earlier try opened, or the open topic of that name."""
    async with call.rooms.opening:
        return RoomAccess(call, await _find_or_open(call, op))


async def _find_or_open(call: Call, op: Open) -> LiveRoom:
    rooms = call.rooms
    earlier = rooms.opened_by.get(call.command_id)  # by any other try, even a later one that overtook this
    if earlier and not earlier.room.deleted:
        return earlier
    name = call.name and call.actor.name  # which refuses a bad name before anything is stored
    opener = (name, call.machine) if name and call.request.joins_opened else None
    own_token = () if SITE in call.viewer.sees else (call.viewer.token,)
    kinds = load_kinds(rooms.settings, op.kind)
    for event in lifecycle.openings(op, kinds, rooms.site, rooms.numbering, call.command_id, now()):
        by_name = event.kind.named and not op.new
        topics = rooms.topics(event.subject) if by_name else []
        if topics and not topics[0].room.ended:
            return _own_topic(call, topics[0])
        live = rooms.with_id(event.id)
        if not live.log.room:
            call.require_space()
            await _open_unless_taken(live, replace(event, opener=opener, brought_in=own_token))
        is_own = live.room.opened_by == call.command_id and not live.room.deleted
        if is_own:
            return live
        if by_name and not live.room.ended:
            return _own_topic(call, live)
    raise AssertionError("there is always another id")


def _own_topic(call: Call, live: LiveRoom) -> LiveRoom:
    """A second topic of the name would take the posts that are meant for the first."""
    if not call.may_see(live):
        grant = f"`natsbus grant {without_job(call.machine)} TOPIC`"
        fix = f"Choose another name, or have {call.person} run {grant}."
        raise BusError("forbidden", "This token has not been given the topic of that name.", fix)
    return live


async def _open_unless_taken(live: LiveRoom, event: RoomOpened) -> None:
    def decide(room: Room | None, _: Mapping[str, Any]) -> tuple[list[Event], Room, None]:
        return ([], room, None) if room else ([event], event.room(), None)

    await live.log.commit(event.by, decide)
