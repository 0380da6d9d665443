"""An index from an agent to its members in current rooms, so that no request's cost grows with history."""

from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.rules.state import Member

Key = tuple[str, str]  # a machine, and a name on it
Membership = tuple[LiveRoom, str]  # a room, and a member's name there


class Memberships:
    """A member is found by its own name, and by that of the agent whose alias or role name it is.

    A room that has ended drops out once nothing in it awaits the member. `LiveRoom.wake` puts it back.
    """

    def __init__(self) -> None:
        self._by_key: dict[Key, set[Membership]] = {}
        self._keys: dict[Membership, set[Key]] = {}

    def of(self, machine: str, name: str) -> list[Membership]:
        """The least recently active room comes first, so that a busy one cannot starve a quiet one."""
        for live, member in list(self._by_key.get((machine, name), ())):
            seat = live.seats[member]
            if seat.cursor.is_finished and not seat.waits:  # a wait that was open at the end is told of it
                self.remove(live, member)
        found = self._by_key.get((machine, name), ())
        return sorted(found, key=lambda each: (each[0].room.active_at, each[0].id, each[1]))

    def add(self, live: LiveRoom, member: Member) -> set[Key]:
        """Index a member as it is now, and give the keys that find it."""
        membership = live, member.name
        keys = {(member.machine, member.name), (member.machine, member.agent or member.name)}
        if self._keys.get(membership) != keys:
            self.remove(*membership)
            self._keys[membership] = keys
            for key in keys:
                self._by_key.setdefault(key, set()).add(membership)
        return keys

    def remove(self, live: LiveRoom, name: str) -> None:
        for key in self._keys.pop((live, name), ()):
            self._by_key[key].remove((live, name))
            if not self._by_key[key]:
                del self._by_key[key]
