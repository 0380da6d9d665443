"""The directory of agents, and asking one by name."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from natsbus.protocol.ops import (
    AllowSecret,
    Joining,
    Line,
    Name,
    Op,
    Result,
    RoomRef,
    Seen,
    Timeout,
    check_body,
)
from natsbus.protocol.ops.files import Paths, Upload
from natsbus.protocol.ops.talk import Delivery, Key
from natsbus.protocol.views import AsCommand, AsTool
from natsbus.protocol.wire import split_room

AgentState = Literal["idle", "busy", "waiting", "unreachable", "offline"]
AgentName = Annotated[Name, Meta(description="The agent's name.")]


class Agent(Struct, kw_only=True):
    """All but `machine` and `state` is what the agent says of itself."""

    name: str
    machine: str
    host: str
    repository: str
    folder: str = ""  # from the repository's root
    branch: str
    about: str
    state: AgentState | str


class AgentList(Result):
    agents: list[Agent]
    more: bool


class Agents(Op[AgentList], frozen=True):
    """List the agents that can be asked, the running ones first."""

    verb = "agents"
    access = "reader"
    guests = True  # who get an empty list, so that their `status` works
    command = AsCommand("agents", "Talk", "agents", arguments="")

    skip: Annotated[int, Meta(ge=0, description="Leave out this many from the start.")] = 0


class Announced(Result):
    name: str
    superseded: bool  # a newer call under this name took over


class Announce(Op[Announced], frozen=True):
    """List yourself in the directory. You count as running while this call is open, so keep repeating it."""

    verb = "announce"
    access = "reader"
    local_only = writes = idempotent = waits = True

    state: Literal["idle", "busy", "unreachable"] = "idle"
    host: Line = ""
    repository: Line = ""
    branch: Line = ""
    about: Line = ""  # empty keeps what was said before
    timeout: Timeout = 0
    folder: Line = ""


class Attend(Op[Result], frozen=True):
    """Stay present in a room while this call is open. Once you stop repeating it, you are offline there."""

    verb = "attend"
    access = "member"
    waits = True

    room: RoomRef
    timeout: Timeout = 0


class Describe(Op[Result], frozen=True):
    """Say in one line what you know or do, for the directory."""

    verb = "describe"
    access = "reader"
    local_only = writes = idempotent = True

    about: Line


class Unlist(Op[Result], frozen=True):
    """Take one of this machine's agents out of the directory, which frees its name."""

    verb = "unlist"
    access = "reader"
    local_only = writes = idempotent = True
    command = AsCommand("unlist", "For the person", "unlist backend", arguments="agent")

    agent: AgentName
    person: Annotated[bool, Meta(description="As the person, who may unlist any machine's.")] = False


class AgentShared(Result):
    agent: str
    sites: list[str]


class ShareAgent(Op[AgentShared], frozen=True):
    """Let a linked site list and ask an agent."""

    verb = "share_agent"
    access = "owner"
    writes = idempotent = True

    agent: AgentName
    site: Annotated[Line, Meta(description="The linked site's name.")]
    stop: Annotated[bool, Meta(description="Stop sharing it.")] = False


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
