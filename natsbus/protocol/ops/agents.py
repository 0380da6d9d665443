"""The directory of agents."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from natsbus.protocol.ops import (
    Line,
    Name,
    Op,
    Result,
    Timeout,
)
from natsbus.protocol.views import AsCommand

AgentState = Literal["standby", "paused", "idle", "busy", "blocked", "waiting", "unreachable", "offline"]
RunnerKind = Literal["", "foreground", "offer"]  # "" is an agent with a window
AgentName = Annotated[Name, Meta(description="The agent's name.")]


class Agent(Struct, kw_only=True):
    """All but `person`, `machine` and `state` is what the agent says of itself."""

    name: str
    person: str = ""  # whose it is. Others reach it as PERSON/NAME
    machine: str
    host: str
    repository: str
    folder: str = ""  # from the repository's root
    branch: str
    about: str
    state: AgentState | str
    runner: RunnerKind | str = ""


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

    state: Literal["standby", "paused", "idle", "busy", "blocked", "unreachable"] = "idle"
    host: Line = ""
    repository: Line = ""
    branch: Line = ""
    about: Line = ""  # empty keeps what was said before
    timeout: Timeout = 0
    folder: Line = ""
    skips_prompts: bool = False  # its host runs tools without asking its user
    runner: RunnerKind = ""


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
    must_own = "agent"
    local_only = writes = idempotent = True
    command = AsCommand("unlist", "For the person", "unlist backend", arguments="agent")

    agent: AgentName
    person: Annotated[bool, Meta(description="As the person, for another machine's agent.")] = False


class AgentShared(Result):
    agent: str
    sites: list[str]


class ShareAgent(Op[AgentShared], frozen=True):
    """Let a linked site list and ask an agent."""

    verb = "share_agent"
    access = "person"
    must_own = "agent"
    writes = idempotent = True

    agent: AgentName
    site: Annotated[Line, Meta(description="The linked site's name.")]
    stop: Annotated[bool, Meta(description="Stop sharing it.")] = False
