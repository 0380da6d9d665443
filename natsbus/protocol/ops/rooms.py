"""Opening, joining and running rooms."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from natsbus.protocol.entries import Entry, Motion, State
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import CAP_MAX, MEMBERS
from natsbus.protocol.ops import Joining, Line, Name, Note, Op, Result, RoomRef, Seen, Seq, check_metadata
from natsbus.protocol.views import AsCommand, AsTool


class Opened(Result):
    room: str
    subject: str
    kind: str
    created: bool


class Open(Op[Opened], frozen=True):
    """Open a room, without joining it. A topic that is already open under that name is returned."""

    verb = "open"
    access = "reader"
    writes = local_only = True
    command = AsCommand(
        "open", "Rooms", 'open "Token refresh"', arguments="subject", options="kind new hard_cap soft_cap"
    )
    tool = AsTool("open_room", "subject kind hard_cap soft_cap")

    subject: Annotated[Line, Meta(description="What the room is about, or a topic's name.")]
    kind: Annotated[Line, Meta(description="chat, topic, pair, squad or a team of your own.")] = "chat"
    new: Annotated[bool, Meta(description="Make another topic even if one of that name is open.")] = False
    hard_cap: Annotated[
        Annotated[int, Meta(ge=1, le=CAP_MAX)] | None, Meta(description="The most messages it takes.")
    ] = None
    soft_cap: Annotated[
        Annotated[int, Meta(ge=2, le=CAP_MAX)] | None,
        Meta(description="Messages before a person is asked in."),
    ] = None
    metadata: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_metadata(self.metadata)


class Joined(Result):
    room: str
    name: str
    state: State | str
    resumed: bool
    entries: list[Entry]
    seen: int
    unread: int  # entries for this member after `seen`
    reclaim_token: str


class Join(Op[Joined], frozen=True):
    """Join a room, or resume your place in it."""

    verb = "join"
    access = "joiner"
    writes = True
    command = AsCommand(
        "join", "Rooms", "join ROOM --as backend", options="reclaim_token from_start", paged=True
    )
    tool = AsTool("join_room", "room model reclaim_token")

    room: RoomRef
    model: Annotated[Line, Meta(description="A label for the model behind this member.")] = ""
    reclaim_token: Annotated[Line, Meta(description="Moves your name here from another machine.")] = ""
    from_start: Annotated[bool, Meta(description="Read any kind of room from its first entry.")] = False
    needs_token: bool = False  # to resume a name, even on the machine that holds it

    @property
    def joining(self) -> Joining:
        return Joining(
            model=self.model,
            reclaim_token=self.reclaim_token,
            needs_token=self.needs_token,
            start="first" if self.from_start else "default",
        )


class Removed(Result):
    room: str
    members: list[str]


class Left(Result):
    room: str
    name: str
    seen: int = 0
    unread: int = 0  # entries for this member that it left behind


class Leave(Op[Left], frozen=True):
    """Leave a room and give up your name, votes, task and claims there."""

    verb = "leave"
    access = "member"
    writes = True
    command = AsCommand("leave", "Rooms", "leave ROOM --as backend")
    tool = AsTool("leave_room", "room", "removes")

    room: RoomRef


class Prune(Op[Removed], frozen=True):
    """Remove a room's stale and offline members, except for those whose mail waits for their return."""

    verb = "prune"
    access = "reader"
    writes = local_only = True
    command = AsCommand("prune", "Rooms", "prune ROOM", asks=True)

    room: RoomRef
    person: bool = False
    members: Annotated[list[Name], Meta(max_length=MEMBERS, description="Only these, if absent.")] = []  # noqa: RUF012


class Evict(Op[Removed], frozen=True):
    """Remove a member, which frees its name for any machine."""

    verb = "evict"
    access = "person"
    must_own = "member"
    writes = destroys = True
    command = AsCommand("evict", "For the person", "evict ROOM backend", arguments="room member", asks=True)

    room: RoomRef
    member: Annotated[Name, Meta(description="The member's name.")]


class Changed(Result):
    room: str
    state: State | str


class Signal(Op[Changed], frozen=True):
    """Ask your user (waiting_user) or withdraw that; say you have nothing to add (fold); pause or wake."""

    verb = "signal"
    access = "member"
    must_own = "room"
    writes = True
    command = AsCommand(
        "signal",
        "Rooms",
        'signal ROOM --as backend --type waiting_user --question "Keep the old API?"',
        options="type severity text:question reply_to",
    )
    tool = AsTool("signal", "room type severity text reply_to")

    room: RoomRef
    type: Literal["waiting_user", "fold", "blocker_real_work", "pause", "wake", "withdraw"]
    severity: Annotated[Literal["low", "med", "high"], Meta(description="For waiting_user.")] = "med"
    text: Annotated[Note, Meta(description="The question for the user, or the reason.")] = ""
    person: Annotated[bool, Meta(description="Pause or wake as the person, not as a member.")] = False
    reply_to: Annotated[Seq, Meta(description="The question to withdraw. Default: all of yours.")] = 0


class Voted(Result):
    room: str
    state: State | str
    passed: bool
    hard_cap: int | None
    votes: int
    needed: int
    seen: int


class Vote(Op[Voted], frozen=True):
    """Vote to close the room or to raise its cap by 20. It takes every member that is not stale."""

    verb = "vote"
    access = "member"
    must_own = "room"
    writes = True
    tool = AsTool("vote", "room motion seen!", "removes")

    room: RoomRef
    motion: Motion
    seen: Seen = None
    reason: Annotated[Note, Meta(description="Why, for the others to read.")] = ""
    force: Annotated[bool, Meta(description="Decide it as the person, with no vote.")] = False
    guard: bool = True
    reject: Annotated[bool, Meta(description="With `force`: turn down the open vote.")] = False
    cap: Annotated[Seq, Meta(description="With `force`: act only if this is still the hard cap.")] = 0

    def __post_init__(self) -> None:
        if self.reject and not self.force:
            raise BusError("invalid", "Only a person turns down a vote.", "To disagree, send a message.")

    @property
    def as_person(self) -> bool:
        return self.force


class Deleted(Result):
    room: str
    erased: bool = False
    pending: bool = False  # the hub is still erasing it; `erasing` waits for that


class Delete(Op[Deleted], frozen=True):
    """Delete a room, and erase all that was said in it."""

    verb = "delete"
    access = "owner"
    writes = destroys = True
    command = AsCommand("delete", "For the person", "delete ROOM", asks=True)

    room: RoomRef


class Shared(Result):
    room: str
    sites: list[str]


class Share(Op[Shared], frozen=True):
    """Let a linked site see and join a room."""

    verb = "share"
    access = "owner"
    writes = True

    room: RoomRef
    site: Annotated[Line, Meta(description="The linked site's name.")]
    stop: Annotated[bool, Meta(description="Stop sharing it, and remove that site's members.")] = False
