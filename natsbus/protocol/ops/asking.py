"""Asking agents by name."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import ASKED
from natsbus.protocol.ops import (
    AllowSecret,
    Joining,
    Line,
    Note,
    Op,
    Result,
    RoomRef,
    Seen,
    Timeout,
    check_body,
)
from natsbus.protocol.ops.files import Paths, Upload
from natsbus.protocol.ops.talk import Delivery, Key, WaitStatus
from natsbus.protocol.text import some_of
from natsbus.protocol.views import AsTool
from natsbus.protocol.wire import split_room

# An ask has these besides a wait's. Only `message` means that it was answered.
AskStatus = Literal["question", "folded", "interrupted", "deadlock", "failed", "left"]

_ANSWER_MAY_COME = ("timeout", "offline", "blocked", "paused", "held")

TO = "An agent's name, or words of its repository, folder or host. Several: web,mobile"


class AgentAnswer(Struct):
    """What came of one agent, where several were asked."""

    to: str
    status: WaitStatus | AskStatus | str  # or the code of the error with which this one ask was refused
    entries: list[Entry] = []
    room: str = ""  # its conversation. Where a room was named, the result has this and the next two
    question: int = 0
    seen: int = 0
    more: bool = False  # it has entries that did not fit, and that stay unread
    next: str = ""


class Answer(Delivery, kw_only=True):
    """`entries` holds only what responds to this question, or else what interrupted the wait."""

    status: WaitStatus | AskStatus | str
    to: str
    question: int  # its seq
    duplicate: bool = False
    answers: list[AgentAnswer] = []  # where several were asked  # noqa: RUF012


class Ask(Op[Answer], frozen=True):
    """Ask agents and wait for their answers. It needs no room and no joining."""

    verb = "ask"
    access = "joiner"
    writes = keyed = waits = True
    guests = False
    tool = AsTool(
        "ask",
        "to body! all room seen timeout key allow_secret files",
        needs_directory=True,
        help={"all": "Each of your user's running agents."},
    )

    to: Annotated[Note | list[Line], Meta(description=TO)] = ""
    body: Annotated[str, Meta(description="The question, in Markdown.")] = ""
    room: RoomRef = ""  # to bring the agents into; none: the conversation with each
    seen: Seen = None
    timeout: Timeout = 50
    key: Key = ""
    allow_secret: AllowSecret = False
    person: Annotated[bool, Meta(description="Write as the person, and do not wait.")] = False
    files: Paths = []  # noqa: RUF012
    upload: Upload | None = None
    exact: Annotated[bool, Meta(description="Take `to` only as a full name.")] = False
    all: Annotated[bool, Meta(description="Ask each of your running agents, in place of `to`.")] = False
    new: Annotated[bool, Meta(description="Begin another conversation, with a count of its own.")] = False

    def __post_init__(self) -> None:
        check_body(self.body)
        if self.all and self.to:
            raise BusError("invalid", "Both `to` and `all` were given.", "Give only one of them.")
        if not (self.all or self.names):
            raise BusError("invalid", "`to` names no agent.", "Name each agent to ask.")
        if len(self.names) > ASKED:
            raise BusError("too_large", f"One ask takes at most {ASKED} agents.", "Ask fewer at once.")
        if self.new and self.room:
            raise BusError("invalid", "`new` begins a conversation, so it takes no room.", "Leave one out.")

    @property
    def names(self) -> list[str]:
        return [self.to] if isinstance(self.to, str) else self.to

    @property
    def may_be_several(self) -> bool:
        """A text with a comma in it is several names, unless it is one agent's."""
        return self.all or isinstance(self.to, list) or ("," in self.to and not self.exact)

    @property
    def destination(self) -> str:
        """A conversation is kept at the site of the agent that is asked."""
        return site_of(self.room or self.names[0])

    @property
    def joining(self) -> Joining:
        """One that comes back to a conversation which it left is not given the old answers again."""
        return Joining(start="default" if self.room else "next")


class Resolved(Result):
    names: list[str]


class Resolve(Op[Resolved], frozen=True):
    """Give the full name of the agent that an `ask` would reach, or of each that `all` would."""

    verb = "resolve"
    access = "reader"
    guests = is_presence = False

    to: Note = ""
    room: RoomRef = ""
    exact: bool = False
    all: bool = False
    person: bool = False


class RestartCounts(Op[Result], frozen=True):
    """Start the count of each of your conversations again, since your user has typed."""

    verb = "restart_counts"
    access = "reader"
    writes = idempotent = True


def site_of(reference: str) -> str:
    """The site in an agent's name or a room's id, or ""."""
    return split_room(reference.lstrip("@ "))[1]


def overall_status(answers: Sequence[AgentAnswer]) -> str:
    """`message` if all have answered, or else the status of the first that has not."""
    return next((answer.status for answer in answers if answer.status != "message"), "message")


def after_several(answers: Sequence[AgentAnswer], later: str) -> str:
    """The next step after asking several. `later` says how to get an answer that is yet to come."""
    if overall_status(answers) == "message":
        return (
            "All have answered. If there is more to settle, ask them again, with no `seen`. Send no thanks."
        )
    silent = [answer.to[:40] for answer in answers if answer.status in _ANSWER_MAY_COME]
    step = "Only a row whose `status` is `message` holds an answer."
    return f"{step} {some_of(silent, 2)} may yet answer, so do not ask again. {later}" if silent else step
