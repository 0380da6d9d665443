"""Which of the agents in one directory a command was run by."""

import os
from contextlib import suppress
from pathlib import Path

from natsbus.hosts.runtime.agents import AgentRecord, KnownAgents


def own_name(home: Path, default_name: str) -> str:
    """The default name, or the numbered one that a second agent in that directory has from its host."""
    known = sorted(KnownAgents(home).read().values(), key=lambda agent: agent.name)
    here = [agent for agent in known if f"{agent.name}-".startswith(f"{default_name}-")]
    if all(agent.name == default_name for agent in here):
        return default_name
    return [*_runners_among(here), default_name][0]


def name_beside_windows(home: Path, default_name: str) -> str:
    """The name for a person's own question: the default, unless an agent that runs here has that.

    Under the agent's name, the answer would wake the agent, and the person could not ask it. No window gets
    the number 0, and a numbered name still tells its repository.
    """
    known = KnownAgents(home)
    with suppress(OSError):  # the home cannot be written
        if default_name in known.read() and known.served(default_name):
            return f"{default_name}-0"
    return default_name


def is_run_by_agent(home: Path) -> bool:
    """Whether any agent that runs on this machine gave this command."""
    known = KnownAgents(home)
    return any(map(known.served, _runners_among(list(known.read().values()))))


def _runners_among(agents: list[AgentRecord]) -> list[str]:
    """A command is an agent's if it has the conversation's id in a variable, or descends from the host."""
    if not agents:
        return []
    import psutil

    values = set(os.environ.values()) - {""}
    windows = {str(process.pid) for process in psutil.Process().parents()}
    by_conversation = [agent.name for agent in agents if agent.conversation in values]
    by_window = [agent.name for agent in agents if agent.window in windows]
    return by_conversation + by_window
