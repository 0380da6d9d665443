"""The person's views of what needs them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from msgspec import json
from msgspec.structs import replace
from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.declare import command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.person import Need, NeedList, Needs
from natsbus.protocol.text import file_line, one_line, quoted

if TYPE_CHECKING:
    from natsbus.workflows.watch import Event


class Console(Result, omit_defaults=True):
    url: str
    read_only: bool
    origin_url: str = ""  # through the proxy of --origin


@command("web", "Start", "web --no-open")
async def web(
    session: Session,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="On loopback. Default: 14280, or the next free one.")
    ] = None,
    origin: Annotated[
        str | None,
        Option(metavar="https://NAME", help="Where your own proxy, which ends TLS, serves the console."),
    ] = None,
    no_open: Annotated[bool, Option("--no-open", help="Print the URL, and open no browser.")] = False,
) -> None:
    """Serve the console: who needs you, what was said, and the means to step in."""
    from natsbus.web.server import serve

    def ready(url: str, origin_url: str, as_person: bool) -> None:
        step = "Open the URL, and keep it to yourself: it holds the key. Ctrl-C stops the console."
        if not as_person:
            step += " It is read-only: answer on the hub, or on a machine invited with --person."
        session.show(Console(url=url, read_only=not as_person, origin_url=origin_url, next=step))

    await serve(session.settings, ready, port=port, origin=origin, browse=not no_open)


class _EveryonesNeeds(NeedList):
    """Each is printed with its person."""


@command("needs", "For the person", "needs")
async def needs(
    session: Session,
    everyones: Annotated[bool, Option("--all", help="Also what waits for other people.")] = False,
) -> Result:
    """List what waits for you in every room, the oldest first, each with the command that answers it."""
    session.bus.name = ""
    listed: NeedList = await session.call_for_all(Needs(all=everyones))
    unique = {(need.room, need.id): need for need in listed.needs}  # a new need shifts the pages
    listed.needs = [_for_reader(session, need) for need in unique.values()]
    if any(need.next for need in listed.needs) and not session.as_json:
        listed.next = "Run the command under each, or answer in the console: `natsbus web`."
    return _EveryonesNeeds(listed.needs, listed.more, next=listed.next) if everyones else listed


def _for_reader(session: Session, need: Need) -> Need:
    """An agent that runs these commands must not read what is held from it."""
    from natsbus.hosts.runtime.own_agent import is_run_by_agent

    if need.kind == "held" and is_run_by_agent(session.settings.home):
        return replace(need, body="", truncated=False, files=())
    return need


@output.lines.register
def _listed_needs(result: NeedList) -> Iterable[str]:
    for need in result.needs:
        subject = one_line(need.subject or need.room)
        whose = f" · for {need.person}" if isinstance(result, _EveryonesNeeds) else ""
        yield output.styled(f"── {subject} · {output.cell(need.at)}{whose} ──", bold=True)
        yield from _need_lines(need, sign="▶")
        yield ""


@command("notify", "For the person", "notify --test")
async def notify(
    session: Session,
    test: Annotated[bool, Option("--test", help="Send a note to each URL of NATSBUS_NOTIFY.")] = False,
) -> Result:
    """Try the URLs to which the hub sends what needs you."""
    from natsbus.checks.notify import send_test_note

    if not test:
        raise BusError("invalid", "The hub sends notes by itself.", "To try its URLs, add --test.")
    return await send_test_note(session.settings)


@command("watch", "For the person", "watch")
async def watch(
    session: Session,
    room: Annotated[str, Argument(metavar="ROOM", help="Leave it out for all rooms.")] = "",
    last: Annotated[
        int | None, Option(min=0, help="Earlier entries to show first. Default: 10 of one room, none of all.")
    ] = None,
) -> None:
    """Follow one room or all, with what needs you marked. It moves no cursor."""
    from natsbus.workflows.watch import Needed, Settled, events, onlooker

    default = 10 if room else 0
    shown = default if last is None else last
    async with await onlooker(session.settings) as bus:
        heading = ""
        async for event in events(bus, room, shown):
            if isinstance(event, Needed | Settled):
                event = replace(event, need=_for_reader(session, event.need))
            if session.as_json:
                output.say([json.encode(event).decode()])
                continue
            earlier, heading = heading, getattr(event, "room", "")
            if heading and heading != earlier:
                output.say(["", output.styled(f"── {heading} ──", bold=True)])
            output.say(_lines(event, room or "all rooms"))


def _lines(event: "Event", watched: str) -> Iterable[str]:
    from natsbus.workflows import watch

    match event:
        case watch.Said(_, entry):
            yield from output.entry_lines([entry])
        case watch.Needed(_, need):
            yield from _need_lines(need, sign="▶ NEEDS YOU")
        case watch.Settled(_, need):
            yield output.styled(f"✓ Settled: {one_line(need.title)}", dim=True)
        case watch.Connected():
            yield output.styled(f"Watching {one_line(watched)}. Ctrl-C stops.", dim=True)
        case watch.Disconnected(reason):
            yield output.styled(f"Cut off: {one_line(reason)} Trying again.", fg="yellow")


def _need_lines(need: Need, sign: str) -> Iterable[str]:
    severity = f" ({need.severity})" if need.severity else ""
    yield f"{output.styled(sign, fg='red', bold=True, reverse=True)} {one_line(need.title)}{severity}"
    if need.body:
        yield quoted(f"{need.body} […]" if need.truncated else need.body, "  │ ")
    if need.part:
        yield output.styled(f"  An answer lets {need.part} go on. Dismissing this ends the part.", dim=True)
    yield from (f"  {file_line(file)}" for file in need.files)
    if not need.next:
        return
    yield output.styled(f"  Next: {one_line(need.next)}", dim=True)
    if need.kind == "held":
        yield output.styled("  Leave out --once to allow them always, or give --stop to decline.", dim=True)
