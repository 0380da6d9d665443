"""The directory of agents, and asking one by name."""

from collections.abc import Iterable

from msgspec.structs import asdict, replace

from natsbus.cli import output
from natsbus.cli.declare import action
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops import agents as ops


@action("agents")
async def _agents(session: Session, op: ops.Agents) -> ops.AgentList:
    from natsbus.workflows.overview import from_sites, linked_sites

    await session.await_directory()
    listed: ops.AgentList = await session.call_for_all(op)
    for shared in await from_sites(session.bus, await linked_sites(session.bus), op):
        listed.next = listed.next if listed.agents else shared.next
        listed.agents += shared.agents
        listed.more |= shared.more
    return listed


@action("unlist")
async def _unlist(session: Session, op: ops.Unlist) -> Result:
    try:
        return await session.call(op)
    except BusError as error:
        if error.code != "name_taken" or not (await session.bus.ping()).as_person:
            raise
    return await session.call(replace(op, person=True))


@output.lines.register
def _(result: ops.AgentList) -> Iterable[str]:
    first = {"name": "", "state": ""}  # the order of the columns
    return (
        output.table([first | asdict(agent) for agent in result.agents]) if result.agents else ["No agents."]
    )
