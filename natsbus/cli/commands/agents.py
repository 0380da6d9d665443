"""The MCP server, and the demo that drives two of them."""

from typing import Annotated, Literal

from typer import Option

from natsbus.cli import output, serve_mcp
from natsbus.cli.declare import command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result

About = Annotated[str, Option(help="One line on what this agent knows or does, for the directory.")]


class McpAddress(Result):
    url: str


class Demonstrated(Result):
    room: str
    state: str
    messages: int


@command("demo", "Start", "demo")
async def demo(session: Session) -> Demonstrated:
    """Watch two scripted agents talk over MCP, meet the cap, extend it and close by vote."""
    from natsbus.mcp.demo import converse

    def show(lines: list[str]) -> None:
        text = "\n".join(lines)
        if session.as_json:
            output.note(text)
        else:
            output.say([text])

    room = await converse(
        session.bus, lambda text: show([text]), lambda entries: show([*output.entry_lines(entries)])
    )
    status = await session.bus.status(room)
    step = (
        "In a repository, `natsbus offer --host HOST` makes an agent that you can ask. "
        "`natsbus install` connects your own agents, `natsbus web` opens the console, "
        "`natsbus invite NAME` adds a machine, and `natsbus down` stops the hub."
    )
    return Demonstrated(room, status.state, status.messages, next=step)


@command("mcp", "Agent hosts", "mcp --as backend", member=True)
def mcp(
    session: Session,
    dialect: Annotated[Literal["cbc", "agent-bus"] | None, Option(help="Offer another tool's names.")] = None,
    about: About = "",
    http: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve over HTTP instead, to agents that have a token.")
    ] = None,
    origin: Annotated[
        str | None, Option(metavar="https://NAME", help="Where your own proxy, which ends TLS, serves that.")
    ] = None,
) -> None:
    """Serve the MCP tools on stdin and stdout, for an agent host to start."""
    if http is not None:
        if dialect or about:
            problem = "--http serves natsbus's own tools to many agents, so it takes no --dialect or --about."
            raise BusError("invalid", problem, "Leave that out.")
        return _serve_http(session, http, origin)
    if origin is not None:
        raise BusError("invalid", "--origin goes with --http.", "Add --http HOST:PORT.")
    session.settings.about = about or session.settings.about
    return serve_mcp(session.settings, dialect or "")


def _serve_http(session: Session, address: str, origin: str | None) -> None:
    import uvloop

    from natsbus.mcp.http import serve

    step = "Give each agent a line from `natsbus token NAME`, as its `Authorization: Bearer` header."
    uvloop.run(serve(session.settings, address, origin, lambda url: session.show(McpAddress(url, next=step))))
