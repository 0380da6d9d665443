"""The background job that finishes each erasure, even if its request is cancelled or its term ends."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from natsbus import disk
from natsbus.coordinator.erasing import deletion, redacting
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.search import indexing
from natsbus.coordinator.storage.consumers import names_by_room
from natsbus.coordinator.storage.layout import STREAM, room_subject
from natsbus.coordinator.supervision import attempt, service
from natsbus.protocol.errors import BusError
from natsbus.rules.state import Room

RETRY_SECONDS = 1
ROOMS_AT_ONCE = 8


class Eraser:
    def __init__(self, rooms: RoomRegistry, group: asyncio.TaskGroup) -> None:
        self._rooms = rooms
        self._group = group
        self._tasks: dict[str, asyncio.Task[None]] = {}  # by room
        self._due: dict[str, set[int]] = {}  # by room, the positions of records to replace
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._slots = asyncio.Semaphore(ROOMS_AT_ONCE)
        self._resumed = asyncio.Event()

    async def run(self) -> None:
        """Take up the redactions that an earlier term left unfinished, and then each deleted room."""
        rooms = self._rooms
        for room, positions in list(rooms.copies.items()):
            if live := rooms.get(room):
                for position in list(positions):
                    if await redacting.is_unfinished(rooms, room, position):
                        self._start(live, position)
        if rooms.unerased.rooms:  # their consumers must be known before the rooms are forgotten
            names = await names_by_room(rooms.store)
            for live in rooms.unerased.rooms.values():
                live.consumers.adopt(names.get(live.id, ()))
        self._resumed.set()
        while await rooms.unerased.waiting.wait():
            self._take_up_deleted()

    def _take_up_deleted(self) -> None:
        unerased = self._rooms.unerased
        unerased.waiting.clear()
        while unerased.rooms:
            _, live = unerased.rooms.popitem()
            self._start(live)

    def lacks_space(self) -> bool:
        folder = self._rooms.disk
        return folder is not None and not disk.ERASING.is_kept(folder)

    async def drop_records(self, room: str) -> None:
        """Free a deleted room's space, where the disk is too full to erase. Its bytes may stay."""
        await self._rooms.store.purge(STREAM, room_subject(room), keep=1)

    async def purge_index(self) -> None:
        await indexing.purge(self._rooms)

    def deleted_room(self, room: str) -> Room | None:
        live = self._rooms.deleted.get(room)
        return live.room if live else None

    async def redact(self, room: str, seq: int) -> dict[str, list[int]]:
        """Start to erase an entry, and give the seqs that go with it, by room.

        Its copies in other rooms go first, so that none is left once the entry shows as redacted.
        """
        live = self._rooms.get(room)
        copies = await redacting.carried_copies(self._rooms, live, seq) if live else []
        copies += await redacting.held_copies(live, seq) if live else []
        begun: dict[str, list[int]] = {}
        for its_room, its_seq in [*copies, (room, seq)]:
            begun[its_room] = sorted({*begun.get(its_room, ()), *await self._begin(its_room, its_seq)})
        if not begun[room]:
            raise BusError("room_not_found", f"{room} has been deleted.", "That erases all of it.")
        return begun

    async def _begin(self, room: str, seq: int) -> list[int]:
        if not (live := self._rooms.get(room)):
            return []
        async with self._turns[room]:
            if live.room.deleted:
                return []
            position, seqs = await redacting.begin_redaction(self._rooms, live, seq)
            self._start(live, position)
        return seqs

    async def wait(self, seconds: float, among: Callable[[str], bool]) -> int:
        """Wait for the erasures in the rooms whose ids pass a test, and give how many rooms are left."""

        def pending() -> list[asyncio.Task[None]]:
            self._take_up_deleted()
            return [task for room, task in self._tasks.items() if among(room)]

        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._resumed.wait()
                while tasks := pending():
                    await asyncio.wait(tasks)
        return len(pending()) if self._resumed.is_set() else max(len(pending()), 1)

    def _start(self, live: LiveRoom, *positions: int) -> None:
        self._due.setdefault(live.id, set()).update(positions)
        if live.id not in self._tasks:
            self._tasks[live.id] = self._group.create_task(self._work_on(live))

    async def _work_on(self, live: LiveRoom) -> None:
        while live.id in self._due:
            positions = self._due.pop(live.id)
            while self.lacks_space() or not await attempt(
                self._rooms, "erasing", live.id, self._erase(live, positions)
            ):
                await asyncio.sleep(RETRY_SECONDS)
        del self._tasks[live.id]
        if live.room.deleted:
            self._turns.pop(live.id, None)

    async def _erase(self, live: LiveRoom, positions: set[int]) -> None:
        async with self._slots, self._turns[live.id]:
            if live.room.deleted:
                await deletion.erase_room(self._rooms, live)
                return
            await redacting.finish_redactions(self._rooms, live, positions)
        await indexing.purge(self._rooms)


@service
async def keep_erasing(rooms: RoomRegistry) -> None:
    async with asyncio.TaskGroup() as group:
        with rooms.services.running(Eraser(rooms, group)) as eraser:
            await eraser.run()
