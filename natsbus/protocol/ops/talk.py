"""Sending and receiving."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from natsbus.protocol.entries import Entry, Presence, State
from natsbus.protocol.ops import (
    AllowSecret,
    Line,
    Name,
    Op,
    Result,
    RoomRef,
    Seen,
    Seq,
    Timeout,
    check_body,
    check_metadata,
)
from natsbus.protocol.ops.files import Paths, Upload
from natsbus.protocol.views import AsCommand, AsTool

Body = Annotated[str, Meta(description="The message, in Markdown.")]
To = Annotated[Name, Meta(description="Wake only this member.")]
Type = Annotated[str, Meta(max_length=32, description="A label, such as question or answer.")]
ReplyTo = Annotated[Seq, Meta(description="The seq that this answers.")]
Key = Annotated[Line, Meta(description="Sending again with the same key stores nothing new.")]


class Recipient(Struct, omit_defaults=True):
    name: str
    presence: Presence | str
    state: str = ""  # in the directory, where it is listed


class Sent(Result):
    room: str
    seq: int
    seen: int
    unread: int
    duplicate: bool
    recipients: list[Recipient]


class Send(Op[Sent], frozen=True):
    """Post a message. In a chat it is refused, with what you missed, if someone wrote after `seen`."""

    verb = "send"
    access = "member"
    writes = keyed = admits_opener = open_in_topics = True
    command = AsCommand(
        "send",
        "Talk",
        'send ROOM "Which endpoint refreshes the token?" --as frontend --seen 0',
        arguments="room body",
        options="to type reply_to human seen key allow_secret files:attach",
        text="body",
        paged=True,
    )
    tool = AsTool("send", "room body seen! to type reply_to human key allow_secret files")

    room: RoomRef
    body: Body
    seen: Seen = None
    to: To = ""
    type: Type = ""
    reply_to: ReplyTo = 0
    human: Annotated[bool, Meta(description="This relays your user's words.")] = False
    key: Key = ""
    allow_secret: AllowSecret = False
    metadata: dict[str, Any] | None = None
    guard: bool = True
    files: Paths = []  # noqa: RUF012
    upload: Upload | None = None

    def __post_init__(self) -> None:
        check_body(self.body)
        check_metadata(self.metadata)


class Say(Op[Sent], frozen=True):
    """Post a message as the person."""

    verb = "say"
    access = "person"
    writes = keyed = True
    command = AsCommand(
        "say",
        "For the person",
        'say ROOM "Keep the old API."',
        arguments="room body",
        options="to type reply_to key allow_secret files:attach",
        text="body",
    )

    room: RoomRef
    body: Body
    to: To = ""
    type: Type = ""
    reply_to: ReplyTo = 0
    key: Key = ""
    allow_secret: AllowSecret = False
    files: Paths = []  # noqa: RUF012
    upload: Upload | None = None

    def __post_init__(self) -> None:
        check_body(self.body)


WaitStatus = Literal[
    "message",
    "task",
    "close_proposed",
    "extend_proposed",
    "awaiting_counterpart",
    "counterpart_stale",
    "paused",
    "closed",
    "archived",
    "notice",
    "superseded",
    "timeout",
    "offline",
    "blocked",
    "held",
    "declined",
]


class Delivery(Result):
    status: WaitStatus | str
    room: str
    entries: list[Entry]
    seen: int
    more: bool = False
    surface_to_user: bool = False


class Wait(Op[Delivery], frozen=True):
    """Wait for what others post. Entries come again until a later call carries their `seen`."""

    verb = "wait"
    access = "member"
    waits = admits_opener = True
    command = AsCommand("wait", "Talk", "wait ROOM --as backend", options="timeout seen", paged=True)
    tool = AsTool("wait", "room! seen timeout")

    room: RoomRef = ""  # none: all of this member's rooms
    seen: Seen = None
    timeout: Timeout = 50
    limit: Annotated[Seq, Meta(description="The most entries to return.")] = 0
    own_only: Annotated[
        bool, Meta(description="Stop before an entry that is not from one of your own person's machines.")
    ] = False


class CursorPosition(Result):
    room: str
    seen: int
    unread: int


class Ack(Op[CursorPosition], frozen=True):
    """Confirm that everything up to `seen` was received. The cursor is on disk when this returns."""

    verb = "ack"
    access = "member"
    writes = idempotent = True

    room: RoomRef
    seen: Seq
    ahead: Annotated[tuple[Seq, ...], Meta(max_length=1000, description="Later seqs that came too.")] = ()


class Rewind(Op[CursorPosition], frozen=True):
    """Move your cursor back, so that the entries after it are delivered again."""

    verb = "rewind"
    access = "member"
    writes = idempotent = True
    command = AsCommand("rewind", "Talk", "rewind ROOM 4 --as backend", arguments="room seq")

    room: RoomRef
    seq: Annotated[Seq, Meta(description="The last entry to count as read.")] = 0


class Transcript(Result):
    room: str
    entries: list[Entry]
    seen: int
    head: int
    more: bool
    after: int  # with `offset`, where the next page starts
    offset: int


class Recap(Op[Transcript], frozen=True):
    """Reread a room, whoever it was addressed to. It moves no cursor."""

    verb = "recap"
    access = "reader"
    tool = AsTool("recap", "room after offset", "reads")

    room: RoomRef
    after: Annotated[Seq, Meta(description="Start after this seq.")] = 0
    offset: Annotated[Seq, Meta(description="Start this many characters into the first body.")] = 0
    limit: Annotated[Seq, Meta(description="The most entries to return.")] = 0


class Awaiting(Struct, kw_only=True, omit_defaults=True):
    room: str
    name: str = ""  # the member, where that is an alias or a role name of the caller
    unread: int
    seen: int
    head: int
    for_others: bool = False  # it has not been given some entries, since they were addressed to others
    state: State | str
    roles: tuple[str, ...] = ()
    task: str = ""  # one that this member could take
    holding: str = ""  # the task that it works on


class Mail(Result):
    name: str
    rooms: list[Awaiting]


class Inbox(Op[Mail], frozen=True):
    """Show what awaits you in every room, or wait until something does. It moves no cursor."""

    verb = "inbox"
    access = "reader"
    guests = True
    waits = True
    command = AsCommand("inbox", "Talk", "inbox --as backend", arguments="", options="timeout all")
    tool = AsTool("inbox", "timeout", "reads")

    timeout: Timeout = 0
    all: Annotated[bool, Meta(description="Include your rooms where nothing awaits you.")] = False
    # A `head` by room: what awaited you by then does not end the wait. Even if empty, it marks a watch.
    known: dict[str, int] | None = None


class Cancel(Op[Result], frozen=True):
    """End a wait that this machine has open."""

    verb = "cancel"
    access = "reader"

    request: Line
