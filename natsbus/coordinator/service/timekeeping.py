"""What time does to rooms: members go stale, ballots pass, work gets stuck, and idle rooms end."""

import asyncio
from contextlib import suppress
from functools import partial
from time import monotonic

from natsbus.coordinator.gate.access import now
from natsbus.coordinator.gate.room_access import new_token
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.supervision import attempt
from natsbus.protocol.entries import Presence
from natsbus.rules import ballots, conversations, holds, lifecycle, stuck, tasks
from natsbus.rules.decision import Decision

LONGEST_TICK = 5  # seconds
JUMP_SECONDS = 60  # a smaller step of the clock is ignored
STEADY_SECONDS = 60  # the clock ends no room until it has run this long since a jump or the start


class Timekeeper:
    """A tick's cost follows the rooms that have not ended."""

    def __init__(self, rooms: RoomRegistry) -> None:
        settings = rooms.settings
        shortest = min(
            settings.stale_after, settings.task_lease, settings.archive_after, settings.quiet_after
        )
        self._rooms = rooms
        self._settings = settings
        self._pause = min(LONGEST_TICK, shortest / 4)
        self._steady_seconds = min(STEADY_SECONDS, settings.archive_after, settings.quiet_after)
        self._offset = _clock_offset()
        self._steady_since = monotonic()
        self._has_jumped = False
        self._missing: dict[str, dict[str, Presence]] = {}  # by room, who was not here at the last tick

    async def run(self) -> None:
        await self._undo_early_archives()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._pause):
                    await self._rooms.judge.changed.wait()
            self._rooms.judge.changed.clear()
            await self._tick()

    @property
    def _clock_is_steady(self) -> bool:
        """Asked at each use, since the clock can jump in the middle of a tick."""
        jumping = abs(_clock_offset() - self._offset) > JUMP_SECONDS
        return not jumping and monotonic() - self._steady_since >= self._steady_seconds

    async def _tick(self) -> None:
        rooms = self._rooms
        await self._watch_clock()
        if self._clock_is_steady or not self._has_jumped:
            aging = rooms.directory.let_time_pass(now(), rooms.judge.works_on)
            await attempt(rooms, "aging the directory", "", aging)
        for live in list(rooms.written_lately.values()):
            live.log.outcomes.forget_old()
            if not live.log.outcomes:
                del rooms.written_lately[live.id]
        for live in [live for live in rooms.logs.values() if live.log.needs_settling]:
            await attempt(rooms, "settling the log", live.id, live.log.settle())
        self._missing = {room: names for room, names in self._missing.items() if room in rooms.unended}
        for live in list(rooms.unended.values()):
            await attempt(rooms, "keeping time", live.id, self._let_time_pass(live))
        for live in list(rooms.closed.values()):
            if not self._archive_due(live):
                break  # those after it were closed later
            await attempt(rooms, "keeping time", live.id, self._let_time_pass(live))

    async def _watch_clock(self) -> None:
        step = _clock_offset() - self._offset
        self._offset += step
        if abs(step) > JUMP_SECONDS:
            self._steady_since = monotonic()
            self._has_jumped = True
        if step < -JUMP_SECONDS:
            await self._undo_early_archives()

    async def _undo_early_archives(self) -> None:
        after = self._settings.archive_after
        moment = now()
        for live in self._rooms:
            if lifecycle.archived_early(live.room, moment, after):
                undo = partial(lifecycle.undo_early_archive, after=after)
                await attempt(self._rooms, "keeping time", live.id, live.apply(undo))

    def _archive_due(self, live: LiveRoom) -> bool:
        return lifecycle.archive_due(live.room, now(), self._settings.archive_after) and self._clock_is_steady

    async def _let_time_pass(self, live: LiveRoom) -> None:
        room = live.room
        attendance = live.attendance
        missing = {name: attendance.presence(name) for name in live.seats if not attendance.is_here(name)}
        if missing != self._missing.get(live.id, {}):
            self._missing[live.id] = missing
            live.changed()
        if any(tasks.lapsed(task, attendance, now()) for task in room.work.active.values()):
            live.wake()
        passing = any(ballots.tally(room, motion, attendance).passed for motion in room.votes)
        quiet = conversations.end_due(room, attendance, now(), self._settings.quiet_after)
        quiet = quiet and self._clock_is_steady
        if passing or quiet or stuck.report_due(room, attendance, now()) or self._archive_due(live):
            await live.apply(self._apply_time)
        if room.holds:
            await self._settle_holds(live)

    async def _settle_holds(self, live: LiveRoom) -> None:
        """Follow a revocation, or an allowance whose own request did not get to this room."""
        ages = self._clock_is_steady
        settle = partial(holds.settle, is_gone=self._rooms.judge.is_shut_out, new_token=new_token, ages=ages)
        await live.apply(settle)

    def _apply_time(self, decision: Decision) -> None:
        ballots.recount(decision)
        stuck.report(decision)
        if self._clock_is_steady:
            conversations.end_if_quiet(decision, self._settings.quiet_after)
            lifecycle.archive(decision, self._settings.archive_after)


def _clock_offset() -> float:
    """A number that stays the same until the clock is set, or the machine sleeps."""
    return now().timestamp() - monotonic()
