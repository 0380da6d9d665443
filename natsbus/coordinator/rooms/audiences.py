"""An index from a party to the rooms that it may see. `rules/audience.py` says what a party is."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.waits import Wakeups, party_key
from natsbus.rules.audience import SITE, audience_of
from natsbus.rules.people import People
from natsbus.rules.state import Room

# Which of a party's rooms. `closed` leaves out the archived ones, and `brought_in` has those that were not
# opened for it.
Selection = Literal["existing", "unended", "closed", "brought_in"]
Key = tuple[str, Selection]


class Audiences:
    """With this index, no request's cost grows with the conversations of other people."""

    def __init__(self, people: People, wakeups: Wakeups) -> None:
        self.version = 0  # grows whenever a machine may have come to count as other parties
        self._wakeups = wakeups
        self._rooms: defaultdict[Key, dict[str, LiveRoom]] = defaultdict(dict)
        self._keys: dict[str, tuple[Key, ...]] = {}  # by room
        people.on_change.append(self._follow_roster)

    def _follow_roster(self) -> None:
        self.version += 1
        self._wakeups.wake(party_key(SITE))

    def rooms(self, parties: Iterable[str], *selections: Selection) -> dict[str, LiveRoom]:
        """The rooms that any of these parties may see, by id."""
        found: dict[str, LiveRoom] = {}
        for party in sorted(parties):
            for selection in selections:
                found |= self._rooms.get((party, selection), {})
        return found

    def count(self, parties: Iterable[str]) -> int:
        """How many rooms these parties see, given that no room has two of them."""
        return sum(len(self._rooms.get((party, "existing"), ())) for party in parties)

    def index(self, live: LiveRoom) -> None:
        """Index a room as it is now. Those who watched it, and may no longer see it, are woken."""
        before, keys = self._keys.get(live.id, ()), _keys_of(live.room)
        if keys == before:
            return
        for key in set(before).difference(keys):
            del self._rooms[key][live.id]
            if not self._rooms[key]:
                del self._rooms[key]
            self._wakeups.wake(party_key(key[0]))
        for key in keys:
            self._rooms[key][live.id] = live
        if keys:
            self._keys[live.id] = keys
        else:
            del self._keys[live.id]


def _keys_of(room: Room) -> tuple[Key, ...]:
    if room.deleted:
        return ()
    selections: list[Selection] = ["existing"]
    if room.state != "archived":
        selections.append("closed" if room.ended else "unended")
    keys: list[Key] = [(party, selection) for party in audience_of(room) for selection in selections]
    return (*keys, *((party, "brought_in") for party in room.brought_in))
