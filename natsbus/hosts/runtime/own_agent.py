"""Which of the agents in one directory a command was run by."""

import os
from pathlib import Path

from natsbus.hosts.runtime.agents import KnownAgents


def own_name(home: Path, default_name: str) -> str:
    """The default name, or the numbered one that a second agent in that directory has from its host.

    A command is an agent's if it descends from the agent's host, or has its conversation's id in a variable.
    """
    known = sorted(KnownAgents(home).read().values(), key=lambda agent: agent.name)
    here = [agent for agent in known if f"{agent.name}-".startswith(f"{default_name}-")]
    if all(agent.name == default_name for agent in here):
        return default_name
    import psutil

    values = set(os.environ.values()) - {""}
    windows = {str(process.pid) for process in psutil.Process().parents()}
    by_conversation = [agent.name for agent in here if agent.conversation in values]
    by_window = [agent.name for agent in here if agent.window in windows]
    return [*by_conversation, *by_window, default_name][0]
