"""The directory: which agents a site knows, and which of them run now."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from math import inf
from time import monotonic
from typing import Any

from msgspec.structs import replace

from natsbus.coordinator.storage import agents
from natsbus.coordinator.storage.agents import Listing
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.records import FORMAT
from natsbus.coordinator.waits import Waiter
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import AGENTS
from natsbus.protocol.ops.agents import AgentState
from natsbus.rules.directory import Terms, folded
from natsbus.rules.people import People
from natsbus.rules.repeats import ErasedText

GRACE = 4.0  # seconds that a program has to open its next call before it counts as ended
FORGET_AFTER = timedelta(days=14)

Key = tuple[str, str]  # a machine, and a name on it


class Program:
    """An MCP server or a runner, which shows that it runs by keeping a call open."""

    def __init__(self, *, running: bool) -> None:
        self._calls: set[Waiter] = set()
        self._running_until = monotonic() + (GRACE if running else 0)  # with no such call

    @property
    def ended_seconds(self) -> float:
        """By this coordinator's own clock, so that its downtime counts against nobody."""
        return 0 if self._calls else max(0, monotonic() - self._running_until)

    @property
    def running(self) -> bool:
        return not self.ended_seconds

    @contextmanager
    def calling(self, waiter: Waiter) -> Iterator[None]:
        self._calls.add(waiter)
        try:
            yield
        finally:
            self._calls.remove(waiter)
            self._running_until = monotonic() + GRACE


class ListedAgent(Program):
    def __init__(self, listing: Listing) -> None:
        super().__init__(running=not listing.offline_since)
        self.person = ""  # whose its machine is, which the directory keeps current
        self.reported: AgentState = "unreachable"  # what it last said of itself
        self.reported_since = monotonic()
        self.last_command = monotonic() if listing.works_on else -inf  # of those since its server ended
        self.update(listing)

    def update(self, listing: Listing) -> None:
        self.listing = listing
        self.terms = Terms.of(
            listing.name, listing.repository, listing.host, listing.folder, listing.branch, listing.about
        )._replace(runner=listing.runner)

    @property
    def name(self) -> str:
        return self.listing.name

    @property
    def key(self) -> Key:
        return self.listing.machine, self.listing.name

    def announce(self, state: AgentState) -> None:
        """Supersede its earlier call."""
        for waiter in self._calls:
            waiter.end("superseded")
        if state != self.reported:
            self.reported, self.reported_since = state, monotonic()
        self.last_command = -inf


class Directory:
    """Each person has names of their own, so that nobody can take or block another's."""

    def __init__(self, store: Store, people: People, on_forget: Callable[[ListedAgent], None]) -> None:
        self._store = store
        self._people = people
        self._on_forget = on_forget
        self._agents: dict[Key, ListedAgent] = {}
        self._by_person: defaultdict[str, dict[Key, ListedAgent]] = defaultdict(dict)
        self._by_name: defaultdict[str, dict[Key, ListedAgent]] = defaultdict(dict)  # in folded case
        self._writing = asyncio.Lock()
        people.on_change.append(self._follow_roster)

    def __iter__(self) -> Iterator[ListedAgent]:
        return iter(list(self._agents.values()))

    def of(self, person: str) -> list[ListedAgent]:
        return list(self._by_person.get(person, {}).values())

    def named(self, name: str) -> list[ListedAgent]:
        """Everyone's agents of this name, in any letter case."""
        return list(self._by_name.get(folded(name), {}).values())

    def on_machine(self, machine: str, name: str) -> ListedAgent | None:
        return self._agents.get((machine, name))

    def holder(self, machine: str, name: str) -> ListedAgent | None:
        """The agent that has a name among those of this machine's person."""
        person = self._people.person_of(machine)
        found = (agent for agent in self.named(name) if (agent.person, agent.name) == (person, name))
        return self.on_machine(machine, name) or next(found, None)

    def require_own_name(self, machine: str, name: str) -> None:
        """Refuse a name that another of the same person's machines has listed."""
        agent = self.holder(machine, name)
        if agent and agent.listing.machine != machine:
            problem = f"In the directory the name {name!r} belongs to the machine {agent.listing.machine}."
            fix = "Use another name. Your user can free this one with `natsbus unlist`."
            raise BusError("name_taken", problem, fix)

    async def load(self) -> None:
        for listing in await agents.load(self._store):
            self._add(ListedAgent(listing))

    async def enter(self, machine: str, name: str, **fields: Any) -> ListedAgent:
        """List an agent, or bring its listing up to date."""
        known = self.on_machine(machine, name)
        if known and replace(known.listing, **fields) == known.listing:
            return known  # without the lock, so that a change of state never waits for the disk
        async with self._writing:
            self.require_own_name(machine, name)
            known = self.on_machine(machine, name)
            if not known and len(self._by_person[self._people.person_of(machine)]) >= AGENTS:
                problem = f"The directory holds at most {AGENTS:,} agents of one person."
                raise BusError("too_large", problem, "Free some with `natsbus unlist`.")
            agent = known or ListedAgent(Listing(FORMAT, name=name, machine=machine))
            await self._save(agent, **fields)
            self._add(agent)
            return agent

    def _add(self, agent: ListedAgent) -> None:
        agent.person = self._people.person_of(agent.listing.machine)
        for index in (self._agents, self._by_person[agent.person], self._by_name[agent.terms.name]):
            index[agent.key] = agent

    def _remove(self, agent: ListedAgent) -> None:
        del self._agents[agent.key]
        for index, key in ((self._by_person, agent.person), (self._by_name, agent.terms.name)):
            del index[key][agent.key]
            if not index[key]:
                del index[key]

    def _follow_roster(self) -> None:
        self._by_person.clear()
        for agent in self:
            self._add(agent)

    def _has(self, agent: ListedAgent) -> bool:
        return self._agents.get(agent.key) is agent

    async def share(self, agent: ListedAgent, site: str, *, stop: bool = False) -> None:
        async with self._writing:
            sites = set(agent.listing.shared_with)
            if self._has(agent):
                await self._save(agent, shared_with=tuple(sorted(sites - {site} if stop else sites | {site})))

    async def erase_repeats(self, erased: ErasedText) -> None:
        """Erase each `about` that repeats this text."""
        for agent in self:
            if erased.is_repeated_in(about := agent.listing.about):
                async with self._writing:
                    if self._has(agent) and agent.listing.about == about:
                        await self._save(agent, about="")

    async def stop_sharing_with(self, site: str) -> None:
        for agent in self:
            if site in agent.listing.shared_with:
                await self.share(agent, site, stop=True)

    async def forget(self, agent: ListedAgent) -> None:
        async with self._writing:
            if self._has(agent):
                await agents.delete(self._store, agent.listing)
                self._on_forget(agent)
                self._remove(agent)

    async def forget_machine(self, machine: str) -> None:
        for agent in self:
            if agent.listing.machine == machine:
                await self.forget(agent)

    async def let_time_pass(self, now: datetime, works_on: Callable[[ListedAgent], bool]) -> None:
        """Store whose server has ended and who works on without it, and forget who has long been offline."""
        for agent in self:
            if agent.running:
                continue
            since, working = agent.listing.offline_since, works_on(agent)
            if since and now - since >= FORGET_AFTER:
                await self.forget(agent)
            elif not since or working != agent.listing.works_on:
                async with self._writing:
                    if self._has(agent) and not agent.running:
                        await self._save(agent, offline_since=since or now, works_on=working)

    async def _save(self, agent: ListedAgent, **fields: Any) -> None:
        listing = replace(agent.listing, **fields)
        await agents.save(self._store, listing, agent.listing if self._has(agent) else None)
        agent.update(listing)
