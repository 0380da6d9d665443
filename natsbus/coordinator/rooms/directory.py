"""The directory: which agents a site knows, and which of them run now."""

import asyncio
from collections.abc import Iterator
from datetime import datetime, timedelta
from time import monotonic
from typing import Any

from msgspec.structs import replace

from natsbus.coordinator.rooms.waits import Waiter
from natsbus.coordinator.storage import agents
from natsbus.coordinator.storage.agents import Listing
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.records import FORMAT
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import AGENTS
from natsbus.protocol.ops.agents import AgentState
from natsbus.rules.directory import Terms
from natsbus.rules.repeats import ErasedText

GRACE = 4.0  # seconds that an agent has to announce itself again before it is offline
FORGET_AFTER = timedelta(days=14)


class ListedAgent:
    def __init__(self, listing: Listing) -> None:
        self._reported: AgentState = "unreachable"  # what it last said of itself
        self.announcing: Waiter | None = None  # its open call
        self.running_until = monotonic() + (0 if listing.offline_since else GRACE)  # with no such call
        self.update(listing)

    def update(self, listing: Listing) -> None:
        self.listing = listing
        self.terms = Terms.of(
            listing.name, listing.repository, listing.host, listing.folder, listing.branch, listing.about
        )

    @property
    def name(self) -> str:
        return self.listing.name

    @property
    def offline_seconds(self) -> float:
        """By this coordinator's own clock, so that its downtime counts against nobody."""
        return 0 if self.announcing else max(0, monotonic() - self.running_until)

    @property
    def running(self) -> bool:
        return not self.offline_seconds

    def state(self, *, waits: bool) -> AgentState:
        """Whatever its server says, an agent with an open wait gets mail at once."""
        if waits:
            return "waiting"
        return self._reported if self.running else "offline"

    def announce(self, waiter: Waiter, state: AgentState) -> None:
        if self.announcing:
            self.announcing.end("superseded")
        self.announcing = waiter
        self._reported = state

    def end_announcement(self, waiter: Waiter) -> None:
        if self.announcing is waiter:
            self.announcing = None
            self.running_until = monotonic() + GRACE


class Directory:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._agents: dict[str, ListedAgent] = {}
        self._writing = asyncio.Lock()

    def __iter__(self) -> Iterator[ListedAgent]:
        return iter(list(self._agents.values()))

    def get(self, name: str) -> ListedAgent | None:
        return self._agents.get(name)

    def on_machine(self, machine: str, name: str) -> ListedAgent | None:
        agent = self._agents.get(name)
        return agent if agent and agent.listing.machine == machine else None

    def require_own_name(self, machine: str, name: str) -> None:
        """Refuse a name that another machine has listed."""
        agent = self._agents.get(name)
        if agent and agent.listing.machine != machine:
            problem = f"In the directory the name {name!r} belongs to the machine {agent.listing.machine}."
            fix = "Use another name. The site's owner can free this one with `natsbus unlist`."
            raise BusError("name_taken", problem, fix)

    async def load(self) -> None:
        for listing in await agents.load(self._store):
            self._agents[listing.name] = ListedAgent(listing)

    async def enter(self, machine: str, name: str, **fields: Any) -> ListedAgent:
        """List an agent, or bring its listing up to date."""
        known = self.on_machine(machine, name)
        if known and replace(known.listing, **fields) == known.listing:
            return known  # without the lock, so that a change of state never waits for the disk
        async with self._writing:
            self.require_own_name(machine, name)
            agent = self._agents.get(name) or ListedAgent(Listing(FORMAT, name=name, machine=machine))
            if name not in self._agents and len(self._agents) >= AGENTS:
                problem = f"A directory holds at most {AGENTS:,} agents."
                raise BusError("too_large", problem, "Free some with `natsbus unlist`.")
            await self._save(agent, **fields)
            self._agents[name] = agent
            return agent

    async def share(self, agent: ListedAgent, site: str, *, stop: bool = False) -> None:
        async with self._writing:
            sites = set(agent.listing.shared_with)
            if self._agents.get(agent.name) is agent:
                await self._save(agent, shared_with=tuple(sorted(sites - {site} if stop else sites | {site})))

    async def erase_repeats(self, erased: ErasedText) -> None:
        """Erase each `about` that repeats this text."""
        for agent in self:
            if erased.is_repeated_in(about := agent.listing.about):
                async with self._writing:
                    if self._agents.get(agent.name) is agent and agent.listing.about == about:
                        await self._save(agent, about="")

    async def stop_sharing_with(self, site: str) -> None:
        for agent in self:
            if site in agent.listing.shared_with:
                await self.share(agent, site, stop=True)

    async def forget(self, agent: ListedAgent) -> None:
        async with self._writing:
            if self._agents.get(agent.name) is agent:
                await agents.delete(self._store, agent.name)
                del self._agents[agent.name]

    async def forget_machine(self, machine: str) -> None:
        for agent in self:
            if agent.listing.machine == machine:
                await self.forget(agent)

    async def let_time_pass(self, now: datetime) -> None:
        """Note who has gone offline, and forget who has long been."""
        for agent in self:
            since = agent.listing.offline_since
            if agent.running:
                continue
            if since and now - since >= FORGET_AFTER:
                await self.forget(agent)
            elif not since:
                async with self._writing:
                    if self._agents.get(agent.name) is agent:
                        await self._save(agent, offline_since=now)

    async def _save(self, agent: ListedAgent, **fields: Any) -> None:
        listing = replace(agent.listing, **fields)
        await agents.save(self._store, listing, agent.listing if agent.name in self._agents else None)
        agent.update(listing)
