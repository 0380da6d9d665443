"""A runner's work in one room: finding what is due, running it, and confirming what has been dealt with.

A message is confirmed only once its reply is stored, so whatever a crash interrupts is found again.
"""

import asyncio
from collections import deque
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops.rooms import Vote
from natsbus.protocol.ops.runs import ServedRoom, TakeTask
from natsbus.protocol.ops.talk import Ack, Recap
from natsbus.protocol.ops.teams import Assignment
from natsbus.runners.choosing import asks_for_answer, is_reply_for_another, key_of

EARLIER = 40  # the most entries before a message that a worker is shown

R = TypeVar("R", bound=Result)


class RetriedCall(Protocol):
    async def __call__(self, op: Op[R]) -> R: ...


class Work(NamedTuple):
    entry: Entry
    assignment: Assignment | None = None
    version: int = 0  # of the room, when the message was read or the task was taken


class RoomWork:
    def __init__(self, row: ServedRoom, call: RetriedCall, name: str, *, is_own: bool, serial: bool) -> None:
        """`is_own`: the runner was started for this room. `serial`: its messages run one at a time."""
        self.row = row
        self.call = call
        self.name = name
        self.changed = asyncio.Event()
        self.skipped: set[int] = set()  # the seqs that get no run
        self.is_gone = False
        self._is_own = is_own
        self._serial = serial
        self._read_through = 0
        self._queued: deque[Work] = deque()
        self._runs: dict[int, tuple[Work, asyncio.Event]] = {}  # by seq, with what stops each
        self._unanswered: set[int] = set()  # the messages that are queued or running
        self._may_have_task = self._is_taking = False
        self.update(row)

    @property
    def is_running(self) -> bool:
        return bool(self._runs)

    @property
    def is_idle(self) -> bool:
        return not (self._queued or self._runs or self._is_taking)

    @property
    def is_held_by_cap(self) -> bool:
        return bool(self._queued) and self.row.full

    def update(self, row: ServedRoom) -> None:
        """Take in the room's new state, and stop the runs whose results it would not take.

        In the runner's own room a message's run goes on, since its user can still read the reply on stderr.
        """
        self.row = row
        self._may_have_task = row.task_offered or bool(row.holding)
        for work, stop in self._runs.values():
            is_taken_away = row.version >= work.version and f"t{work.entry.seq}" not in row.holding
            if is_taken_away if work.assignment else row.ended and not self._is_own:
                stop.set()
        self.changed.set()

    def leave(self) -> None:
        """Stop every run, since this member has been removed or the room is gone."""
        self.is_gone = True
        self._queued.clear()
        for _, stop in self._runs.values():
            stop.set()
        self.changed.set()

    async def read(self) -> None:
        """Queue the new messages that are meant for this member, and that it has not answered."""
        if self.row.ended:  # no run is made for a reply that the room would not take
            self._unanswered -= {work.entry.seq for work in self._queued}
            self._queued.clear()
        if not self.row.unread:
            return
        version, has_ended = self.row.version, self.row.ended
        after = self._read_through if self._unanswered else self.row.seen
        found: dict[str, Entry] = {}  # by the key that its reply would have
        open_to_all = self._is_own or self.row.is_party
        while True:
            page = await self.call(Recap(self.row.room, after))
            for entry in page.entries:
                if entry.sender == self.name:
                    is_reply = entry.run and entry.run.status != "stopped"
                    found.pop(key_of(entry.reply_to) if is_reply else entry.key, None)
                elif entry.seq not in self.skipped and asks_for_answer(
                    entry, self.name, open_to_all=open_to_all
                ):
                    found[key_of(entry.seq)] = entry
            after = page.after
            if not page.more:
                break
        due = [entry for entry in found.values() if not (has_ended or await self._is_for_another(entry))]
        self._queued += (Work(entry, version=version) for entry in due)
        self._unanswered |= {entry.seq for entry in due}
        self._read_through = after

    async def _is_for_another(self, entry: Entry) -> bool:
        seq = entry.question or entry.reply_to
        earlier = (await self.call(Recap(self.row.room, seq - 1, limit=1))).entries if seq else []
        return bool(earlier) and is_reply_for_another(entry, earlier[0], self.name)

    async def earlier(self, seq: int, after: int) -> list[Entry]:
        """The latest messages between two seqs that this member wrote or was given."""
        after = max(after, self.row.start, seq - 1 - EARLIER)
        entries: list[Entry] = []
        while after < seq - 1:
            page = await self.call(Recap(self.row.room, after, limit=seq - 1 - after))
            entries += [entry for entry in page.entries if entry.seq < seq and entry.kind == "message"]
            after = page.after if page.more else seq
        return [entry for entry in entries if entry.sender == self.name or entry.is_for(self.name)]

    @property
    def may_have_work(self) -> bool:
        return not self.is_gone and (self._may_start_message or self._may_have_task)

    @property
    def _may_start_message(self) -> bool:
        is_busy = self._serial and len(self._unanswered) > len(self._queued)
        takes_replies = not (self.row.full or self.row.ended or self.row.state == "paused")
        return bool(self._queued) and takes_replies and not is_busy

    async def next_work(self) -> Work | None:
        if self._may_start_message:
            return await self._next_message()
        return await self._next_task() if self.may_have_work else None

    async def _next_message(self) -> Work | None:
        """One that has had to wait is read again, since it may have been redacted meanwhile."""
        work = self._queued[0]
        is_wanted = True
        if work.version != self.row.version:
            entries = (await self.call(Recap(self.row.room, work.entry.seq - 1, limit=1))).entries
            is_wanted = any(entry.seq == work.entry.seq and not entry.redacted for entry in entries)
        if self.is_gone:
            return None
        self._queued.popleft()
        if not is_wanted:
            self._unanswered.discard(work.entry.seq)
        return work if is_wanted else None

    async def _next_task(self) -> Work | None:
        self._may_have_task = False
        running = [f"t{seq}" for seq, (work, _) in self._runs.items() if work.assignment]
        if not (self.row.task_offered or set(self.row.holding) - set(running)):
            return None
        self._is_taking = True
        try:
            taken = await self.call(TakeTask(self.row.room, running))
        finally:
            self._is_taking = False
        if not (taken.assignment and (task := taken.assignment.task)):
            return None
        self._may_have_task = True
        entry = Entry(
            seq=task.seq,
            kind="task",
            sender=task.sender,
            at=task.at,
            body=task.body,
            to=task.role,
            files=task.files,
        )
        return Work(entry, taken.assignment, taken.version)

    def track(self, work: Work, stop: asyncio.Event) -> None:
        self._runs[work.entry.seq] = work, stop
        self.update(self.row)  # the task may have been dropped while it was being taken
        if self.is_gone:
            stop.set()

    def note_refusal(self, work: Work, error: BusError) -> None:
        """A message whose reply met the cap is run again once that is raised. Any other is passed over."""
        if error.code == "cap_reached" and not self.row.conversation:
            self.row = replace(self.row, full=True)
            self._queued.appendleft(work)
        else:
            self.skipped.add(work.entry.seq)

    async def finish(self, work: Work) -> None:
        """Note that a run has been reported."""
        if work not in self._queued:
            self._unanswered.discard(work.entry.seq)
        try:
            if not work.assignment:
                await self.confirm()
        finally:
            del self._runs[work.entry.seq]
            self._may_have_task = self.row.task_offered or bool(self.row.holding)
            self.changed.set()

    async def confirm(self) -> None:
        """Move the cursor up to the first message that has no reply yet."""
        through = min(self._unanswered, default=self._read_through + 1) - 1
        if through > self.row.seen and not self.is_gone:
            await self.call(Ack(self.row.room, through))

    async def agree_to_close(self) -> None:
        """With everything answered, it has no reason to hold up the others' ballot."""
        if self.row.close_proposed and self.is_idle and not self.is_gone:
            try:
                await self.call(Vote(self.row.room, "close", max(self._read_through, self.row.seen)))
            except BusError as error:
                if error.code not in ("unseen_messages", "room_closed"):
                    raise
