"""An agent with no window: it is listed, and a worker does each of its messages and tasks.

This one class is behind `natsbus run`, `natsbus offer` and `Bus.serve`.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from msgspec.structs import replace

from natsbus.client.bus import Bus
from natsbus.client.names import working_directory
from natsbus.client.retry import BRIEF
from natsbus.protocol.entries import PERSON
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops.agents import RunnerKind
from natsbus.protocol.ops.runs import AwaitWork, PauseRunner, Resume, WorkNews
from natsbus.racing import first_of
from natsbus.runners.job import Worker
from natsbus.runners.job_run import JobRun, scratch_prefix
from natsbus.runners.joining import OwnRoom, join
from natsbus.runners.room_work import RoomWork, Work
from natsbus.runners.run_limits import RunLimits
from natsbus.workflows.listing import Announcer, State
from natsbus.workflows.poll import PASSING

CALL_SECONDS = 300
RETRY_SECONDS = 0.5
LEFT = ("not_a_member", "room_not_found", "name_taken")  # the refusals of a room that is no longer its own

Ending = Literal["budget_spent", "paused", "cap_reached", "closed", "archived", "superseded", "stopped"]
R = TypeVar("R", bound=Result)


@dataclass
class Runner:
    bus: Bus
    worker: Worker
    tell: Callable[[str], None]  # shows progress to whoever started it
    room: str = ""  # one that it joins, and where it also answers what is addressed to nobody
    role: str = ""  # in that room
    next_role: str = PERSON
    unnamed: bool = False  # it goes by its role there
    model: str = ""
    about: str = ""
    folder: Path = field(default_factory=working_directory)
    kind: RunnerKind = "foreground"
    jobs: int = 1
    limits: RunLimits | None = None
    most_runs: int = 0  # after which it ends; 0 is never
    replies: int = 0
    failures: int = 0

    def __post_init__(self) -> None:
        self._slots = asyncio.Semaphore(self.jobs)
        self._starting = asyncio.Lock()  # so that the limits count one start before they allow the next
        self._started = 0
        self._unpaused, self._paused = asyncio.Event(), asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._joined: OwnRoom | None = None
        self.listing = Announcer(
            self.bus, self.worker.label, self.folder, self._listed_as, runner=self.kind, about=self.about
        )
        self.listing.skips_prompts = self.worker.skips_prompts

    def _listed_as(self) -> tuple[str, State]:
        if self._started > self.replies:
            return self.bus.name, "busy"
        if self._paused.is_set():
            return self.bus.name, "paused"
        return self.bus.name, "standby" if self.kind == "offer" else "idle"

    async def run(self) -> Ending:
        """Serve until it ends, fails or is cancelled. Either way its runs have stopped when this returns."""
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        try:
            self._spawn(self._start())
            return await self._ending
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks)
            if self._paused.is_set() and self.kind == "foreground":  # its next start is not paused
                await self._withdraw_pause()

    async def _start(self) -> None:
        self._note_pause()
        if self.room:
            self._joined = await join(
                self.bus, self.room, self.role, self.next_role, self.model, self.unnamed
            )
            self.room = self._joined.room
            await self._call(self._joined.bus, AwaitWork(self.room))  # so that it is not also served below
            self._spawn(self._follow_rooms(self._joined.bus, self.room))
            self.tell(f"{self._joined.name} is waiting in {self.room}.")
        elif self.kind == "foreground":
            await self.bus.ping()  # a bus that is away at the start is an error, as it is with a room
        self._spawn(self._report_pauses())
        self._announcing = self._spawn(self.listing.keep())
        await self.listing.tried.wait()
        if self.listing.refusal and not self.room:
            raise self.listing.refusal
        if not self.listing.refusal:
            self.tell(f"{self.bus.name} is waiting to be asked.")
            await self._follow_rooms(self.bus, "")

    def _spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        """An error in any of these ends the runner."""

        def note_end(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._ending.done():
                self._ending.set_exception(error)

        task = asyncio.create_task(work)
        task.add_done_callback(note_end)
        self._tasks.add(task)
        if self._ending.done():
            task.cancel()
        return task

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)

    # Finding work

    async def _follow_rooms(self, bus: Bus, own_room: str) -> None:
        """Follow its own room, or else all of its other rooms. It tracks only those that have work."""
        rooms: dict[str, RoomWork] = {}
        while True:
            for name, room in list(rooms.items()):
                if room.is_gone or (room.is_idle and not room.row.has_work and not own_room):
                    rooms.pop(name).leave()
            known = {name: room.row.mark for name, room in rooms.items()}
            news = await self._call(
                bus, AwaitWork(own_room, CALL_SECONDS, known, unnamed_only=bool(self.room))
            )
            if news.superseded:
                return self._give_way(own_room)
            self._take_in(news, rooms, bus, own_room)

    def _give_way(self, own_room: str) -> None:
        """One name may have a runner in each of several rooms. The latest of them takes its questions."""
        if own_room or not self.room:
            self._end("superseded")
        else:
            self._announcing.cancel()

    def _take_in(self, news: WorkNews, rooms: dict[str, RoomWork], bus: Bus, own_room: str) -> None:
        for name in news.gone:
            rooms[name].leave()
        for row in news.changed:
            if row.room in rooms and not rooms[row.room].is_gone:
                rooms[row.room].update(row)
                continue
            joined = self._joined if own_room else None
            name, call = joined.name if joined else bus.name, partial(self._call, bus)
            room = rooms[row.room] = RoomWork(row, call, name, is_own=bool(joined), serial=self.worker.serial)
            room.skipped |= joined.settled if joined else set()
            self._spawn(self._serve(room))

    async def _serve(self, room: RoomWork) -> None:
        while not room.is_gone:
            await room.changed.wait()
            room.changed.clear()
            try:
                await self._look_at(room)
            except BusError as error:
                if error.code in LEFT:
                    room.leave()
                elif error.cause == "disk_full":
                    await asyncio.sleep(RETRY_SECONDS)
                    room.update(room.row)
                else:
                    raise

    async def _look_at(self, room: RoomWork) -> None:
        if room.is_gone:
            return
        await room.read()
        while room.may_have_work and not self._paused.is_set() and not self._is_spent:
            await self._start_next(room)
        await room.confirm()
        await room.agree_to_close()
        if room.row.room == self.room and not room.is_running:
            if room.row.ended:
                self._end(cast(Ending, room.row.state))
            elif room.is_held_by_cap:
                self._end("cap_reached")
        if self._paused.is_set() and room.may_have_work:
            await first_of(self._unpaused.wait(), room.changed.wait())
            room.changed.set()

    # Running it

    @property
    def _is_spent(self) -> bool:
        return 0 < self.most_runs <= self._started

    async def _start_next(self, room: RoomWork) -> None:
        """Wait for a free slot. A task is taken only then, so that it stays free for other workers."""
        await self._slots.acquire()
        work = None
        try:
            async with self._starting:
                if not (self._paused.is_set() or self._is_spent) and (work := await room.next_work()):
                    self._started += 1
                    if self.limits:
                        self.limits.note_start()
                    self._note_pause()
                    room.track(work, stop := asyncio.Event())
                    self._spawn(self._run(room, work, stop))
        finally:
            if not work:
                self._slots.release()

    async def _run(self, room: RoomWork, work: Work, stop: asyncio.Event) -> None:
        prefix = scratch_prefix(self.bus.settings.home, self.bus.name)
        status = await JobRun(
            self.worker, room, work, self.folder, prefix, self.next_role, self.tell
        ).until_reported(stop)
        if self.limits and status != "stopped":
            self.limits.note_end(failed=status == "failed")
        self._note_pause()
        self._slots.release()
        try:
            await room.finish(work)
        except BusError as error:
            if error.code not in LEFT and error.cause != "disk_full":
                raise
        self.replies += 1
        self.failures += status == "failed"
        self.listing.changed.set()
        if self.replies == self.most_runs:
            if self._joined:
                with suppress(BusError):  # only a courtesy to those who wait
                    text = f"I have spent my reply budget of {self.most_runs}."
                    await self._joined.bus.signal(self.room, "fold", text=text)
            self._end("budget_spent")

    # Pausing

    def _note_pause(self) -> None:
        paused = bool(self.limits and self.limits.pause)
        (self._paused if paused else self._unpaused).set()
        (self._unpaused if paused else self._paused).clear()
        self.listing.changed.set()

    async def _report_pauses(self) -> None:
        while True:
            await self._paused.wait()
            assert self.limits and self.limits.pause
            name, pause = self.bus.name, self.limits.pause
            self.tell(f"{name} is paused ({pause.cause}). End that with `natsbus offer {name} --resume`.")
            try:
                await self._await_resume(self.limits, pause)
            except BusError as error:
                if error.code != "forbidden":
                    raise
                while self._started > self.replies:  # a guest has no person here who could end the pause
                    await asyncio.sleep(RETRY_SECONDS)
                return self._end("paused")
            self.tell(f"{name} goes on.")
            self.limits.resume()
            self._note_pause()

    async def _await_resume(self, limits: RunLimits, pause: PauseRunner) -> None:
        """A spent budget also ends with its day."""
        while (left := limits.seconds_to_next_day if pause.cause == "budget" else CALL_SECONDS) > 0:
            if not (await self._call(self.bus, replace(pause, timeout=min(left, CALL_SECONDS)))).paused:
                return
        await self._withdraw_pause()

    async def _withdraw_pause(self) -> None:
        impatient = self.bus.with_traits()
        impatient.patience = BRIEF
        with suppress(BusError):  # the person can still end the need
            await impatient.call(Resume(self.bus.name))

    async def _call(self, bus: Bus, op: Op[R]) -> R:
        """Through any outage. A key makes a second try of a report harmless."""
        told = False
        while True:
            try:
                return await bus.call(op)
            except BusError as error:
                if error.cause not in PASSING:
                    raise
                if not told:
                    self.tell(f"{error.message} Trying again.")
                told = True
                await asyncio.sleep(RETRY_SECONDS)
