"""One host's connection: who it is on the bus, and what it can be told."""

import asyncio
import os
import sys
import traceback
from collections.abc import Coroutine
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCNotification

from natsbus.client.bus import Bus
from natsbus.client.retry import BRIEF
from natsbus.hosts.catalog import recognised
from natsbus.hosts.host import Host
from natsbus.hosts.processes import host_pid
from natsbus.hosts.runtime.agents import Origin
from natsbus.hosts.runtime.identity import Identity
from natsbus.hosts.runtime.running import RunningAgent
from natsbus.mcp.stdio import Stdio


@dataclass
class HostSession:
    bus: Bus
    stdio: Stdio
    dialect: str = ""
    notice: str = ""  # to put in the next result
    has_tools: asyncio.Event = field(default_factory=asyncio.Event)  # the host has listed or called them
    waited_for_directory: bool = False
    told_of_refusal: bool = False  # to list it
    agent: RunningAgent = field(init=False)  # from `meet` on
    quiet_bus: Bus = field(init=False)  # for what the agent did not ask for: it starts no hub
    _tasks: set[asyncio.Task[Any]] = field(default_factory=set)

    def meet(self, client: str) -> None:
        """Learn which host this is, from the settings or else from the name that its client gives."""
        settings = self.bus.settings
        host = recognised(settings.agent_host or client) or Host()
        # Cursor starts its servers in the user's home, and names the window's folders in a variable.
        folder = Path(os.environ.get("WORKSPACE_FOLDER_PATHS", "").partition(",")[0]).resolve()
        self.bus.folder = folder
        conversation = os.environ.get(host.conversation_variable, "")
        origin = Origin(folder, host.name, host_pid(), conversation, host.server_per_conversation)
        identity = Identity(settings, origin, self.dialect)
        identity.on_rename = self._take_name
        self.quiet_bus = Bus(settings, start_hub=False, patience=BRIEF)
        self.agent = RunningAgent(self.quiet_bus, host, identity, self.bus.received)

    def for_agent(self, name: str) -> "HostSession":
        """The session as another conversation of this window uses it, which has a name of its own."""
        other = copy(self)
        other.bus = self.bus.named(name).with_traits(gives_name=False)
        other.notice = ""
        return other

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run something beside the calls. If it fails, the host's log of this server gets the cause."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def end_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def notify(self, method: str, params: dict[str, Any]) -> None:
        await self.stdio.send(
            SessionMessage(JSONRPCNotification(jsonrpc="2.0", method=method, params=params))
        )

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (fault := task.exception()):
            traceback.print_exception(fault, file=sys.stderr)

    def _take_name(self) -> None:
        """Two agents in one directory must not take each other's mail."""
        identity = self.agent.identity
        name, first = identity.record.name, identity.first_name
        self.bus.name = name
        crowded = name != first and identity.known.served(first)
        self.notice = (
            f"Another agent in this directory is {first}, so your name is {name}." if crowded else ""
        )
