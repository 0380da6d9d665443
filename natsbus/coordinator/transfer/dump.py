"""A site's messages in a zip archive, read from JetStream while the site may be serving.

The server's own snapshots are not used. One version cannot read another's, and 2.15 gives up on restoring
one where each message is synced to an ordinary disk.
"""

import asyncio
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from msgspec import Struct

from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import (
    AGENTS,
    FACTS,
    PRESENCE,
    ROOMS,
    STREAM,
    Message,
    bucket,
    room_of,
    room_subject,
    split_copy,
)
from natsbus.coordinator.storage.log_reader import read_records
from natsbus.coordinator.storage.objects import BUCKET, FILES_STREAM
from natsbus.coordinator.storage.records import RoomValue, decode_unless_damaged
from natsbus.coordinator.transfer.progress import Progress
from natsbus.coordinator.transfer.survey import LogSurvey, deletes_room

# They are read in this order and before the log, since each may be newer than those before it, but not older.
VALUES = (PRESENCE, ROOMS, FACTS, AGENTS)
LATE_COPIES = "late_copies"  # what stands for a stream: redacted copies from after the log's end
FILES = f"$O.{BUCKET}.>"
HEADER = struct.Struct(">QHI")  # before each message: its position, and the lengths of its subject and data
ELECTION_SECONDS = 30

Sink = Callable[[Message], None]


class Contents(Struct, frozen=True):
    """What a dump must be found to hold."""

    messages: dict[str, int]  # by stream
    records: dict[str, int]  # by room. A room that was deleted meanwhile is not among them
    lost: dict[str, int]  # by room, the records that its log should have and lacks


class CountsDiffer(StoreError):
    def __init__(self, what: str, found: int, expected: int) -> None:
        super().__init__(f"the counts differ for {what}: {found:,} in place of {expected:,}")


@dataclass(frozen=True)
class Dump:
    archive: ZipFile
    contents: Contents

    def messages(self, stream: str) -> Iterator[Message]:
        if stream not in self.contents.messages:
            return
        count = 0
        with self.archive.open(f"messages/{stream}") as member:
            while header := member.read(HEADER.size):
                position, subject_bytes, data_bytes = HEADER.unpack(header)
                yield Message(member.read(subject_bytes).decode(), position, member.read(data_bytes))
                count += 1
        if count != self.contents.messages[stream]:
            raise CountsDiffer(f"the copy of {stream}", count, self.contents.messages[stream])


async def write_dump(store: Store, archive: ZipFile, progress: Progress, *, files: bool) -> Dump:
    """Copy every record that was confirmed before the call, and check that against the store."""
    return Dump(archive, await _Writer(store, archive, progress).write(files=files))


class _Writer:
    def __init__(self, store: Store, archive: ZipFile, progress: Progress) -> None:
        self._store = store
        self._archive = archive
        self._progress = progress
        self._written: Counter[str] = Counter()  # by stream
        self._lengths: dict[str, int] = {}  # by room, how many records its log has at least
        self._survey = LogSurvey()
        self._end = 0  # the log's last position that is copied

    async def write(self, *, files: bool) -> Contents:
        store = self._store
        wanted = [*(f"KV_{name}" for name in VALUES), STREAM, *([FILES_STREAM] if files else [])]
        infos = {stream: await store.info(stream) for stream in wanted if await store.exists(stream)}
        self._progress.begin("Reading the store", sum(info["state"]["messages"] for info in infos.values()))
        for name in VALUES:
            # Without its facts, a room must be replayed from the start of its log.
            if f"KV_{name}" in infos and (name != ROOMS or f"KV_{FACTS}" in infos):
                await self._copy_bucket(name)
        await self._copy_log()
        if files and await store.exists(FILES_STREAM):
            await self._copy_files()
        await self._copy_late_erasures()
        records, lost = await self._count_records()
        if (await store.info(STREAM))["created"] != infos[STREAM]["created"]:
            raise StoreError("the log was replaced while it was read")
        return Contents(dict(self._written), records, lost)

    @contextmanager
    def _member(self, name: str) -> Iterator[Sink]:
        self._archive.compression = ZIP_STORED if name == FILES_STREAM else ZIP_DEFLATED
        self._archive.compresslevel = 1
        self._written[name] = 0
        with self._archive.open(f"messages/{name}", "w", force_zip64=True) as member:

            def write(message: Message) -> None:
                subject = message.subject.encode()
                member.write(
                    HEADER.pack(message.position, len(subject), len(message.data)) + subject + message.data
                )
                self._written[name] += 1
                self._progress.advance()

            yield write

    async def _copy(self, stream: str, subjects: str, write: Sink) -> tuple[Counter[str], Counter[str]]:
        """Gives the messages by subject that the server had at the start, and those that were read."""
        expected, read = Counter(await self._store.subjects(stream, subjects)), Counter[str]()
        async with aclosing(self._store.read(stream, subjects, batch=2048)) as messages:
            async for message in messages:
                write(message)
                read[message.subject] += 1
        return expected, read

    async def _copy_bucket(self, name: str) -> None:
        stream, subjects = bucket(name, ">")
        with self._member(stream) as write:

            def keep(message: Message) -> None:
                write(message)
                if name == ROOMS and (value := decode_unless_damaged(message.data, RoomValue)):
                    self._lengths[value.room.id] = value.number

            expected, read = await self._copy(stream, subjects, keep)
            for subject in expected.keys() - read.keys():  # its value was replaced before it was reached
                if latest := await self._store.last(stream, subject):
                    keep(latest)

    async def _copy_log(self) -> None:
        with self._member(STREAM) as write:

            def keep(message: Message) -> None:
                write(message)
                self._survey.add(message)
                self._end = message.position

            expected, _ = await self._copy(STREAM, room_subject("*"), keep)
        for subject, count in expected.items():
            if "=" not in (room := room_of(subject)):
                self._lengths[room] = max(count, self._lengths.get(room, 0))

    async def _copy_files(self) -> None:
        """Files follow the log, so that each of its entries has its own."""
        with self._member(FILES_STREAM) as write:
            last = (await self._store.state(FILES_STREAM))["last_seq"]
            expected, read = await self._copy(FILES_STREAM, FILES, write)
        for subject in expected - read:  # which is right if the file was erased meanwhile, or is damaged
            again = sum([each.position <= last async for each in self._store.read(FILES_STREAM, subject)])
            if again > read[subject]:
                raise CountsDiffer("a file's chunks", read[subject], again)

    async def _copy_late_erasures(self) -> None:
        """Note the erasures that began meanwhile, since each may have erased a record or a file unread."""
        with self._member(LATE_COPIES) as write:
            async for message in self._store.read(STREAM, room_subject("*"), self._end + 1):
                room, copied = split_copy(room_of(message.subject))
                if copied is not None and copied <= self._end:
                    write(message)
                    self._survey.add(message)
                elif deletes_room(message):
                    self._survey.deleted.add(room)

    async def _count_records(self) -> tuple[dict[str, int], dict[str, int]]:
        """By room, the records that were copied, and those that the store has lost."""
        store, survey = self._store, self._survey
        remaining = await store.counts()
        records = {}
        for room in sorted({*self._lengths, *survey.originals} - survey.deleted):
            if room in remaining or await store.last(*bucket(ROOMS, room)):  # else it was deleted meanwhile
                records[room] = len(survey.positions(room))
        lost = {room: short for room in records if (short := self._lengths.get(room, 0) - records[room]) > 0}
        # A node may lack records that others have. Most nodes stored each one that was confirmed.
        leaders: set[str] = set()
        while lost:
            for room in lost:
                again = sum([each.position <= self._end async for each in read_records(store, room)])
                if again > records[room]:
                    raise CountsDiffer(f"the records of {room}", records[room], again)
            if len(leaders) >= store.replicas // 2 + (store.replicas > 1):
                break
            leaders.add(await self._change_leader())
        return records, lost

    async def _change_leader(self) -> str:
        """Have another node lead the log, and give the name of the one that did."""
        deposed = await self._store.depose_log_leader()
        deadline = monotonic() + ELECTION_SECONDS
        while monotonic() < deadline:
            await asyncio.sleep(0.5)
            with suppress(StoreError):
                if (await self._store.info(STREAM))["cluster"].get("leader"):
                    return deposed
        raise StoreError("no node took the lead of the log")
