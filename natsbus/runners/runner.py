"""A member with no window: a program answers each of its messages and tasks."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, TypeVar, cast

from natsbus.client.bus import Bus
from natsbus.protocol.entries import PERSON, Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops.agents import Attend
from natsbus.protocol.ops.files import Fetch
from natsbus.protocol.ops.overview import RoomStatus, Status
from natsbus.protocol.ops.rooms import Signal, Vote
from natsbus.protocol.ops.talk import Ack, Inbox, Send, Wait
from natsbus.protocol.ops.teams import ANY_ROLE, Assignment, Handoff, NextTask, TaskView
from natsbus.protocol.text import quoted
from natsbus.runners.program import Failed, output_of
from natsbus.workflows.export import pages
from natsbus.workflows.poll import PASSING

FAILURE = "run_failed"  # the type of a message that reports a failed command; no runner answers one
KEY = "run-"  # with the seq that it answers, the key of a reply
ATTEND_SECONDS = 300

Ending = Literal["budget_spent", "cap_reached", "closed", "archived", "superseded", "stopped"]
Post = Callable[[str, bool], Awaitable[None]]  # stores a text, given whether it reports a failure
R = TypeVar("R", bound=Result)


@dataclass
class Runner:
    bus: Bus
    room: str
    command: Sequence[str]
    tell: Callable[[str], None]  # shows progress to whoever started it
    role: str = ""
    next_role: str = PERSON
    seconds: float = 600
    budget: int = 10
    model: str = ""
    replies: int = 0
    failures: int = 0
    _name: str = ""  # as the room spells it
    _answered: set[str] = field(default_factory=set)

    async def run(self) -> Ending:
        await self._join()
        attending = asyncio.create_task(self._attend())
        try:
            return await self._serve()
        except BusError as error:
            if error.code in ("cap_reached", "room_closed"):
                return "cap_reached" if error.code == "cap_reached" else "closed"
            raise
        finally:
            attending.cancel()

    async def _join(self) -> None:
        room = await self.bus.status(self.room)
        self.room = room.room
        roles = [role.role for role in room.team.roles] if room.team else []
        if self.role and not roles:
            raise BusError("invalid", f"{room.room} is a {room.kind}, not a team.", "Leave out --role.")
        for role, known in ((self.role, ["", *roles]), (self.next_role, [*roles, PERSON, ANY_ROLE])):
            if role not in known:
                raise BusError(
                    "invalid", f"{role!r} is not a role here.", f"Use {', '.join(filter(None, known))}."
                )
        if self.role:  # which joins at the room's end, since a task carries its own context
            unnamed = not self.bus.settings.name
            # It is another agent than the one in this folder's window, which must not be woken for its tasks.
            agent = self.bus.named(f"{self.bus.name}-runner") if unnamed else self.bus
            assigned = await agent.next_task(self.room, self.role, 0, unnamed=unnamed)
            self.bus = self.bus.named(assigned.name)
        joined = await self.bus.join(self.room, self.model)
        self._name = joined.name
        if joined.resumed and joined.unread:  # it may have died between a reply and the receipt
            async for page in pages(self.bus, self.room, joined.seen):
                self._answered |= {entry.key for entry in page.entries if entry.sender == joined.name}
        self._answered |= _settled(joined.entries)
        self.tell(f"{joined.name} is waiting in {self.room}, with a reply budget of {self.budget}.")

    async def _serve(self) -> Ending:
        look_for_task, timeout = bool(self.role), 0
        while self.replies < self.budget:
            if look_for_task:
                assignment = await self._call(NextTask(self.room, self.role, 0))
                if assignment.task:
                    await self._hand_off(assignment)
                    continue
            delivery = await self._call(Wait(self.room, timeout=timeout, limit=1))
            if delivery.entries:
                await self._answer(delivery.entries[0])
                await self._call(Ack(self.room, delivery.seen))
            elif delivery.status in ("closed", "archived", "superseded"):
                return cast(Ending, delivery.status)
            elif delivery.status == "task" and (look_for_task or not self.role):
                await asyncio.sleep(1)  # it is for another of this name's roles, and stays due
            elif not timeout and delivery.status != "task":
                await self._agree_to_close(delivery.seen)
            look_for_task = bool(self.role) and delivery.status == "task"
            timeout = 0 if delivery.entries else 50
        with suppress(BusError):  # only a courtesy to those who wait
            await self.bus.signal(self.room, "fold", text=f"I have spent my reply budget of {self.budget}.")
        return "budget_spent"

    async def _agree_to_close(self, seen: int) -> None:
        """With everything answered, it has no reason to hold up the others' ballot."""
        ballots = (await self._call(Status(self.room))).ballots
        if any(ballot.motion == "close" and self._name not in ballot.voters for ballot in ballots):
            try:
                await self._call(Vote(self.room, "close", seen))
            except BusError as error:
                if error.code != "unseen_messages":
                    raise

    async def _answer(self, entry: Entry) -> None:
        key = f"{KEY}{entry.seq}"
        is_content = entry.kind in ("message", "packet") and not entry.redacted
        if not is_content or entry.type == FAILURE or key in self._answered:
            return
        room = await self._open_room()
        is_asked = (room.kind, entry.type) == ("conversation", "question")  # which may be answered at the cap
        if room.hard_cap is not None and room.messages >= room.hard_cap and not is_asked:
            raise BusError("cap_reached", f"{self.room} has reached its cap.", "Extend it.")

        async def post(text: str, failed: bool) -> None:
            if not text:
                await self._call(Signal(self.room, "fold", text=f"Nothing to add to entry {entry.seq}."))
                return
            names = [PERSON, *(member.name for member in (await self._call(Status(self.room))).members)]
            to = entry.sender if entry.to and entry.sender in names else ""
            label = FAILURE if failed else ""
            await self._call(
                Send(self.room, text, to=to, type=label, reply_to=entry.seq, key=key, guard=False)
            )

        await self._respond(entry.kind, entry, post)

    async def _hand_off(self, assignment: Assignment) -> None:
        task = assignment.task
        assert task
        await self._open_room()

        async def post(text: str, failed: bool) -> None:
            target = PERSON if assignment.surface_to_user else self.next_role
            if task.part and target == PERSON:  # a part's result is for whoever delegated it
                target = ANY_ROLE
            message = text or "Done, with no output."
            await self._call(Handoff(self.room, self.role, message, PERSON if failed else target, task.id))

        await self._respond("task", task, post)

    async def _respond(self, kind: str, asked: Entry | TaskView, post: Post) -> None:
        facts = {"ROOM": self.room, "KIND": kind, "SEQ": str(asked.seq), "SENDER": asked.sender}
        environment = os.environ | {f"NATSBUS_RUN_{name}": value for name, value in facts.items()}
        # An agent inside the command must not take this member's mail, or be held by a hook for its own.
        environment |= {"NATSBUS_AS": "", "NATSBUS_HOOK_WAIT": "0"}
        subject = f"task t{asked.seq}" if kind == "task" else f"{kind} {asked.seq}"
        try:
            environment["NATSBUS_RUN_FILES"] = await self._fetch(asked.seq) if asked.files else ""
            reply = await output_of(self.command, asked.body, environment, self.seconds)
            await self._store(post, reply, False)
            self.tell(f"Answered {subject}.")
        except Failed as failure:
            report = f"The command {failure}, so {subject} has no answer."
            self.tell(report)
            await self._store(post, report, True)
            self.failures += 1
        self.replies += 1

    async def _fetch(self, seq: int) -> str:
        """The paths of an entry's files, one a line."""
        try:
            return "\n".join(file.path for file in (await self._call(Fetch(self.room, seq))).files)
        except BusError as error:
            self.tell(error.message)
            raise Failed("could not be given the attached files") from None

    async def _store(self, post: Post, text: str, failed: bool) -> None:
        while True:
            try:
                return await post(text, failed)
            except BusError as error:
                if error.code == "secret_detected":
                    raise Failed("wrote what looks like a credential") from None
                if error.code == "room_paused":
                    await self._awake()
                    continue
                self.tell(f"This reply was not stored. {error.message}\n{quoted(text)}")
                if error.code != "conflict":  # which means that the message or task was dealt with meanwhile
                    raise
                return None

    async def _open_room(self) -> RoomStatus:
        """No command is run for a reply that the room would not take."""
        room = await self._awake()
        reopens = (room.kind, room.state) == ("conversation", "closed")  # as one does that ended by itself
        if room.state != "open" and not reopens:
            raise BusError("room_closed", f"{self.room} is {room.state}.", "Open another room.")
        return room

    async def _awake(self) -> RoomStatus:
        """Sit out a pause without confirming anything."""
        while (room := await self._call(Status(self.room))).state == "paused":
            self.tell(f"{self.room} is paused; the reply waits.")
            heads = {row.room: row.head for row in (await self._call(Inbox(known={}))).rooms}
            await self._call(Inbox(50, known=heads | {self.room: room.head}))
        return room

    async def _attend(self) -> None:
        """Show that this member is there however long its command runs, and offline once the runner ends."""
        while True:
            try:
                await self.bus.call(Attend(self.room, ATTEND_SECONDS))
            except BusError:  # the main loop meets the same error, and reports it
                await asyncio.sleep(1)

    async def _call(self, op: Op[R]) -> R:
        """Through any outage. A key or a task's id makes a second try of a reply harmless."""
        while True:
            try:
                return await self.bus.call(op)
            except BusError as error:
                if error.cause not in PASSING:
                    raise
                self.tell(f"{error.message} Trying again.")


def _settled(earlier: list[Entry]) -> set[str]:
    """The keys of what others dealt with before it came: replies and what they answer, unless sent to it."""
    replies = [entry for entry in earlier if entry.kind == "message" and entry.reply_to]
    seqs = {seq for reply in replies for seq in (reply.seq, reply.reply_to)}
    return {f"{KEY}{entry.seq}" for entry in earlier if entry.seq in seqs and not entry.to}
