"""Sending several messages at once, and reading by a mark that the reader sets itself.

A cursor runs ahead over a member's own messages. A mark stays where it was put, so those can be read too.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

from natsbus.protocol.entries import Entry, State
from natsbus.protocol.ops import Op, Result, RoomRef, Seq, Timeout
from natsbus.protocol.ops.talk import Body, Key, ReplyTo, Type

BATCH_MESSAGES = 50


class Draft(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    body: Body
    type: Type = ""
    reply_to: ReplyTo = 0
    key: Key = ""
    metadata: dict[str, Any] | None = None


class Posting(Struct):
    entry: Entry
    duplicate: bool


class SentAll(Result):
    room: str
    sent: list[Posting]
    mark: int


class SendAll(Op[SentAll], frozen=True):
    """Post all of these messages or none. A key that was used gives its first message, whatever the body."""

    verb = "send_all"
    access = "member"
    writes = True

    room: RoomRef
    messages: Annotated[list[Draft], Meta(max_length=BATCH_MESSAGES)]


class Followed(Result):
    room: str
    state: State | str
    entries: list[Entry]
    more: bool
    mark: int


class Follow(Op[Followed], frozen=True):
    """Wait for entries after your mark, or for the room to end. They come again until it passes them."""

    verb = "follow"
    access = "member"
    waits = True

    room: RoomRef
    timeout: Timeout = 50
    limit: Annotated[Seq, Meta(description="The most entries to return.")] = 0
    own: Annotated[bool, Meta(description="Include your own messages.")] = False


class Marked(Result):
    room: str
    mark: int


class Mark(Op[Marked], frozen=True):
    """Count everything up to `seq` as read. The mark is on disk when this returns."""

    verb = "mark"
    access = "member"
    writes = idempotent = True

    room: RoomRef
    seq: Seq
    back: Annotated[bool, Meta(description="Also count everything after it as unread.")] = False


class Reader(Struct):
    name: str
    mark: int
    idle_seconds: float


class Readers(Result):
    room: str
    readers: list[Reader]


class Marks(Op[Readers], frozen=True):
    """Show each member's mark, the most recently active first."""

    verb = "marks"
    access = "reader"

    room: RoomRef
