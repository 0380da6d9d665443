"""Looking at rooms and members. None of this changes anything."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from natsbus.protocol.entries import Motion, Presence, State
from natsbus.protocol.ops import Line, Op, Result, RoomRef
from natsbus.protocol.seqs import Gaps
from natsbus.protocol.views import AsCommand


class MemberStatus(Struct, kw_only=True, omit_defaults=True):
    name: str
    machine: str
    presence: Presence | str
    unread: int
    seen: int
    idle_seconds: int
    oldest_unread_seconds: int | None = None
    model: str = ""
    roles: tuple[str, ...] = ()
    room: str = ""  # where members of several rooms are listed


class Ballot(Struct):
    motion: Motion | str
    voters: list[str]
    votes: int
    needed: int


class Question(Struct, frozen=True):
    """A `waiting_user` signal that no person has answered."""

    seq: int
    sender: str
    severity: str
    at: datetime


class RoleStatus(Struct):
    role: str
    members: list[str]
    present: bool


class TeamStatus(Struct):
    ready: bool
    entry: str
    roles: list[RoleStatus]
    active: int
    queued: int
    needs_user: int
    blocked: int = 0


class RoomSummary(Struct, kw_only=True, omit_defaults=True):
    room: str
    subject: str
    kind: str
    state: State | str
    messages: int
    hard_cap: int | None
    head: int  # the last entry's seq
    gaps: Gaps = ()  # the numbers below it that a restore has passed over
    members: list[str]
    opened_at: datetime
    active_at: datetime
    closed_at: datetime | None = None
    reason: str = ""  # for the pause or the close
    metadata: dict[str, Any] | None = None
    redactions: int = 0  # grows with each redaction, so that a view knows to read again
    may_steer: bool = False  # the caller may pause, extend or end it as a person


class RoomStatus(Result):
    room: str
    subject: str
    kind: str
    state: State | str
    reason: str
    messages: int
    hard_cap: int | None
    soft_cap: int | None
    surface_to_user: bool
    head: int
    members: list[MemberStatus]
    ballots: list[Ballot]
    questions: list[Question]
    shared_with: list[str]
    team: TeamStatus | None
    metadata: dict[str, Any] | None = None  # as given to `open`. Over MCP it is left out, to fit a page
    gaps: Gaps = ()  # the numbers below `head` that a restore has passed over


class Status(Op[RoomStatus], frozen=True):
    """Show a room's state, cap and ballots, and who has read how far."""

    verb = "status"
    access = "reader"
    command = AsCommand("status", "Rooms", "status ROOM")

    room: RoomRef


class RoomList(Result):
    rooms: list[RoomSummary]
    more: bool


class Rooms(Op[RoomList], frozen=True):
    """List rooms, the most recently active first."""

    verb = "rooms"
    access = "reader"
    guests = True
    command = AsCommand(
        "list", "Rooms", "list --state open --text token", arguments="", options="all state text"
    )

    all: Annotated[bool, Meta(description="Include archived rooms.")] = False
    subject: Annotated[Line, Meta(description="Only rooms with exactly this subject or name.")] = ""
    skip: Annotated[int, Meta(ge=0, description="Leave out this many from the start.")] = 0
    state: Annotated[State | None, Meta(description="Only rooms in this state.")] = None
    text: Annotated[Line, Meta(description="Only rooms with this in their id, subject or members.")] = ""
    ended_before: Annotated[datetime | None, Meta(description="Only rooms that ended before this.")] = None


class MemberList(Result):
    members: list[MemberStatus]
    more: bool


class Who(Op[MemberList], frozen=True):
    """List the members of every room that is open or paused."""

    verb = "who"
    access = "reader"
    guests = True
    command = AsCommand("who", "Rooms", "who", arguments="")

    skip: Annotated[int, Meta(ge=0, description="Leave out this many from the start.")] = 0


class Health(Result):
    ok: bool
    site: str
    machine: str
    version: str
    server_version: str
    rooms: int
    consumer_limit: int = 0  # the most consumers that a NATS of the user's own allows; 0 is no limit
    person: str = ""  # whose this machine is
    as_person: bool = False  # it may post and decide as that person
    owner: bool = False


class Ping(Op[Health], frozen=True):
    """Check that the coordinator answers."""

    verb = "ping"
    access = "reader"
    guests = True
    command = AsCommand("ping", "The hub", "ping", arguments="")
