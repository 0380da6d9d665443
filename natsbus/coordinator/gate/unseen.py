"""The few things that are done to rooms which the caller may not see: erasing them, and taking rights away.

Nothing that is learnt of such a room may reach a result, not even that there is one.
"""

from collections.abc import Iterator

from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.protocol.ops.rooms import Delete
from natsbus.protocol.wire import split_room


def every_room(call: Call) -> Iterator[RoomAccess]:
    """All of the site's rooms, with other people's conversations."""
    return (RoomAccess(call, live) for live in call.rooms)


def unseen_rooms(call: Call) -> Iterator[RoomAccess]:
    return (RoomAccess(call, live) for live in call.rooms if not call.may_see(live))


def room_to_erase_unread(call: Call) -> RoomAccess | None:
    """The conversation of others whose whole id an owner has given to `delete`."""
    if not (isinstance(call.op, Delete) and call.is_owner):
        return None
    name, site = split_room(call.op.room)
    live = call.rooms.get(name) if site in ("", call.site) else None
    return RoomAccess(call, live) if live and not call.may_see(live) else None
