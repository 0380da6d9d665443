"""A runner's name, and its place in the room that it was started for."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from filelock import FileLock, Timeout

from natsbus.client.bus import Bus
from natsbus.files import private_folder
from natsbus.protocol.entries import PERSON
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.protocol.ops.teams import ANY_ROLE
from natsbus.runners.choosing import settled


class OwnRoom(NamedTuple):
    bus: Bus  # acts as the member
    room: str
    name: str  # as the room spells it
    settled: set[int]  # the entries that others had dealt with before it came


@contextmanager
def free_name(bus: Bus, stem: str) -> Iterator[str]:
    """Hold the first of STEM, STEM-2 and so on that no runner here has, so that a restart gets the same."""
    folder = private_folder(bus.settings.home / "runners")
    for number in count(1):
        name = f"{stem}-{number}" if number > 1 else stem
        try:
            held = FileLock(folder / f"{digest(name)}.lock").acquire(blocking=False)
        except Timeout:
            continue
        with held:
            yield name
        return


async def join(bus: Bus, room_ref: str, role: str, next_role: str, model: str, unnamed: bool) -> OwnRoom:
    room = await bus.status(room_ref)
    roles = [each.role for each in room.team.roles] if room.team else []
    if role and not roles:
        raise BusError("invalid", f"{room.room} is a {room.kind}, not a team.", "Leave out --role.")
    for given, known in ((role, ["", *roles]), (next_role, [*roles, PERSON, ANY_ROLE])):
        if given not in known:
            raise BusError(
                "invalid", f"{given!r} is not a role here.", f"Use {', '.join(filter(None, known))}."
            )
    if role:  # which joins at the room's end, since a task carries its own context
        bus = bus.named((await bus.next_task(room.room, role, 0, unnamed=unnamed)).name)
    joined = await bus.join(room.room, model)
    return OwnRoom(bus, room.room, joined.name, settled(joined.entries))
