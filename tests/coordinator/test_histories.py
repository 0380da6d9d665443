"""Seeded histories of agents that come and go, with what must hold after each step.

The test keeps its own record of who is gone, and compares every view with that.
"""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from natsbus import BusError, settings
from natsbus.client.bus import Bus
from natsbus.client.traits import MODEL
from natsbus.protocol.ops.talk import Inbox, Wait
from tests.support.agents import listed
from tests.support.sites import enrolled, link_is, quick_linked_sites
from tests.support.waiting import until

ROLES = ("manager", "builder", "reviewer")
REFUSALS = ("conflict", "not_a_member", "name_taken")  # which a step that is chosen blindly may meet


@dataclass(eq=False)
class Agent:
    name: str
    bus: Bus
    machine: object = None  # where it is listed, if it ever is
    grant: str = ""  # what can be revoked
    site: str = ""
    server: object = None  # the task that keeps it listed
    gone: bool = False
    revoked: bool = False

    def ref(self, room):
        return f"{room}@home" if self.site else room


class History:
    def __init__(self, seed, hubs, machines, monkeypatch):
        self.random = random.Random(seed)
        self.hubs, self.machines, self.monkeypatch = hubs, machines, monkeypatch
        self.agents = []
        self.agent_of = {}  # by room and member
        self.met = Counter()  # the steps that had an effect, and the cases that the checks have seen

    async def start(self):
        self.hub, lab, self.proxy = await quick_linked_sites(self.hubs)
        self.user = self.hub.bus("")
        self.topic = (await self.user.open("news", "topic")).room
        self.team = (await self.user.open("work", "squad")).room
        for room in (self.topic, self.team):
            await self.user.share(room, "lab")
        for name in ("shop", "docs"):
            await self.add_window(self.hub, name)
        self.agents.append(Agent("script", self.hub.bus("script")))
        self.remote = Agent("far", lab.bus("far"), site="lab")
        self.agents.append(self.remote)
        await self.add_laptop()
        await self.add_job()

    async def add_window(self, machine, name, grant=""):
        """It has a default name, as an MCP server has, so in a team it goes by its role."""
        bus = machine.bus("", traits=MODEL)
        bus.name = name
        agent = Agent(name, bus, machine, grant, server=(await listed(machine, name)).announcing)
        self.agents.append(agent)

    async def add_laptop(self):
        name = f"laptop{len(self.agents)}"
        await self.add_window(await enrolled(self.hub, self.machines(name)), f"on-{name}", name)

    async def add_job(self):
        name = f"ci{len(self.agents)}"
        runner = self.machines(name)
        with self.monkeypatch.context() as patch:
            patch.setenv("NATSBUS_TOKEN", (await self.user.token(name, all_rooms=True)).token)
            bus = Bus(settings.load(runner.home, name=f"job-{name}"))
        runner.stack.push_async_exit(bus)
        self.agents.append(Agent(bus.name, bus, grant=name))

    def some(self, condition):
        return self.random.choice([agent for agent in self.agents if condition(agent)] or [None])

    def some_actor(self):
        """Now and then it is one whose server has ended, which then works on from the command line."""
        ended_too = self.random.random() < 0.2
        return self.some(lambda it: not it.gone or (ended_too and it.machine and not it.revoked))

    def note_seat(self, agent, room, name):
        name = name.partition("@")[0]
        self.agent_of[room, f"{name}@{agent.site}" if agent.site else name] = agent
        agent.gone = False

    # Steps. Each gives something true if it had an effect.

    async def join(self):
        agent, room = self.some_actor(), self.random.choice([self.topic, self.team])
        bus = agent.bus.aliased(self.random.choice(["", f"alias-of-{agent.name}"]))
        self.note_seat(agent, room, (await bus.join(agent.ref(room))).name)
        return True

    async def work(self):
        """Take a task, and perhaps delegate a part of it or hand it on."""
        agent, role = self.some_actor(), self.random.choice(ROLES)
        room, to = agent.ref(self.team), self.random.choice(ROLES)
        taken = await agent.bus.next_task(room, role, 0)
        self.note_seat(agent, self.team, taken.name)
        if taken.task and (deed := self.random.choice([None, agent.bus.delegate, agent.bus.handoff])):
            await deed(room, taken.task.role, f"step {self.met.total()}", to)
        return taken.task

    async def give(self):
        return await self.user.task(self.team, "Work.", role=self.random.choice(ROLES), now=True)

    async def say(self):
        room = self.random.choice([self.topic, self.team])
        names = [row.name for row in (await self.user.status(room)).members]
        return await self.user.say(room, "News.", to=self.random.choice(["", *names]))

    async def read(self):
        agent = self.some(lambda it: not it.gone)
        for row in await self.inbox(agent.bus):
            await agent.bus.aliased(row.name).ack(row.room, row.head)
        return True

    async def reassign(self):
        tasks, members = (
            (await self.user.board(self.team)).active,
            (await self.user.status(self.team)).members,
        )
        members = [row.name for row in members if row.roles]
        if not (tasks and members):
            return None
        return await self.user.reassign(self.team, self.random.choice(tasks).id, self.random.choice(members))

    async def quit(self):
        if agent := self.some(lambda it: it.server):
            agent.server.cancel()
            agent.server, agent.gone = None, True
        return agent

    async def come_back(self):
        if agent := self.some(lambda it: it.machine and not (it.server or it.revoked)):
            agent.server, agent.gone = (await listed(agent.machine, agent.name)).announcing, False
        return agent

    async def revoke(self):
        agent = self.some(lambda it: it.grant and not it.revoked)
        await self.user.revoke(agent.grant)
        if agent.server:
            agent.server.cancel()
        agent.server, agent.gone, agent.revoked = None, True, True
        await (self.add_laptop() if agent.machine else self.add_job())
        return True

    async def switch_link(self):
        self.remote.gone = not self.remote.gone
        (self.proxy.cut if self.remote.gone else self.proxy.heal)()
        await until(lambda: link_is(self.hub, "lab", "down" if self.remote.gone else "up"))
        return True

    async def prune(self):
        room = self.random.choice([self.topic, self.team])
        before = (await self.user.status(room)).members
        removed = (await self.user.prune(room)).members
        for row in before:
            agent = self.agent_of[room, row.name]
            is_promised = row.unread and not agent.revoked
            assert row.name not in removed or (agent.gone and not is_promised), row
            self.met["mail kept"] += bool(agent.gone and is_promised)
        return removed

    async def restart(self):
        await self.hub.restart_coordinator()
        return True

    async def step(self):
        weights = {self.join: 4, self.work: 7, self.give: 2, self.say: 3, self.read: 2, self.reassign: 2}
        weights |= {self.quit: 2, self.come_back: 1, self.revoke: 1, self.switch_link: 1}
        weights |= {self.prune: 2, self.restart: 1}
        (step,) = self.random.choices(list(weights), list(weights.values()))
        print(step.__name__)
        try:
            self.met[step.__name__] += bool(await step())
        except BusError as refusal:
            assert refusal.code in REFUSALS, refusal

    # Checks

    async def inbox(self, bus):
        return (await bus.call(Inbox(known={}), "home")).rooms

    async def has_noticed(self):
        """Whether the coordinator has had the time to learn of each start and end. A restart forgets both."""
        states = {row.name: row.state for row in (await self.user.agents()).agents}
        windows = [agent for agent in self.agents if agent.machine and not agent.revoked]
        far = [row.presence for row in (await self.user.who()).members if row.name.endswith("@lab")]
        return all((presence == "offline") == self.remote.gone for presence in far[:1]) and all(
            states[it.name] == ("idle" if it.server else "offline" if it.gone else "unreachable")
            for it in windows
        )

    async def check_views_agree(self):
        said = [(row.room, row.name, row.presence) for row in (await self.user.who()).members]
        for room in (self.topic, self.team):
            status = await self.user.status(room)
            said += [(room, row.name, row.presence) for row in status.members]
        board = await self.user.board(self.team)
        said += [(self.team, task.holder, task.holder_state) for task in board.active if task.holder_state]
        for room, name, presence in said:
            assert presence == ("offline" if self.agent_of[room, name].gone else "live"), (room, name)
            self.met[presence] += 1
        for role in status.team.roles:
            assert role.present == any(not self.agent_of[self.team, name].gone for name in role.members)
        assert not status.team.ready or any(role.present for role in status.team.roles)

    async def check_tasks_have_takers(self):
        members = (await self.user.status(self.team)).members
        living = [row for row in members if not self.agent_of[self.team, row.name].gone]
        needs = {need.task_id for need in (await self.user.needs()).needs if need.kind == "stuck"}
        for task in (await self.user.board(self.team)).active:
            takers = [row for row in living if row.name == task.holder or not task.holder]
            takers = [row for row in takers if task.holder or task.role in row.roles]
            assert takers or (task.stuck and task.id in needs), task
            assert not (takers and "offline" in task.stuck), task
            self.met["taker" if takers else "stuck"] += 1

    async def check_inboxes(self):
        """A window's one inbox covers all of its members. Where a name is given, that name's inbox does."""
        for seat in (await self.user.who()).members:
            agent = self.agent_of[seat.room, seat.name]
            if agent.gone:
                continue
            name, room = seat.name.partition("@")[0], agent.ref(seat.room)
            by_name = agent.bus.named(name)
            listing = agent.bus if agent.machine else by_name
            rows = [row for row in await self.inbox(listing) if row.room == room]
            own = [row for row in rows if (row.name or listing.name) == name]
            heard = await by_name.wait(room, timeout=0)
            assert bool(heard.entries) == any(row.unread for row in own), (agent.name, seat, heard)
            assert heard.status != "task" or any(row.task for row in own), (agent.name, seat)
            self.met["mail under another name"] += bool(heard.entries and name != listing.name)
        for agent in self.agents:
            if not agent.gone:
                rooms = {row.room for row in await self.inbox(agent.bus)}
                heard = await agent.bus.call(Wait(timeout=0), "home")
                assert (heard.room in rooms) if heard.room else not rooms, (agent.name, rooms, heard)

    async def run(self, steps):
        await self.start()
        for _ in range(steps):
            await self.step()
            await until(self.has_noticed)
            await self.check_views_agree()
            await self.check_tasks_have_takers()
            await self.check_inboxes()
        print(self.met)
        return +self.met


@pytest.fixture
def history(hubs, machines, monkeypatch, quick_presence):
    """A stuck task's notice is put off, since it would come between an `inbox` and its `wait`."""
    monkeypatch.setattr("natsbus.rules.stuck.report_due", lambda *_: False)
    return lambda seed: History(seed, hubs, machines, monkeypatch)


async def test_a_short_history(history):
    met = await history(1).run(40)
    assert met.keys() >= {"offline", "live", "stuck", "taker", "mail under another name"}


@pytest.mark.slow
async def test_a_long_history(history):
    met = await history(2).run(150)
    assert met.keys() >= {"quit", "revoke", "switch_link", "prune", "restart", "reassign", "mail kept"}
