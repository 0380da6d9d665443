"""Bringing the index up to the log, when asked to."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Concatenate, ParamSpec, TypeVar

from natsbus import disk
from natsbus.coordinator.storage.jetstream import STREAM, Message, Store, StoreError, room_subject
from natsbus.coordinator.storage.layout import copy_subject, split_copy
from natsbus.coordinator.storage.log_reader import last_record
from natsbus.coordinator.storage.records import Record, decode_unless_damaged
from natsbus.search.index import Checkpoint, Index, discard, identity

BATCH_BYTES = 2 * 2**20

P = ParamSpec("P")
T = TypeVar("T")


class Follower:
    def __init__(self, store: Store, file: Path) -> None:
        self._store = store
        self._file = file
        self._index = Index(file)
        self._writer = ThreadPoolExecutor(1)
        self._reached = self._wanted = 0
        self._compared = False
        self._needed = asyncio.Event()
        self._moved = asyncio.Event()

    async def write(self, change: Callable[Concatenate[Index, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        work = partial(change, self._index, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._writer, work)

    async def verify(self) -> None:
        """Start again if the log is not the one that was indexed, as after a restore."""
        if not await self._matches_log():
            self._index.close()
            discard(self._file)
            self._index = Index(self._file)
        self._reached = self._index.position()
        self._needed.set()  # an earlier process may have left tidying to do

    async def _matches_log(self) -> bool:
        """Whether the log still has the index's newest record, and so everything before that.

        Rooms that have gone from the log since are passed over, and removed.
        """
        gone: list[str] = []
        for checkpoint in self._index.checkpoints():
            if await self._is_gone(checkpoint.room):
                gone.append(checkpoint.room)
                continue
            self._index.mark_deleted(gone)
            return await self._has_record(checkpoint) and not await self._lacks_a_room(checkpoint.position)
        return False

    async def _is_gone(self, room: str) -> bool:
        last = await last_record(self._store, room)
        return not last or bool(last.record and last.record.deletes_room())

    async def _has_record(self, checkpoint: Checkpoint) -> bool:
        """Whether the log has this record, or a redacted copy in its place."""
        room, token, position, wanted = checkpoint
        found = await self._store.first_from(STREAM, room_subject(token), position)
        if token == room and not (found and found.position == position):
            found = await self._store.last(STREAM, copy_subject(room, position))
        record = decode_unless_damaged(found.data, Record) if found else None
        return bool(record and identity(record) == wanted)

    async def _lacks_a_room(self, position: int) -> bool:
        """Whether the index lacks a room from before a position, as when a restore has undone a deletion."""
        for room in (await self._rooms_in_log()) - self._index.rooms():
            first = await self._store.first_from(STREAM, room_subject(room), 1)
            indexable = first and first.position <= position and decode_unless_damaged(first.data, Record)
            if indexable and not await self._is_gone(room):
                return True
        return False

    async def _rooms_in_log(self) -> set[str]:
        return {split_copy(token)[0] for token in await self._store.counts()}

    async def reach(self, position: int, deadline: float) -> bool:
        """Wait for the index to reach a position, and say whether it did in time. It goes on regardless."""
        if self._reached < position:
            self._wanted = max(self._wanted, position)
            self._needed.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - monotonic()):
                    while self._reached < position and self._has_space():
                        await self._moved.wait()
        return self._reached >= position

    async def purge(self, deadline: float) -> bool:
        """Remove every trace of erased text from the files, and say whether that ended in time.

        A deletion leaves no record, so the first purge looks for rooms that went while no process ran.
        """
        if self._has_space() and not self._compared:
            indexed = await self.write(Index.rooms)  # first, so that no new room is taken for a deleted one
            await self.write(Index.mark_deleted, indexed - await self._rooms_in_log())
            self._compared = True
        while self._may_tidy() and monotonic() < deadline:
            if not await self.write(Index.tidy):
                return await self.write(Index.empty_journal)
        return False

    async def run(self) -> None:
        while await self._needed.wait():
            self._needed.clear()
            try:
                if self._reached < self._wanted:
                    await self._catch_up()
            except StoreError:  # a cluster is choosing a leader
                await asyncio.sleep(0.2)
                self._needed.set()
            if self._may_tidy() and await self.write(Index.tidy):
                self._needed.set()

    async def _catch_up(self) -> None:
        wanted = self._wanted
        batch: list[Message] = []
        size = 0
        async with aclosing(self._store.read(STREAM, room_subject("*"), self._reached + 1)) as messages:
            async for message in messages:
                batch.append(message)
                if (size := size + len(message.data)) > BATCH_BYTES:
                    if not await self._add(batch, message.position):
                        return
                    batch, size = [], 0
        await self._add(batch, max(wanted, batch[-1].position if batch else self._reached))

    async def _add(self, batch: list[Message], through: int) -> bool:
        if space := self._has_space():
            await self.write(Index.add, batch)
            self._reached = through
        self._moved.set()
        self._moved.clear()
        return space

    def _may_tidy(self) -> bool:
        """Tidying ends by writing the file anew, once to a temporary file and once to its journal."""
        size = self._file.stat().st_size if self._file.exists() else 0
        return disk.INDEX.is_kept(self._file.parent, after_writing=2 * size)

    def _has_space(self) -> bool:
        return disk.INDEX.is_kept(self._file.parent)
