"""What the person's views ask for: the console and `natsbus watch`."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from natsbus.protocol.entries import AttachedFile
from natsbus.protocol.ops import Op, Result, RoomRef, Timeout
from natsbus.protocol.ops.overview import RoomSummary

NeedKind = Literal[
    "question",
    "handed",
    "failed",
    "runner_paused",
    "cap_reached",
    "soft_cap",
    "ballot",
    "paused",
    "stale",
    "stuck",
    "unanswered",
    "blocked",
    "held",
]


class Need(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something in a room that waits for the person."""

    kind: NeedKind | str
    id: str  # within its room, the same for as long as it waits
    title: str
    at: datetime
    person: str = ""  # whom it waits for
    seq: int = 0  # the entry that it is about
    sender: str = ""  # of that entry
    body: str = ""
    truncated: bool = False
    severity: str = ""
    task_id: str = ""
    part: str = ""  # the part that the task belongs to, which accepting the task ends
    motion: str = ""
    members: tuple[str, ...] = ()  # that have gone silent
    who: str = ""  # the person or the token whose ask is held
    agent: str = ""  # that it is for
    room: str = ""
    subject: str = ""  # the room's
    files: tuple[AttachedFile, ...] = ()
    next: str = ""  # the command that answers it


class RoomNews(Struct):
    mark: str  # differs whenever the room's log, presence, cursors or needs do
    summary: RoomSummary
    needs: list[Need]


class News(Result):
    changed: list[RoomNews]
    gone: list[str]  # known rooms that were archived, deleted or withdrawn
    more: bool


class Changes(Op[News], frozen=True):
    """Wait until rooms differ from what you know, and show what needs the person there. It is no presence."""

    verb = "changes"
    access = "reader"
    waits = True
    is_presence = False

    room: RoomRef = ""  # none: all that are not archived
    known: Annotated[dict[str, str], Meta(description="The last `mark` that you got, by room.")] = {}  # noqa: RUF012
    timeout: Timeout = 0
    archived: Annotated[bool, Meta(description="Go on watching known rooms that are archived.")] = False


class NeedList(Result):
    needs: list[Need]
    more: bool


class Needs(Op[NeedList], frozen=True):
    """List what waits for you in every room, the oldest first."""

    verb = "needs"
    access = "reader"

    skip: Annotated[int, Meta(ge=0, description="Leave out this many from the start.")] = 0
    all: Annotated[bool, Meta(description="Also what waits for other people, in rooms that you see.")] = False


class KindView(Struct):
    name: str
    description: str
    hard_cap: int | None
    soft_cap: int | None
    roles: list[str]


class KindList(Result):
    kinds: list[KindView]


class Kinds(Op[KindList], frozen=True):
    """List the kinds of room and team that can be opened."""

    verb = "kinds"
    access = "reader"
    local_only = True
