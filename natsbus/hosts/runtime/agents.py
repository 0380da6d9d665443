"""The record of this machine's agents: which conversation has which name.

A running agent holds its name by a file lock, which ends with its process. Every method here may wait for
the disk, so a server calls them from a thread.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
from msgspec import Struct

from natsbus.client.names import default_name
from natsbus.files import private_folder, write_private
from natsbus.protocol.names import digest

RESERVED_SECONDS = 60  # for which a name that a start hook chose awaits its MCP server
REPLACING_SECONDS = 2  # within which a host ends a server that it has replaced
LOCK_SECONDS = 1  # after which whoever holds the record is taken to be stuck
KEPT = 200  # agents, and rooms of each; the oldest are forgotten
CONVERSATIONS_KEPT = 20


class AgentRecord(Struct, omit_defaults=True):
    name: str
    folder: str = ""
    host: str = ""
    window: str = msgspec.field(default="", name="process")  # see `Origin.window`
    conversation: str = ""
    earlier_conversations: list[str] = []
    dialect: str = ""
    listed: bool = False  # its server keeps it in the directory
    socket: str = ""  # at which its MCP server hears hooks
    reserved_until: float = 0
    names: dict[str, str] = {}  # by room: aliases that natsbus 0.2 kept here, until their rooms are told
    told: dict[str, str] = {}  # by inbox row: what awaited it when it was last told
    told_ended: dict[str, str] = {}  # the same for rooms that are over, which a restart does not repeat
    compacted: bool = False  # it has lost its briefing
    waker: int = 0  # with no MCP server: the pid of the one wake hook that may wake it

    @property
    def pid(self) -> int:
        return int(self.window.partition(" ")[0] or 0)

    def has_had(self, conversation: str) -> bool:
        return bool(conversation) and conversation in (self.conversation, *self.earlier_conversations)


class Origin(NamedTuple):
    """Where a hook or an MCP server was started."""

    folder: Path
    host: str
    pid: int  # of the host
    conversation: str = ""
    shared: bool = False  # that process runs other agents too

    @property
    def window(self) -> str:
        """What the hooks and the server of one agent have in common."""
        return f"{self.pid} {self.conversation}" if self.shared else str(self.pid)


class KnownAgents:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._file = home / "names" / "agents.json"

    def read(self) -> dict[str, AgentRecord]:
        with suppress(FileNotFoundError, msgspec.DecodeError):  # losing it costs a repeated notice
            return msgspec.json.decode(self._file.read_bytes(), type=dict[str, AgentRecord])
        return {}

    def get(self, name: str) -> AgentRecord:
        return self.read().get(name) or AgentRecord(name)

    def save(self, agent: AgentRecord) -> None:
        with self._editing() as agents:
            agents[agent.name] = agent

    def save_told(self, agent: AgentRecord) -> None:
        """Store only what a hook can have changed, since a server may have started meanwhile."""
        with self._editing() as agents:
            stored = agents.setdefault(agent.name, agent)
            stored.told = agent.told
            stored.told_ended = agent.told_ended
            stored.compacted = agent.compacted

    def for_server(
        self, origin: Origin, fixed_name: str, held_name: str
    ) -> tuple[AgentRecord, IO[str] | None]:
        """The agent for a server that holds `held_name` so far, and the lock on its name if that is another.

        A fixed name may be shared.
        """
        replaced = self._replaced_agent(origin) if origin.shared and not (fixed_name or held_name) else ""
        with self._editing() as agents:
            name = fixed_name or self._choose(agents, origin, held_name, replaced)
            agent = self._take(agents, origin, name)
            agent.reserved_until = 0
            kind = fcntl.LOCK_SH if fixed_name else fcntl.LOCK_EX
            return agent, None if name == held_name else self._lock(name, kind)

    def for_hook(self, origin: Origin, fixed_name: str, *, apart: bool, reserve: bool) -> AgentRecord:
        """The agent for a hook that has found no server. `apart`: the server has another parent."""
        with self._editing() as agents:
            agent = agents.get(fixed_name) if fixed_name else self._served_agent(agents, origin, apart)
            if agent and self.served(agent.name):
                return agent
            agent = self._take(agents, origin, fixed_name or self._choose(agents, origin))
            if reserve and not (apart or fixed_name):
                agent.reserved_until = time.time() + RESERVED_SECONDS
            return agent

    def served(self, name: str) -> bool:
        """Whether a running MCP server holds this name."""
        if lock := self._lock(name, fcntl.LOCK_EX):
            lock.close()
        return not lock

    def running(self) -> set[str]:
        """The names of the running agents that list themselves."""
        return {name for name, agent in self.read().items() if agent.listed and self.served(name)}

    def _replaced_agent(self, origin: Origin) -> str:
        """The name of the agent whose window this server takes over, if any.

        For a new conversation in an old window, Codex starts the new server and then ends the old one.
        """
        agents = self.read().values()
        if any(agent.has_had(origin.conversation) and not self.served(agent.name) for agent in agents):
            return ""
        here = [agent for agent in agents if agent.pid == origin.pid and agent.folder == str(origin.folder)]
        running = [agent.name for agent in here if self.served(agent.name)]
        deadline = time.monotonic() + REPLACING_SECONDS
        while running and time.monotonic() < deadline:
            time.sleep(0.02)
            if ended := [name for name in running if not self.served(name)]:
                return ended[0]
        return ""

    def _served_agent(
        self, agents: dict[str, AgentRecord], origin: Origin, apart: bool
    ) -> AgentRecord | None:
        def fits(agent: AgentRecord) -> bool:
            neighbour = apart and (agent.host, agent.folder) == (origin.host, str(origin.folder))
            return neighbour or agent.window == origin.window or agent.has_had(origin.conversation)

        found = [agent for agent in reversed(agents.values()) if fits(agent) and self.served(agent.name)]
        return max(found, key=lambda agent: agent.has_had(origin.conversation), default=None)

    def _choose(
        self, agents: dict[str, AgentRecord], origin: Origin, held_name: str = "", replaced: str = ""
    ) -> str:
        """Of the free names, the conversation's own, or else the likeliest of the folder's."""

        def free(agent: AgentRecord) -> bool:
            reserved = agent.window != origin.window and agent.reserved_until > time.time()
            return agent.name == held_name or not (reserved or self.served(agent.name))

        def likeness(agent: AgentRecord) -> tuple[bool, ...]:
            return (
                agent.window == origin.window and agent.reserved_until > time.time(),
                agent.has_had(origin.conversation),
                agent.name in (held_name, replaced),
                agent.pid == origin.pid,
                bool(origin.host) and agent.host == origin.host,
            )

        first = default_name(self._home, origin.folder)
        candidates = []
        for number in count(1):
            name = first if number == 1 else f"{first}-{number}"
            if free(agent := agents.get(name) or AgentRecord(name)):
                candidates.append(agent)
                if name not in agents:
                    break
        known = [agent for agent in agents.values() if any(likeness(agent)[:3]) and free(agent)]
        return max([*candidates, *known], key=likeness).name

    def _take(self, agents: dict[str, AgentRecord], origin: Origin, name: str) -> AgentRecord:
        agent = agents.pop(name, AgentRecord(name))
        elsewhere = any(other.has_had(origin.conversation) for other in agents.values())
        agents[name] = agent  # at the end, as the newest
        if agent.window != origin.window:
            agent.told = {}
        if origin.conversation not in ("", agent.conversation) and not elsewhere:
            earlier = dict.fromkeys([*agent.earlier_conversations, agent.conversation])
            agent.earlier_conversations = [*filter(None, earlier)][-CONVERSATIONS_KEPT:]
            agent.conversation = origin.conversation
        agent.folder = str(origin.folder)
        agent.host = origin.host
        agent.window = origin.window
        return agent

    def _lock(self, name: str, kind: int) -> IO[str] | None:
        file = self._file.with_name(f"{digest(name)}.lock").open("a")
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    @contextmanager
    def _editing(self) -> Iterator[dict[str, AgentRecord]]:
        """All agents, to change. If the record stays locked, the changes are made in memory alone."""
        from filelock import FileLock, Timeout

        lock = FileLock(private_folder(self._file.parent) / "agents.lock")
        with ExitStack() as stack:
            with suppress(Timeout):
                stack.enter_context(lock.acquire(LOCK_SECONDS, poll_interval=0.005))
            agents = self.read()
            before = msgspec.json.encode(agents)
            yield agents
            for name in list(agents)[:-KEPT]:
                if not self.served(name):
                    del agents[name]
            if lock.is_locked and (after := msgspec.json.encode(agents)) != before:
                write_private(self._file, after)
