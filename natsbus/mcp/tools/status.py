"""The tool that shows a room, or else the agents and the rooms."""

from typing import Annotated

from msgspec import Meta

from natsbus.client.bus import Bus
from natsbus.jobs import job_machine
from natsbus.mcp.native import tool
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import Result, agents, overview
from natsbus.workflows.overview import from_sites, linked_sites


class Overview(Result):
    ok: bool
    site: str
    name: str
    agents: list[agents.Agent]
    rooms: list[overview.RoomSummary]
    members: list[overview.MemberStatus]  # those that `agents` lacks, each once
    more: bool


@tool(needs_directory=True)  # not read-only, since `about` writes
async def status(
    bus: Bus,
    room: str = "",
    about: Annotated[str, Meta(description="Set the line on what you know or do.")] = "",
) -> Result:
    """Show a room's state, ballots and members. With no room: the agents that you can ask, and the rooms."""
    shown = await bus.status(room) if room else None  # first, since it may be refused
    if about:
        await bus.describe(about)
    return shown or await _overview(bus)


async def _overview(bus: Bus) -> Overview:
    health = await bus.ping()
    sites = await linked_sites(bus)
    directories = [await bus.agents(), *await from_sites(bus, sites, agents.Agents())]
    room_lists = [await bus.rooms(), *await from_sites(bus, sites, overview.Rooms())]
    who = await bus.who()
    listed = [agent for directory in directories for agent in directory.agents]
    site = await bus.site()
    own = bus.identity.name, job_machine(site.machine, site.job)
    others = [agent for agent in listed if (agent.name, agent.machine) != own]
    known = {(agent.name, agent.machine) for agent in listed}
    members: dict[tuple[str, str], overview.MemberStatus] = {}
    for member in who.members:
        if (member.name, member.machine) not in known:
            members.setdefault((member.name, member.machine), member)
    step = f"Ask one with {Hints('mcp').ask('AGENT')}." if others else "No other agent is listed now."
    if any(agent.person != health.person and "@" not in agent.person for agent in others):
        step += " Another person's is PERSON/AGENT."
    if len(others) < len(listed):
        step += " You are listed: others can ask you, and you need not open a room or wait for that."
    return Overview(
        ok=health.ok,
        site=health.site,
        name=bus.name,
        agents=sorted(listed, key=lambda agent: agent.state == "offline"),
        rooms=[room for rooms in room_lists for room in rooms.rooms],
        members=list(members.values()),
        more=who.more or any(each.more for each in directories) or any(each.more for each in room_lists),
        next=step,
    )
