"""One command being decided: what a rule may know, and the events that it has emitted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from natsbus.protocol.entries import PERSON, SYSTEM, Entry, EntryKind, Presence
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops.files import Upload
from natsbus.protocol.text import some_of
from natsbus.rules import asks, attachments, questions
from natsbus.rules.change import Change, Facts
from natsbus.rules.events import EntryPosted, Event, FactNoted
from natsbus.rules.people import People
from natsbus.rules.state import Member, Room

T = TypeVar("T")

GRACE = 60  # seconds that an agent has to come back, or to start, before others act on its absence


@dataclass(frozen=True, slots=True)
class Actor:
    """Who gives a command. The server has proved the machine."""

    name: str = SYSTEM
    machine: str = ""
    by: str = ""  # which person it is, if it is one

    @property
    def person(self) -> bool:
        return self.name == PERSON


# Whether one machine's words may reach an agent: with no consent, by an allowance, or not.
Verdict = Literal["needless", "given", "lacking"]


class Standing(NamedTuple):
    """How a member is judged at one moment, by `coordinator/rooms/presence.py`."""

    presence: Presence
    silence: float = 0  # seconds since its last command here; none while it waits
    offline: float = 0  # seconds for which it is known to have been gone
    is_expected: bool = False  # those who write to it are told that it will get their mail
    blocked: float = 0  # seconds for which its window is known to have been at a dialog


@dataclass(frozen=True, slots=True)
class Attendance:
    """What the coordinator knows of a room's members, by name."""

    standing: Callable[[str], Standing] = lambda _: Standing("live")
    waiting: Callable[[str], bool] = lambda _: False  # for a task
    stale_after: float = 900
    task_lease: float = 3600
    unread: Callable[[str], int] = lambda _: 0
    people: People = field(default_factory=lambda: People(""))
    consent: Callable[[str, Actor], Verdict] = lambda machine, agent: "needless"

    @property
    def grace(self) -> float:
        """For work. A short `task_lease` shortens it, but lets no ballot pass over a member sooner."""
        return min(GRACE, self.task_lease)

    def presence(self, name: str) -> Presence:
        return self.standing(name).presence

    def silence(self, name: str) -> float:
        return self.standing(name).silence

    def is_here(self, name: str) -> bool:
        return self.presence(name) in ("waiting", "live")

    def has_promised_mail(self, name: str) -> bool:
        return bool(self.unread(name)) and self.standing(name).is_expected

    def absent(self, room: Room) -> list[str]:
        """The members that others need not wait for: the stale, and those offline for longer than a restart.

        One that awaits the person's answer keeps its place.
        """
        asking = {question.sender for question in room.questions.values()}
        judged = ((name, self.standing(name)) for name in room.members if name not in asking)
        return [name for name, it in judged if it.silence >= self.stale_after or it.offline >= GRACE]

    def present(self, room: Room) -> list[str]:
        absent = set(self.absent(room))
        return [name for name in room.members if name not in absent]


class FactNeeded(Exception):
    """A rule asked for a fact that was not loaded. The coordinator loads it and decides again."""

    def __init__(self, key: str) -> None:
        self.key = key


class EntryNeeded(Exception):
    """A rule asked for an earlier entry, which the coordinator loads in the same way."""

    def __init__(self, seq: int) -> None:
        self.seq = seq


def entry_key(seq: int) -> str:
    """Where a loaded entry is among the known facts."""
    return f"entry.{seq}"


@dataclass(slots=True)
class Decision:
    room: Room
    actor: Actor
    now: datetime
    attendance: Attendance
    known: Mapping[str, Any]  # facts that were loaded; None where there is no such fact
    hint: Hints = field(default_factory=Hints)
    events: list[Event] = field(default_factory=list)
    floor: int = 0  # new entries are numbered above it
    facts: Facts = field(default_factory=dict)
    upload: Upload | None = None  # whose files go with the command's message or task
    attached: bool = False  # they have
    newly_joined: bool = False  # the actor became a member in this command
    screen: Callable[["Decision", Entry], Entry] = lambda decision, entry: entry  # see `consent.screen`

    @property
    def people(self) -> People:
        return self.attendance.people

    @property
    def colleague(self) -> str:
        """The actor's person, or "" for the site's first, who has all that an earlier release stored."""
        person = self.people.person_of(self.actor.machine)
        return "" if person == self.people.first else person

    def emit(self, event: Change) -> None:
        self.events.append(event)  # type: ignore[arg-type]
        self.room = event.apply(self.room)
        self.facts |= event.facts()

    def post(
        self, kind: EntryKind, body: str = "", seen: int = 0, *, settles: tuple[int, ...] = (), **fields: Any
    ) -> int:
        """Add an entry from the actor, and give its seq. `settles` names the questions that it ends."""
        upload = None if self.attached or kind in ("notice", "vote") else self.upload
        entry = Entry(
            seq=max(self.room.head, self.floor) + 1,
            kind=kind,
            sender=self.actor.name,
            machine=self.actor.machine,
            person=self.actor.person,
            by=self.actor.by,
            at=self.now,
            body=body,
            files=upload.files if upload else (),
            **fields,
        )
        if self.room.asks and not entry.reply_to and (ask := asks.settled_by(self.room, entry, seen)):
            entry = msgspec.structs.replace(entry, question=ask.seq)
        entry = self.screen(self, entry)
        concerns_questions = self.room.questions or questions.asks(entry)
        self.emit(EntryPosted(entry, seen, settles if concerns_questions else None))
        if upload:
            if self.fact(attachments.entry_of(upload.id), int):
                raise BusError("conflict", "Another entry has that upload.", "Send the files again.")
            self.attached = True
            self.emit(FactNoted(attachments.upload_of(entry.seq), upload.id))
            self.emit(FactNoted(attachments.entry_of(upload.id), entry.seq))
        return entry.seq

    def fact(self, key: str, shape: type[T]) -> T | None:
        if key not in self.facts and key not in self.known:
            raise FactNeeded(key)
        value = self.facts[key] if key in self.facts else self.known[key]
        return None if value is None else msgspec.convert(value, shape)

    def entry(self, seq: int) -> Entry:
        """An entry that has been posted, by this command or an earlier one."""
        for event in self.events:
            if isinstance(event, EntryPosted) and event.entry.seq == seq:
                return event.entry
        if entry_key(seq) not in self.known:
            raise EntryNeeded(seq)
        entry: Entry = self.known[entry_key(seq)]
        return entry

    def member(self) -> Member:
        return member_of(self.room, self.actor, self.hint)

    def require_not_ended(self) -> None:
        if self.room.ended:
            problem = f"{self.room.id} is {self.room.state}."
            raise BusError("room_closed", problem, f"Open another room; {self.hint('recap')} reads this one.")

    def require_open(self) -> None:
        """A person may still speak in a paused room, since the pause often waits for them."""
        self.require_not_ended()
        if self.room.state == "paused" and not self.actor.person:
            raise BusError("room_paused", f"{self.room.id} is paused.", f"Wake it with {self.hint('wake')}.")


def member_of(room: Room, actor: Actor, hint: Hints) -> Member:
    member = room.members.get(actor.name)
    if not member:
        join = hint("join")
        step = f"Run {join}."
        if own := [name for name, other in room.members.items() if other.machine == actor.machine]:
            flag = hint.option("as")
            names = some_of(own, 5)
            step = f"If you are one of this machine's members ({names}), pass {flag}. If not, run {join}."
        raise BusError("not_a_member", f"{actor.name!r} has not joined {room.id}.", step)
    require_own_name(room, actor)
    return member


def require_own_name(room: Room, actor: Actor) -> None:
    """Refuse a name that another machine holds in this room."""
    member = room.members.get(actor.name)
    if member and member.machine != actor.machine:
        problem = f"In {room.id} the name {actor.name!r} belongs to the machine {member.machine}."
        raise BusError("name_taken", problem, "Use another name, or join with its reclaim token.")
