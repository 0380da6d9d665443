"""A room's seats in the presence bucket, in groups, so that saving one cursor writes little.

The first group's key is the room's key, and any other's is `KEY.N`.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import count
from typing import NamedTuple, Protocol

import msgspec

from natsbus.coordinator.storage.jetstream import PRESENCE, Message, Store, bucket
from natsbus.coordinator.storage.records import FORMAT, PresenceValue, SeatValue, decode_unless_damaged

GROUP_SEATS = 16


class Savable(Protocol):
    def value(self) -> SeatValue: ...
    def version(self) -> Hashable: ...


class SavedSeat(NamedTuple):
    value: SeatValue
    head: int  # the room's last seq when its `unread` was counted


async def values_by_room(store: Store) -> dict[str, dict[int, Message]]:
    """The presence bucket, by room's key and group."""
    found: dict[str, dict[int, Message]] = {}
    for key, message in (await store.values(PRESENCE)).items():
        room, _, group = key.partition(".")
        if not group or group.isdecimal():
            found.setdefault(room, {})[int(group or 0)] = message
    return found


class SeatStore:
    __slots__ = ("_group_of", "_regrouped", "_room_key", "_saving", "_store", "_written")

    def __init__(self, store: Store, room_key: Callable[[], str]) -> None:
        self._store = store
        self._room_key = room_key  # which a room has only once it is opened
        self._group_of: dict[str, int] = {}  # by member
        self._written: dict[int, Hashable] = {}  # by group, the version that the bucket has, if known
        self._regrouped = False  # some seats are stored in another group than their own
        self._saving = asyncio.Lock()

    def load(self, values: Mapping[int, Message]) -> dict[str, SavedSeat]:
        """The saved seats by member. A damaged group gives none."""
        seats: dict[str, SavedSeat] = {}
        for group, message in sorted(values.items(), key=lambda item: item[1].position):
            self._written[group] = None
            if not (saved := decode_unless_damaged(message.data, PresenceValue)):
                self._store.health.note_bad_value(PRESENCE, self._key(group))
                continue
            for index, (name, value) in enumerate(saved.members.items()):
                seats[name] = SavedSeat(value, saved.head)
                if index < GROUP_SEATS:
                    self._group_of[name] = group
                else:  # natsbus 0.1 kept all seats in one value
                    self._group_of.pop(name, None)
                    self._regrouped = True
        return seats

    async def save(self, seats: Mapping[str, Savable], head: Callable[[], int], only: str = "") -> None:
        """Write the groups that have changed, or just the one with the member `only`."""
        async with self._saving:
            if seats.keys() != self._group_of.keys():
                self._assign(seats)
            groups = {0, *self._written, *self._group_of.values()}
            if only in self._group_of and not self._regrouped:
                groups = {self._group_of[only]}
            for group in sorted(groups, reverse=True):  # a seat reaches its new group before it leaves 0
                names = [name for name, own in self._group_of.items() if own == group and name in seats]
                await self._write(group, {name: seats[name] for name in names}, head())
            self._regrouped = False

    async def purge(self) -> None:
        async with self._saving:
            for group in {0, *self._written}:
                await self._store.purge(*bucket(PRESENCE, self._key(group)))

    async def _write(self, group: int, seats: dict[str, Savable], head: int) -> None:
        version = (head, *((name, seat.version()) for name, seat in seats.items())) if seats else ()
        if version != self._written.get(group):
            value = PresenceValue(FORMAT, head, {name: seat.value() for name, seat in seats.items()})
            self._written[group] = None
            await self._store.write(bucket(PRESENCE, self._key(group))[1], msgspec.json.encode(value))
            self._written[group] = version

    def _assign(self, names: Iterable[str]) -> None:
        """Put each new member in the first group that has space, and forget those who have left."""
        known = self._group_of
        self._group_of = {name: known[name] for name in names if name in known}
        sizes = Counter(self._group_of.values())
        for name in names:
            if name not in known:
                group = self._group_of[name] = next(n for n in count() if sizes[n] < GROUP_SEATS)
                sizes[group] += 1

    def _key(self, group: int) -> str:
        return f"{self._room_key()}.{group}" if group else self._room_key()
