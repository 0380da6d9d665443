"""What can happen in a room. These are stored, so their fields are part of the format."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from natsbus.protocol.entries import Entry, Motion, State
from natsbus.rules import asks, questions, soft_cap
from natsbus.rules.change import Change, Facts, without
from natsbus.rules.hold_events import HoldEvent
from natsbus.rules.kinds import Kind
from natsbus.rules.state import Member, Room
from natsbus.rules.team_events import TeamEvent

# Entries that are no messages and yet answer an ask, so that they await its asker even after the room's end.
_ANSWERS = (("signal", "answer"), ("notice", "declined"))


class RoomOpened(Struct, frozen=True, omit_defaults=True, tag_field="event", tag="opened"):
    """The first event of every log."""

    id: str
    subject: str
    kind: Kind
    by: str
    at: datetime
    metadata: dict[str, Any] | None = None
    opener: tuple[str, str] | None = None
    above: int = 0
    between: tuple[str, ...] = ()
    awaits: str = ""
    awaits_party: str = ""
    parties: tuple[str, ...] = ()
    brought_in: tuple[str, ...] = ()

    def room(self) -> Room:
        return Room(
            id=self.id,
            subject=self.subject,
            kind=self.kind,
            between=self.between,
            awaits=self.awaits,
            awaits_party=self.awaits_party,
            parties=self.parties,
            brought_in=self.brought_in,
            metadata=self.metadata,
            opened_by=self.by,
            opener=self.opener,
            opened_above=self.above,
            opened_at=self.at,
            active_at=self.at,
            hard_cap=self.kind.hard_cap,
        )


class MemberJoined(Change, frozen=True, tag="joined"):
    """A new member, or one with a new machine, model or role."""

    member: Member
    awaited: bool = False  # it is the agent that a conversation awaited

    def apply(self, room: Room) -> Room:
        member = self.member
        if self.awaited:
            owed = tuple(replace(ask, agent=ask.agent or member.name) for ask in room.asks)
            room = replace(room, between=(*room.between, member.name), awaits="", asks=owed)
        return replace(
            room,
            members=room.members | {member.name: member},
            active_at=max(room.active_at, member.joined_at),
            opener=None if room.opener == (member.name, member.machine) else room.opener,
        )


class MemberLeft(Change, frozen=True, tag="left"):
    name: str

    def apply(self, room: Room) -> Room:
        return replace(
            room,
            members=without(room.members, self.name),
            votes=_without_votes(room, self.name),
            questions={key: q for key, q in room.questions.items() if q.sender != self.name},
            asks=tuple(ask for ask in room.asks if self.name not in (ask.asker, ask.agent)),
            passed_over=tuple(name for name in room.passed_over if name != self.name),
            claims=tuple(claim for claim in room.claims if claim.holder != self.name),
        )


class EntryPosted(Change, frozen=True, tag="posted"):
    entry: Entry
    seen: int = 0  # what its sender proved with it. Cursors are saved a little later, and this at once
    settles: tuple[int, ...] | None = None  # questions, by seq; given whenever the room has or gains one

    def apply(self, room: Room) -> Room:
        entry = self.entry
        latest: dict[str, Any] = {"last_entry": entry.seq}
        if entry.kind == "message":
            latest["last_message"] = entry.seq
        elif entry.kind == "packet" or (entry.kind, entry.type) in _ANSWERS:
            latest["last_packet"] = entry.seq
        members = {
            name: replace(m, **latest) if entry.is_for(name) else m for name, m in room.members.items()
        }
        if self.seen:
            members[entry.sender] = replace(members[entry.sender], proved=(self.seen, entry.seq))
        if entry.seq > room.head + 1:
            room = replace(room, gaps=(*room.gaps, (room.head, entry.seq - 1)))
        room = replace(
            room,
            head=entry.seq,
            active_at=entry.at,
            members=members,
            questions=questions.after(room, entry, self.settles),
        )
        room = asks.counted(soft_cap.counted(room, entry), entry, self.seen)
        if entry.kind != "message":
            return room
        return replace(
            room,
            messages=room.messages + 1,
            last_message=room.last_message if entry.to else entry.seq,
            last_addressed=entry.seq if entry.to else room.last_addressed,
            votes=_without_votes(room, entry.sender),
        )


class VoteCast(Change, frozen=True, tag="voted"):
    name: str
    motion: Motion

    def apply(self, room: Room) -> Room:
        return replace(room, votes=room.votes | {self.motion: (*room.votes.get(self.motion, ()), self.name)})


class BallotRejected(Change, frozen=True, tag="rejected"):
    motion: Motion

    def apply(self, room: Room) -> Room:
        return replace(room, votes=without(room.votes, self.motion))


class CapExtended(Change, frozen=True, tag="extended"):
    hard_cap: int

    def apply(self, room: Room) -> Room:
        return replace(room, hard_cap=self.hard_cap, votes=without(room.votes, "extend"))


class CountRestarted(Change, frozen=True, tag="restarted"):
    """A person has typed in the window of one of a conversation's agents."""

    hard_cap: int | None

    def apply(self, room: Room) -> Room:
        return replace(room, hard_cap=self.hard_cap, unattended=0, surface_from=0)


class AsksDropped(Change, frozen=True, tag="asks_dropped"):
    """Their agent has finished with these questions, and gave them no answer of their own."""

    seqs: tuple[int, ...]
    agent: str

    def apply(self, room: Room) -> Room:
        kept = (ask for ask in room.asks if ask.agent != self.agent or ask.seq not in self.seqs)
        return replace(room, asks=tuple(kept))


class StateChanged(Change, frozen=True, tag="became"):
    state: State
    at: datetime
    reason: str = ""
    passed_over: tuple[str, ...] = ()

    def apply(self, room: Room) -> Room:
        room = replace(room, state=self.state, reason=self.reason, passed_over=self.passed_over)
        if room.ended:
            closed_at = room.closed_at or self.at
            return replace(room, closed_at=closed_at, votes={}, questions={}, claims=(), holds=())
        return replace(room, closed_at=None)


class RoomShared(Change, frozen=True, tag="shared"):
    sites: tuple[str, ...]

    def apply(self, room: Room) -> Room:
        return replace(room, shared_with=self.sites)


class AudienceChanged(Change, frozen=True, tag="shown"):
    brought_in: tuple[str, ...]

    def apply(self, room: Room) -> Room:
        return replace(room, brought_in=self.brought_in)


class RoomDeleted(Change, frozen=True, tag="deleted"):
    """Follows a blank `Opened` in a log's last record, which stays until all else of the room is erased."""

    unerased: bool = False  # its records are dropped to free the disk, so their bytes may stay

    def apply(self, room: Room) -> Room:
        return replace(room, deleted=True, unerased=self.unerased, state="archived")


class FactNoted(Change, frozen=True, tag="noted"):
    """A fact that is looked up by its key and changes nothing else."""

    key: str
    value: Any = None

    def facts(self) -> Facts:
        return {self.key: self.value}


Event = (
    RoomOpened
    | MemberJoined
    | MemberLeft
    | EntryPosted
    | VoteCast
    | BallotRejected
    | CapExtended
    | CountRestarted
    | AsksDropped
    | StateChanged
    | RoomShared
    | AudienceChanged
    | RoomDeleted
    | FactNoted
    | TeamEvent
    | HoldEvent
)


def apply(room: Room | None, event: Event) -> Room:
    if isinstance(event, RoomOpened):
        return event.room()
    assert room, "a log begins with Opened"
    return event.apply(room)


def _without_votes(room: Room, name: str) -> dict[Motion, tuple[str, ...]]:
    rest = {
        motion: tuple(voter for voter in voters if voter != name) for motion, voters in room.votes.items()
    }
    return {motion: voters for motion, voters in rest.items() if voters}
