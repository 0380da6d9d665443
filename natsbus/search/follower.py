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
from natsbus.coordinator.storage.records import Record, decode_unless_damaged
from natsbus.search.index import Index, discard, record_digest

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
        """Whether the log still has the index's newest record, and so everything before that."""
        for checkpoint in self._index.checkpoints():
            found = await self._store.first_from(STREAM, room_subject(checkpoint.room), checkpoint.position)
            if not found:
                return False
            if found.position == checkpoint.position:
                return record_digest(found) == checkpoint.digest
            record = decode_unless_damaged(found.data, Record)
            if not (record and record.deletes_room()):  # if it was deleted since, try the next room
                return False
        return False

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
        """Remove every trace of erased text from the files, and say whether that ended in time."""
        while self._has_space() and monotonic() < deadline:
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
            if self._has_space() and await self.write(Index.tidy):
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

    def _has_space(self) -> bool:
        return disk.INDEX.is_kept(self._file.parent)
