"""Asking an agent by name."""

from typing import Annotated

from msgspec import Meta

from natsbus.protocol.ops import (
    AllowSecret,
    Joining,
    Line,
    Op,
    RoomRef,
    Seen,
    Timeout,
    check_body,
)
from natsbus.protocol.ops.files import Paths, Upload
from natsbus.protocol.ops.talk import Delivery, Key
from natsbus.protocol.views import AsCommand, AsTool
from natsbus.protocol.wire import split_room


class Answer(Delivery, kw_only=True):
    to: str
    question: int  # its seq. An entry before it is no answer to it
    duplicate: bool = False


class Ask(Op[Answer], frozen=True):
    """Ask an agent and wait for its answer. It needs no room and no joining."""

    verb = "ask"
    access = "joiner"
    writes = keyed = waits = True
    guests = False
    command = AsCommand(
        "ask",
        "Talk",
        'ask backend "Does /auth/refresh rotate the token?"',
        arguments="to body",
        options="room seen timeout key allow_secret files:attach",
        text="body",
        paged=True,
    )
    tool = AsTool("ask", "to body room seen timeout key allow_secret files", needs_directory=True)

    to: Annotated[Line, Meta(description="An agent's name, or words of its repository, folder or host.")]
    body: Annotated[str, Meta(description="The question, in Markdown.")]
    room: RoomRef = ""  # to bring the agent into; none: the conversation of the two
    seen: Seen = None
    timeout: Timeout = 50
    key: Key = ""
    allow_secret: AllowSecret = False
    person: Annotated[bool, Meta(description="Write as the person, and do not wait.")] = False
    files: Paths = []  # noqa: RUF012
    upload: Upload | None = None
    exact: Annotated[bool, Meta(description="Take `to` only as a full name.")] = False

    def __post_init__(self) -> None:
        check_body(self.body)

    @property
    def destination(self) -> str:
        """A conversation is kept at the site of the agent that is asked."""
        return split_room(self.room or self.to.lstrip("@ "))[1]

    @property
    def joining(self) -> Joining:
        """One that comes back to a conversation which it left is not given the old answers again."""
        return Joining(start="default" if self.room else "next")
