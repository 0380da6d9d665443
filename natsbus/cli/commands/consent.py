"""Allowing other people's agents to reach one's own."""

from collections.abc import Iterable

from natsbus.cli import output
from natsbus.cli.declare import action
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.consent import Allow, Allowed


@action("allow")
async def allow(session: Session, op: Allow) -> Allowed:
    """An agent with a shell could get round this refusal, but it does not allow by mistake or on a hint."""
    from natsbus.hosts.runtime.own_agent import is_run_by_agent

    if op.is_write and is_run_by_agent(session.settings.home):
        problem = "An agent's host ran this command, and only a person decides who may reach an agent."
        raise BusError("forbidden", problem, "Run it in a terminal of your own, or use the console.")
    return await session.call(op)


@output.lines.register
def _(result: Allowed) -> Iterable[str]:
    if result.released:
        yield f"Held asks that are now delivered: {result.released}"
    if result.declined:
        yield f"Held asks that are now declined: {result.declined}"
    yield from output.table(result.allowances)
