"""A room's facts in KV: a key for each thing that accumulates. A damaged one is read again from the log."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Any

import msgspec

from natsbus.coordinator.storage.jetstream import FACTS, ROOMS, Conflict, Store, StoreError, bucket
from natsbus.coordinator.storage.log_reader import read_records
from natsbus.coordinator.storage.records import (
    FORMAT,
    FactValue,
    RoomValue,
    Versioned,
    decode_unless_damaged,
)
from natsbus.rules.change import Facts

CACHED = 256  # for each room
WRITES_AT_ONCE = 8


async def put_newer(store: Store, name: str, key: str, value: Versioned, revision: int = 0) -> int:
    """Write a value unless a later one is there, so that a deposed coordinator cannot undo anything."""
    stream, subject = bucket(name, key)
    while True:
        try:
            written = await store.write(subject, msgspec.json.encode(value), revision)
            break
        except Conflict:
            current = await store.last(stream, subject)
            revision = current.position if current else 0
            stored = decode_unless_damaged(current.data, type(value)) if current else None
            if stored and stored.position >= value.position:
                return revision
    if revision and name == ROOMS:
        with suppress(StoreError):  # a deletion erases what is left over
            await store.erase(stream, revision)
    return written


async def room_with_fact(store: Store, key: str, among: Collection["RoomFacts"]) -> str:
    """The key of one of these rooms in which a fact has been noted, or "". It takes one request for all."""
    for facts in among:  # before the bucket, since a fact stays unsaved until it is there
        if key in facts.unsaved:
            return facts.room_key
    stored = {subject.split(".")[2] for subject in await store.subjects(*bucket(FACTS, f"*.{key}"))}
    return next((facts.room_key for facts in among if facts.room_key in stored), "")


class RoomFacts:
    def __init__(self, store: Store, room: str, saved: RoomValue | None = None) -> None:
        self.room_key = saved.room.key if saved else ""  # empty until the room is opened
        self.unsaved: dict[str, FactValue] = {}
        # The key and position of the latest fact in the bucket, to notice if that loses its end.
        self.last_written = saved.last_fact if saved else None
        self._store = store
        self._room = room
        self._cached: OrderedDict[str, Any] = OrderedDict()
        self._end_checked = False
        self._turn = asyncio.Lock()  # a read of the bucket must not straddle the write that it would miss

    def note(self, facts: Facts, position: int) -> None:
        for key, fact in facts.items():
            value = msgspec.to_builtins(fact)
            self.unsaved[key] = FactValue(FORMAT, position, value)
            self._cache(key, value)

    async def get(self, key: str) -> Any:
        if key in self.unsaved:
            return self.unsaved[key].value
        if key in self._cached:
            self._cached.move_to_end(key)
            return self._cached[key]
        if not self.room_key:
            return None
        async with self._turn:
            await self._check_end()
            stored = await self._read(key)
            stored = self.unsaved.get(key, stored)
            return self._cache(key, stored.value if stored else None)

    async def walk(self, key: str, depth: int, *, backward: bool = False) -> AsyncIterator[int]:
        """The seqs in a list of `rules.seq_index` whose paths are this long, read as they are needed."""
        for number in sorted(await self.get(key) or (), reverse=backward):
            if depth == 1:
                yield number
            else:
                async for seq in self.walk(f"{key}.{number}", depth - 1, backward=backward):
                    yield seq

    async def save(self) -> None:
        """Write the facts that are unsaved now. The newest goes last and alone, and is `last_written`."""
        async with self._turn:
            await self._check_end()
        if not self.unsaved:
            return
        *others, (key, newest) = sorted(self.unsaved.items(), key=lambda item: (item[1].position, item[0]))
        for start in range(0, len(others), WRITES_AT_ONCE):
            await self._write(others[start : start + WRITES_AT_ONCE])
        await self._write([(key, newest)])
        self.last_written = key, newest.position

    async def backdate(self, position: int) -> None:
        """Date no fact later than this position. The server reuses those that the log has lost."""
        for key, message in (await self._store.values(FACTS, f"{self.room_key}.>")).items():
            fact = decode_unless_damaged(message.data, FactValue)
            if fact and fact.position > position:
                data = msgspec.json.encode(FactValue(FORMAT, position, fact.value))
                await self._store.write(bucket(FACTS, key)[1], data)
        if self.last_written:
            self.last_written = self.last_written[0], min(self.last_written[1], position)

    async def purge(self) -> None:
        self.unsaved.clear()
        self._cached.clear()
        self.last_written = None
        await self._store.purge(*bucket(FACTS, f"{self.room_key}.>"))

    async def _write(self, facts: list[tuple[str, FactValue]]) -> None:
        await asyncio.gather(
            *(put_newer(self._store, FACTS, f"{self.room_key}.{key}", fact) for key, fact in facts)
        )
        async with self._turn:
            for key, fact in facts:
                if self.unsaved.get(key) is fact:
                    del self.unsaved[key]

    async def _read(self, key: str) -> FactValue | None:
        stream, subject = bucket(FACTS, f"{self.room_key}.{key}")
        if found := await self._store.last(stream, subject):
            if fact := decode_unless_damaged(found.data, FactValue):
                return fact
        # Most send keys are new, and a second request for each would slow every keyed send.
        elif key.startswith("key.") or not await self._store.count(stream, subject):
            return None
        await self._rebuild(key)
        return None

    async def _check_end(self) -> None:
        """Once a term, rebuild all facts if the last that was written is gone."""
        if self.last_written and not self._end_checked:
            key, position = self.last_written
            found = await self._store.last(*bucket(FACTS, f"{self.room_key}.{key}"))
            fact = decode_unless_damaged(found.data, FactValue) if found else None
            if not fact or fact.position < position:
                await self._rebuild()
        self._end_checked = True

    async def _rebuild(self, only: str = "") -> None:
        """Read one fact or all from the log, and leave them unsaved."""
        self._store.health.note_bad_value(FACTS, f"{self.room_key}.{only or '>'}")
        found: dict[str, FactValue] = {}
        async for position, record, _ in read_records(self._store, self._room):
            for key, fact in record.facts().items() if record else ():
                if only in ("", key):
                    found[key] = FactValue(FORMAT, position, msgspec.to_builtins(fact))
        for key, fact in found.items():
            if key not in self.unsaved or self.unsaved[key].position < fact.position:
                self.unsaved[key] = fact

    def _cache(self, key: str, value: Any) -> Any:
        self._cached[key] = value
        if len(self._cached) > CACHED:
            self._cached.popitem(last=False)
        return value
