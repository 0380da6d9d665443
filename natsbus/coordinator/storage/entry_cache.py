"""Entries by room and seq: from memory when they are recent, and from the stream when they are not."""

from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import NamedTuple

from natsbus.coordinator.storage.jetstream import STREAM, Store, StoreError, room_subject
from natsbus.coordinator.storage.log_reader import last_record, read_records
from natsbus.coordinator.storage.records import LogPosition, Record, decode_unless_damaged
from natsbus.coordinator.storage.replay import describe_loss, lost_entry
from natsbus.protocol.entries import Entry
from natsbus.protocol.seqs import Gaps, count_between, runs_between

CACHE_BYTES = 48 * 2**20
ENTRY_OVERHEAD = 700  # what Python spends on an entry besides its body
AHEAD_RECORDS = 1024  # the most that one miss reads
AHEAD_BYTES = 2 * 2**20
NEAR = 16  # entries; reading on past this many takes fewer requests than a seek


class CachedEntry(NamedTuple):
    entry: Entry
    position: int  # of its record
    ack_floor: LogPosition  # the last record that a member has wholly read once it has read this entry
    size: int


class EntryCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cached: OrderedDict[tuple[str, int], CachedEntry] = OrderedDict()
        self._bytes = 0

    def keep(self, room: str, record: Record, position: int, size: int) -> None:
        self._make_space()
        entries = record.entries()
        this = LogPosition(position, record.number)
        previous = LogPosition(record.previous, record.number - 1)
        for entry in entries:
            ack_floor = this if entry.seq == record.head else previous
            self._add(room, CachedEntry(entry, position, ack_floor, size // len(entries) + ENTRY_OVERHEAD))

    def replace(self, room: str, copy: Record, position: int, size: int) -> None:
        """Keep a redacted copy's entries in place of the record's."""
        for entry in copy.entries():
            if cached := self._cached.pop((room, entry.seq), None):
                self._bytes -= cached.size
        self.keep(room, copy, position, size)

    def forget(self, room: str) -> None:
        for key in [key for key in self._cached if key[0] == room]:
            self._bytes -= self._cached.pop(key).size

    async def get(self, room: str, seq: int) -> CachedEntry:
        """An entry that was posted, or a notice if it is lost."""
        return self._cached.get((room, seq)) or await self._load(room, seq, ahead=1)

    async def between(self, room: str, after: int, through: int, gaps: Gaps) -> AsyncIterator[Entry]:
        for run in runs_between(after, through, gaps):
            for seq in run:
                yield (self._cached.get((room, seq)) or await self._load(room, seq, run.stop - seq)).entry

    def _add(self, room: str, cached: CachedEntry) -> None:
        if (room, cached.entry.seq) not in self._cached:
            self._cached[room, cached.entry.seq] = cached
            self._bytes += cached.size

    def _make_space(self) -> None:
        """Evict the oldest entries. Call it before adding any, so that whoever adds an entry finds it."""
        while self._bytes > CACHE_BYTES:
            self._bytes -= self._cached.popitem(last=False)[1].size

    async def _load(self, room: str, seq: int, ahead: int) -> CachedEntry:
        """Read the record that holds an entry, and some after it. `ahead` is how many will likely be read."""
        earlier = (self._cached.get((room, seq - back)) for back in range(1, NEAR))
        if before := next(filter(None, earlier), None):  # a reader that carries on gets larger reads
            start = before.position
            batch = min(ahead + 64, AHEAD_RECORDS, AHEAD_BYTES // before.size + 2)
        else:
            start = await self._seek(room, seq)
            batch = min(ahead, 64)
        if found := self._cached.get((room, seq)):
            return found
        count = size = 0
        last_lost = seq + ahead - 1
        async with aclosing(read_records(self._store, room, start, batch)) as records:
            async for position, record, record_size in records:
                if not record:
                    continue
                self.keep(room, record, position, record_size)
                found = found or self._cached.get((room, seq))
                if not found and record.first_seq > seq:
                    last_lost = runs_between(seq - 1, record.first_seq - 1, record.gaps)[0][-1]
                    break
                count += 1
                size += record_size
                if found and (count >= batch or size >= AHEAD_BYTES):
                    break
        return found or await self._note_lost(room, seq, last_lost, start)

    async def _note_lost(self, room: str, first: int, last: int, position: int) -> CachedEntry:
        """Cache a notice for each of these entries, and give the first. Reading goes on from `position`."""
        end = await last_record(self._store, room)
        if end and end.record and end.record.deletes_room():
            raise StoreError("a room was deleted during a read")
        await self._store.confirm_loss(room)
        self._store.health.note_loss(room, describe_loss(first, last))
        neighbour = self._cached.get((room, first - 1)) or self._cached.get((room, last + 1))
        self._make_space()
        for seq in range(first, min(last + 1, first + AHEAD_RECORDS)):
            entry = lost_entry(seq, neighbour.entry.at if neighbour else None)
            ack_floor = neighbour.ack_floor if neighbour and neighbour.entry.seq < first else LogPosition()
            self._add(room, CachedEntry(entry, position, ack_floor, ENTRY_OVERHEAD))
        return self._cached[room, first]

    async def _seek(self, room: str, seq: int) -> int:
        """A position at or shortly before the record that holds an entry. It keeps that one if it meets it.

        Rooms share the stream, so this guesses from the seqs at both ends, and halves the range in turn.
        """
        subject = room_subject(room)
        low, low_head = 1, 0
        high = high_head = 0
        halve = False
        gaps: Gaps = ()
        message = await self._store.last(STREAM, subject) if seq > 1 else None
        probe = message.position if message else 0
        while message and (record := decode_unless_damaged(message.data, Record)):
            if record.deletes_room():
                break
            if record.head < seq:
                low, low_head = message.position + 1, record.head
            elif record.first_seq <= seq:
                self.keep(room, record, message.position, len(message.data))
                return message.position
            else:
                high, high_head = min(probe - 1, record.previous), record.head
            if low >= high:
                break
            gaps = gaps or record.gaps  # the last record's, which has them all
            before_it = count_between(low_head, seq - 1, gaps)
            share = 0.5 if halve else before_it / max(1, count_between(low_head, high_head, gaps))
            probe = low + int((high - low) * share)
            halve = not halve
            message = await self._store.first_from(STREAM, subject, probe)
        return low
