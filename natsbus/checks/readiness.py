"""The five-step sign-off by which two agents prove that they can reach each other.

Each side opens with a first post and reads nothing older. Whoever then sees the other's first post
acknowledges it, and each later message replies to the one before. So the two may start in either order,
either may start again, and no message of an earlier run can count.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from time import monotonic

from msgspec import Struct

from natsbus.client.bus import Bus
from natsbus.client.names import repository
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.fields import build
from natsbus.protocol.names import FullName
from natsbus.protocol.ops import Line, Name, Result, RoomRef, Timeout
from natsbus.protocol.ops.talk import Inbox
from natsbus.protocol.text import some_of
from natsbus.protocol.wire import split_room
from natsbus.rules.names import checked_label
from natsbus.workflows.export import pages

TOPIC = "agent-bus-readiness"
READY = "READY: Agent Bus MCP usable for peer coordination."
STEPS = ("first post", "acknowledgement", "readiness message", "replay", "READY from both")
FIRST, ACKNOWLEDGEMENT, READINESS, REPLAY, SIGN_OFF = STEPS
PARK_SECONDS = 5  # the agent's own poller may take a message before `inbox` is asked about it


class Step(Struct, omit_defaults=True):
    step: str
    ok: bool
    by: str = ""
    seq: int = 0
    ms: float | None = None  # until our message was stored, or from our last one until theirs came


class Readiness(Result):
    ready: bool
    site: str
    room: str
    name: str
    peer: str
    steps: list[Step]


class _Arguments(Struct):
    peer: Name
    room: RoomRef = TOPIC
    path: Line = ""
    timeout: Timeout = 120


async def ready(
    bus: Bus, peer: str, room: str = TOPIC, path: str = "", timeout: float | timedelta | str | None = 120
) -> Readiness:
    """Sign off with a peer that does the same. A failure is a `BusError` with `cause` and `steps`."""
    asked = build(_Arguments, {"peer": peer, "room": room, "path": path, "timeout": timeout})
    peer = checked_label(asked.peer, "peer's name")
    if peer in ("", bus.name):
        raise BusError("invalid", "The peer must be another agent.", "Give the name that it acts under.")
    path = checked_label(asked.path, "path") or f"{repository(Path.cwd()).name}/"
    run = _Run(bus, peer, asked.room, path, monotonic() + asked.timeout)
    try:
        await run.perform()
    except BusError as error:
        cause = "no_topic" if error.code == "room_not_found" else error.code
        error.details = {"cause": cause, **error.details, "ready": False, "site": run.site}
        error.details["steps"] = run.checklist()
        raise
    step = f"{run.name} and {run.peer} can reach each other. Open a room for the work."
    return Readiness(True, run.site, run.room, run.name, run.peer, run.checklist(), next=step)


@dataclass
class _Run:
    bus: Bus
    peer: str
    room: str
    path: str
    deadline: float
    site: str = ""
    name: str = ""  # as the room spells it
    done: list[Step] = field(default_factory=list)
    posted_at: float = 0

    def checklist(self) -> list[Step]:
        return [*self.done, *(Step(step, False) for step in STEPS[len(self.done) :])]

    async def perform(self) -> None:
        self.site = split_room(self.room)[1] or (await self.bus.site()).name
        await self.bus.call(Inbox(), self.site)  # it changes nothing, so a failure here is never unconfirmed
        if self.room == TOPIC:
            self.room = (await self.bus.open(TOPIC, "topic")).room
        joined = await self.bus.join(self.room)
        self.room, self.name = joined.room, joined.name
        self.done = [await self._post(FIRST, f"## Status\nChecking the bus with {self.peer}, in {self.path}")]
        async with aclosing(self._from_peer(self.done[0].seq)) as entries:
            async for entry in entries:
                await self._answer(entry)
                if len(self.done) == len(STEPS):
                    break
        with suppress(BusError):  # at worst they stay unread
            await self._mark_read()
        if len(self.done) < len(STEPS):
            raise await self._silence()

    async def _answer(self, entry: Entry) -> None:
        step = _step_of(entry)
        if step == FIRST:
            self.peer = entry.sender
            self.done = [Step(FIRST, True, entry.sender, entry.seq)]
            await self._take(ACKNOWLEDGEMENT, f"## Status\nI read your message {entry.seq} from the bus.")
            claim = f"I can coordinate with {self.peer} through this topic."
            await self._take(READINESS, f"## Claim / Observation\n{claim}\n\n## Evidence\n{self.path}")
        elif step == STEPS[len(self.done)] and entry.reply_to == self.done[-1].seq:
            self.peer = entry.sender
            who = f"{self.name}, {self.peer}" if step == SIGN_OFF else self.peer
            self.done.append(Step(step, True, who, entry.seq, _since(self.posted_at)))
            if step == READINESS:
                order = await self._replay()
                await self._take(REPLAY, f"## Status\nThe replay confirms order and identities: {order}.")
            elif step == REPLAY:
                await self._replay()
            if step in (READINESS, REPLAY):
                await self._post(SIGN_OFF, READY)

    async def _take(self, step: str, text: str) -> None:
        self.done.append(await self._post(step, text))

    async def _post(self, step: str, text: str) -> Step:
        """A first post goes to everyone, since the peer may not have joined."""
        self.posted_at = monotonic()
        sent = await self.bus.send(
            self.room,
            text if step == SIGN_OFF else f"agent: {self.name}\nruntime: natsbus\n\n{text}",
            to=self.peer if self.done else "",
            type="status",
            reply_to=self.done[-1].seq if self.done else 0,
            metadata={"readiness": step, "with": self.peer},
            guard=False,
        )
        return Step(step, True, self.name, sent.seq, _since(self.posted_at))

    async def _from_peer(self, after: int) -> AsyncGenerator[Entry]:
        """Until the deadline. A `wait` would take the agent's other mail, and end its own poller."""
        known: dict[str, int] = {}
        while True:
            async for page in pages(self.bus, self.room, after):
                after = page.after
                for entry in page.entries:
                    for_us = entry.is_for(self.name) and _same(_noted(entry, "with"), self.name)
                    if for_us and goes_by(entry.sender, self.peer):
                        yield entry
            if (left := self.deadline - monotonic()) <= 0:
                return
            parked = Inbox(min(left, PARK_SECONDS), known=known | {self.room: after})
            known = {row.room: row.head for row in (await self.bus.call(parked, self.site)).rooms}

    async def _replay(self) -> str:
        """Read the steps so far from the log again."""
        expected = [(step.seq, step.by, step.step) for step in self.done]
        seqs = {step.seq for step in self.done}
        found = [
            (entry.seq, entry.sender, _step_of(entry))
            async for page in pages(self.bus, self.room, min(seqs) - 1)
            for entry in page.entries
            if entry.seq in seqs
        ]
        if found != expected:
            problem = f"The replay of {self.room} differs from what was delivered."
            raise BusError("conflict", problem, "Look at it with recap, then start again.", cause="replay")
        return ", ".join(f"{seq} from {sender}" for seq, sender, _ in found)

    async def _mark_read(self) -> None:
        """Move the cursor past sign-offs, up to the first other entry that awaits this agent."""
        for row in (await self.bus.call(Inbox(), self.site)).rooms:
            if row.room == self.room:
                async for page in pages(self.bus, self.room, row.seen):
                    mail = [e.seq for e in page.entries if e.is_for(self.name) and not _step_of(e)]
                    await self.bus.ack(self.room, mail[0] - 1 if mail else page.after)
                    if mail:
                        return

    async def _silence(self) -> BusError:
        others = [row.name for row in (await self.bus.status(self.room)).members if row.name != self.name]
        place = f"in {self.room} on site {self.site}"
        problem = f"No message from {self.peer} {place}. Other members: {some_of(others)}."
        if len(self.done) > 1:
            problem = f"No message from {self.peer} after step {len(self.done)}, {place}."
        fix = (
            f"Start again while {self.peer} runs `ready` with {self.name}. "
            f"If it names a site other than {self.site}, you are on different buses."
        )
        return BusError("unavailable", problem, fix, cause="no_peer")


def _noted(entry: Entry, key: str) -> str:
    return str((entry.metadata or {}).get(key, ""))


def _step_of(entry: Entry) -> str:
    step = _noted(entry, "readiness")
    return step if step in STEPS and (step != SIGN_OFF or entry.body == READY) else ""


def goes_by(sender: str, given: str) -> bool:
    """A name given with no site stands for that name at any."""
    return given in (sender, FullName.parse(sender).name)


def _same(one: str, other: str) -> bool:
    """Each site spells the other's members with their site, and may leave it off its own."""
    return FullName.parse(one).name == FullName.parse(other).name


def _since(start: float) -> float:
    return round((monotonic() - start) * 1000, 1)
