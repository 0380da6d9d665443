"""All of a site's rooms, for as long as one coordinator holds the lease."""

import asyncio
import gc
from bisect import insort
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from natsbus.coordinator.consent import Consent
from natsbus.coordinator.directory import Directory
from natsbus.coordinator.rooms.audiences import Audiences
from natsbus.coordinator.rooms.memberships import Memberships
from natsbus.coordinator.rooms.presence import Judge
from natsbus.coordinator.rooms.room import LiveRoom, now
from natsbus.coordinator.storage import site_value
from natsbus.coordinator.storage.entry_cache import EntryCache
from natsbus.coordinator.storage.jetstream import ROOMS, Message, Store, StoreError
from natsbus.coordinator.storage.layout import split_copy
from natsbus.coordinator.storage.log_scan import LogScan
from natsbus.coordinator.storage.records import FORMAT, RoomValue, SiteValue, decode_unless_damaged
from natsbus.coordinator.storage.seat_store import values_by_room
from natsbus.coordinator.waits import Wakeups
from natsbus.protocol.people import os_user
from natsbus.rules.conversations import id_parts
from natsbus.rules.numbering import Numbering
from natsbus.rules.people import People
from natsbus.settings import Settings

LOADED_AT_ONCE = 200

T = TypeVar("T")


class DirtyRooms:
    """Rooms that a background job has yet to visit."""

    def __init__(self) -> None:
        self.rooms: dict[str, LiveRoom] = {}
        self.waiting = asyncio.Event()

    def add(self, live: LiveRoom) -> None:
        self.rooms[live.id] = live
        self.waiting.set()


class RunningServices:
    """What background services keep for others to use, such as the file store, by its class."""

    def __init__(self) -> None:
        self._by_class: dict[type, Any] = {}

    def __getitem__(self, wanted: type[T]) -> T:
        if wanted not in self._by_class:
            raise StoreError(f"the {wanted.__name__} is being started again")
        found: T = self._by_class[wanted]
        return found

    @contextmanager
    def running(self, service: T) -> Iterator[T]:
        self._by_class[type(service)] = service
        try:
            yield service
        finally:
            del self._by_class[type(service)]


class RoomRegistry:
    def __init__(self, site: str, store: Store, settings: Settings, disk: Path | None = None) -> None:
        self.site = site
        self.store = store
        self.settings = settings
        self.disk = disk  # where the server keeps its store, if that is on this machine
        self.health = store.health
        self.people = People(settings.person or os_user())  # a hub loads its roster into this
        self.scan: LogScan | None = None  # the latest that a checkup began
        self.services = RunningServices()
        self.wakeups = Wakeups()
        self.entries = EntryCache(store)
        self.memberships = Memberships()
        self.audiences = Audiences(self.people, self.wakeups)
        self.judge = Judge(self.memberships, settings)
        self.directory = Directory(store, self.people, self.judge.note_unlisting)
        self.consent = Consent(self.people, self.directory)
        self.opening = asyncio.Lock()
        self.unsaved = DirtyRooms()
        self.unsaved_seats = DirtyRooms()
        self.unmoved = DirtyRooms()  # whose consumers may be behind their cursors
        self.unerased = DirtyRooms()  # deleted, and not yet taken up by the eraser
        self.store_failed = asyncio.Event()
        self.loaded = False
        self.logs: dict[str, LiveRoom] = {}  # deleted rooms too, until they are erased
        self.existing: dict[str, LiveRoom] = {}  # opened, and not deleted
        self.unended: dict[str, LiveRoom] = {}
        self.closed: dict[str, LiveRoom] = {}  # and not yet archived, in the order of closing
        self.awaiting: dict[str, LiveRoom] = {}  # the conversations that await a repository's next agent
        self.holding: dict[str, LiveRoom] = {}  # with asks that await consent
        self.deleted: dict[str, LiveRoom] = {}
        self.written_lately: dict[str, LiveRoom] = {}  # whose logs still remember outcomes
        self.copies: dict[str, set[int]] = {}  # by room, the positions of redacted records, or DELETING
        self.numbering = Numbering()
        self.conversations: dict[str, list[LiveRoom]] = {}  # by the stem of their ids, oldest first
        self.last_position = 0  # of any room's record
        self.opened_by: dict[str, LiveRoom] = {}  # by the id of the command that opened each
        self.by_key: dict[str, LiveRoom] = {}  # by `Room.key`
        self._topics: dict[str, dict[str, LiveRoom]] = {}
        self._indexed: dict[LiveRoom, str] = {}  # with the subject that each had when it was opened
        self._renumbering = asyncio.Lock()
        self.health.key_of = self._key_of

    def __iter__(self) -> Iterator[LiveRoom]:
        return iter(list(self.existing.values()))

    def get(self, room_id: str) -> LiveRoom | None:
        return self.existing.get(room_id)

    def _key_of(self, room_id: str) -> str:
        live = self.logs.get(room_id)
        return live.log.room.key if live and live.log.room else ""

    def topics(self, name: str) -> list[LiveRoom]:
        """The topics of that name: those not ended first, and the newest first."""
        found = (live for live in self._topics.get(name, {}).values() if not live.room.deleted)
        return sorted(found, key=lambda live: (not live.room.ended, live.room.opened_at), reverse=True)

    def with_id(self, room_id: str, saved: RoomValue | None = None) -> LiveRoom:
        """The room with this id, which may not be opened yet."""
        if room_id not in self.logs:
            self.logs[room_id] = LiveRoom(self, room_id, saved)
        return self.logs[room_id]

    async def load(self) -> None:
        """Each room comes from its value in KV, plus whatever its log holds beyond that."""
        with _without_collecting():
            await self._load()

    async def _load(self) -> None:
        store = self.store
        await store.ensure()
        site, values, seats, counts = await asyncio.gather(
            site_value.load(store), store.values(ROOMS), values_by_room(store), store.counts()
        )
        if site:
            self.numbering = site.numbering
        elif counts:  # damage has taken the value, and with it any floor
            site = SiteValue(FORMAT, restored=True)
        else:
            await site_value.save(store, SiteValue(FORMAT))
        for token in list(counts):
            room_id, position = split_copy(token)
            if position is not None:
                self.copies.setdefault(room_id, set()).add(position)
                del counts[token]
        for number, room_id in enumerate(counts | values):
            if number % LOADED_AT_ONCE == 0:
                await asyncio.sleep(0)  # so that the lease is renewed meanwhile
            await self._load_room(room_id, values.get(room_id), seats, counts.get(room_id, 0))
        if site and site.restored:  # only now, since the old hub may have served until this one started
            await self.raise_floor(max((live.room.head for live in self), default=0))
        self.closed = dict(sorted(self.closed.items(), key=lambda item: _closed_at(item[1])))
        await self.directory.load()  # last, since its agents' time to reconnect starts now
        self.loaded = True

    async def _load_room(
        self, room_id: str, value: Message | None, seats: dict[str, dict[int, Message]], records: int
    ) -> None:
        saved = decode_unless_damaged(value.data, RoomValue) if value else None
        live = self.with_id(room_id, saved)
        if room_id in self.copies or not _is_current(saved, records):  # erasing falsifies the count
            await live.log.catch_up()
        if value and not saved:
            self.health.note_bad_value(ROOMS, self._key_of(room_id))
        if not live.log.room:
            self.health.note_loss(room_id, "all of its log")
            return
        await live.seat_members(seats.get(live.room.key, {}))
        self._index(live)
        if not live.room.ended:
            self.unmoved.add(live)

    async def raise_floor(self, highest_seq: int) -> None:
        """Number new entries above any that the store has lost, and give new rooms other ids."""
        await self._renumber(lambda numbering: numbering.after_restore(now(), highest_seq))

    async def retire_ids(self) -> None:
        """Give new rooms other ids than any room has now. Call this before one is forgotten."""
        await self._renumber(lambda numbering: numbering.after_deletion(now()))

    async def _renumber(self, change: Callable[[Numbering], Numbering]) -> None:
        async with self._renumbering:
            numbering = change(self.numbering)
            await site_value.save(self.store, SiteValue(FORMAT, numbering))
            self.numbering = numbering

    def forget(self, live: LiveRoom) -> None:
        """Drop a deleted room, of which the store holds nothing any more."""
        for index in (self.logs, self.deleted, self.written_lately):
            index.pop(live.id, None)
        self.health.forget(live.id)
        self.entries.forget(live.id)
        self.by_key.pop(live.room.key, None)
        self.opened_by.pop(live.room.opened_by, None)
        subject = self._indexed.pop(live)
        if self._topics.get(subject, {}).pop(live.id, None) and not self._topics[subject]:
            del self._topics[subject]
        stem, _ = id_parts(live.id)
        if others := [other for other in self.conversations.pop(stem, ()) if other is not live]:
            self.conversations[stem] = others

    def note_change(self, live: LiveRoom) -> None:
        """Have the background jobs save a room, and move its consumers."""
        self.unsaved.add(live)
        self.unsaved_seats.add(live)
        self.unmoved.add(live)

    def note_record(self, live: LiveRoom) -> None:
        self.written_lately[live.id] = live
        if live.room.deleted:
            self.unerased.add(live)
        self._index(live)

    def _index(self, live: LiveRoom) -> None:
        room = live.room
        self.last_position = max(self.last_position, live.log.end.position)
        if live not in self._indexed:
            self._indexed[live] = room.subject
            self.opened_by[room.opened_by] = self.by_key[room.key] = live
            if room.kind.named:
                self._topics.setdefault(room.subject, {})[live.id] = live
            elif room.is_conversation or room.deleted:  # a deleted room's kind is no longer known
                begun = self.conversations.setdefault(id_parts(live.id)[0], [])
                insort(begun, live, key=lambda each: id_parts(each.id)[1])
        self.audiences.index(live)
        for index, belongs in (
            (self.existing, not room.deleted),
            (self.unended, not room.ended),
            (self.closed, room.state == "closed"),
            (self.awaiting, bool(room.awaits) and not room.ended),
            (self.holding, bool(room.holds)),
            (self.deleted, room.deleted),
        ):
            if belongs:
                index[live.id] = live
            else:
                index.pop(live.id, None)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Keep the garbage collector from scanning what is made here, which would take a quarter of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # with the next line, this moves all objects to the oldest generation unscanned
        gc.unfreeze()
        gc.enable()


def _is_current(saved: RoomValue | None, records: int) -> bool:
    """Whether the number of a room's records shows that its value reflects them all."""
    return bool(saved and saved.number == records > 1)  # a lone record may be a deletion's


def _closed_at(live: LiveRoom) -> datetime:
    return live.room.closed_at or live.room.active_at
