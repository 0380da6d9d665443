"""The topic that holds a repository's packets. It has the folder's name, and knows its repository."""

from itertools import count
from pathlib import Path

import msgspec

from natsbus.client.bus import Bus
from natsbus.client.repository import identify, is_clone_of, name_of
from natsbus.packets.mirror import read_log
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.claims import Repository
from natsbus.protocol.ops.overview import RoomStatus
from natsbus.protocol.ops.packets import SendPacket
from natsbus.rules.packet_format import document, read_packet

METADATA_KEY = "natsbus_repository"


async def find_topic(bus: Bus, root: Path, *, to_write: bool) -> str:
    """Give the room's id, and open the topic if there is none.

    An unrelated repository may have the same folder name. The later one then uses NAME-2, and so on.
    """
    bus = bus.with_traits(sliced=False, joins_opened=False)  # a sliced status has no metadata
    bus.room_prefixes = False
    folder = (await name_of(root)).replace("@", "-") or "packets"
    for number in count(1):
        name = folder if number == 1 else f"{folder}-{number}"
        found = await _status(bus, name) or await _open(bus, name, root)
        if await _belongs_to(found, root, bus.settings.home):
            break
    if to_write and found.state in ("closed", "archived"):
        return await _carry_over(bus, found, root)
    return found.room


async def _status(bus: Bus, name: str) -> RoomStatus | None:
    """The open topic of that name, or else the latest that has ended."""
    try:
        found = await bus.status(name)
    except BusError as error:
        if error.code != "room_not_found":
            raise
        return None
    return found if found.kind == "topic" else None


async def _open(bus: Bus, name: str, root: Path) -> RoomStatus:
    repository = await identify(root, bus.settings.home)
    metadata = {METADATA_KEY: msgspec.to_builtins(repository)} if repository else None
    return await bus.status((await bus.open(name, "topic", metadata=metadata)).room)


async def _belongs_to(topic: RoomStatus, root: Path, home: Path) -> bool:
    """A topic that was opened by hand names no repository, and serves any."""
    try:
        named = msgspec.convert((topic.metadata or {}).get(METADATA_KEY), Repository)
    except msgspec.ValidationError:
        return True
    return await is_clone_of(named, root, home)


async def _carry_over(bus: Bus, ended: RoomStatus, root: Path) -> str:
    """Open the topic again with its packets, so that those which were pending still are."""
    room = (await _open(bus, ended.subject, root)).room
    for packet in (await read_log(bus, ended.room)).packets:
        await bus.call(SendPacket(room, read_packet(document(packet))))
    return room
