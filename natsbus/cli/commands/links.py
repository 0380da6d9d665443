"""Linking sites."""

from typing import Annotated

from typer import Argument, Option

from natsbus.cli.declare import GROUPS, action, command
from natsbus.cli.session import Session, read_text
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops import links as ops
from natsbus.protocol.ops.agents import ShareAgent
from natsbus.protocol.ops.rooms import Share

GROUPS["link"] = "Link this site to another, and share rooms with it."


@action("link join")
async def _join(session: Session, op: ops.LinkJoin) -> ops.Linked:
    from natsbus.workflows.links import join

    return await join(session.bus, read_text(op.invite, None, "invite"))


@action("link remove")
async def _remove(session: Session, op: ops.Unlink) -> ops.Unlinked:
    session.confirm(f"cut the link to {op.site} and remove its members")
    return await session.call(op)


@command("link share", "Machines and sites", "link share ROOM lab")
async def share(
    session: Session,
    words: Annotated[list[str], Argument(metavar="[ROOM] SITE", help="The room, and the linked site.")],
    agent: Annotated[str, Option(metavar="NAME", help="Share this agent in place of a room.")] = "",
    stop: Annotated[bool, Option("--stop", help="Stop sharing it.")] = False,
) -> Result:
    """Let a linked site read and join a room, or list and ask an agent."""
    if len(words) != (1 if agent else 2):
        fix = "Such as `natsbus link share ROOM lab`, or `natsbus link share --agent NAME lab`."
        raise BusError("invalid", "Give a room or --agent, and then a site.", fix)
    site = words[-1]
    # Check the name: a misspelt one would share it with whichever site is linked under that name later.
    if not (stop or session.settings.url):
        known = [link.site for link in (await session.call(ops.Links())).links]
        if site.lower() not in known:
            fix = f"Linked: {', '.join(known)}." if known else "Start with `natsbus link invite SITE`."
            raise BusError("invalid", f"No site called {site!r} is linked or invited.", fix)
    if agent:
        return await session.call(ShareAgent(agent, site, stop=stop))
    return await session.call(Share(words[0], site, stop=stop))
