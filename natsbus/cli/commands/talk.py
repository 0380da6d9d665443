"""Sending, waiting and rereading."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal

from msgspec.structs import replace
from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.declare import RoomArgument, action, command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.limits import WAIT_MAX
from natsbus.protocol.ops import Result
from natsbus.protocol.ops import talk as ops
from natsbus.protocol.text import byline, one_line


@command("poll", "Talk", "poll ROOM --as backend", member=True)
async def poll(
    session: Session,
    room: Annotated[str, Argument(metavar="ROOM", help="Leave it out for all of your rooms.")] = "",
    seen: Annotated[int | None, Option(help="The `seen` of the last result that you read here.")] = None,
    follow: Annotated[bool, Option("--follow", help="Go on, with a line for each event.")] = False,
    max_polls: Annotated[int, Option(min=0, help="Give up after this many waits; 0 for no bound.")] = 0,
    poll_cap_secs: Annotated[float, Option(min=0.01, max=WAIT_MAX, help="Seconds in one wait.")] = 50,
    max_join_wait_secs: Annotated[float, Option(min=0, help="Seconds to wait for a peer to join.")] = 3600,
    max_stale_wait_secs: Annotated[float, Option(min=0, help="Seconds to wait for a silent peer.")] = 3600,
) -> ops.Delivery:
    """Wait through timeouts, reconnects and silence, and exit once: on an event, or after an hour."""
    from natsbus.workflows.poll import Bounds, is_quiet, poll

    bounds = Bounds(max_polls, poll_cap_secs, max_join_wait_secs, max_stale_wait_secs)
    session.bus.page = session.settings.page_bytes
    announced = None
    while True:
        delivery = await poll(session.bus, room, seen, bounds)
        seen = None  # from here on, printing is the proof
        read_to_its_end = room and not delivery.entries and delivery.status in ("closed", "archived")
        over = read_to_its_end or delivery.status == "superseded"
        if not follow or over or (max_polls and is_quiet(delivery)):
            return delivery
        if delivery.status == "task":  # it stays due until it is taken, so say it once
            if announced != (delivery.room, delivery.seen):
                announced = (delivery.room, delivery.seen)
                session.show(delivery)
            await session.bus.inbox(timeout=min(poll_cap_secs, 5), known={delivery.room: delivery.seen})
        elif delivery.entries and session.as_json:
            await session.deliver(delivery)
        elif delivery.entries:
            output.say(
                f"{delivery.room} {byline(entry)} │ {one_line(entry.body)}" for entry in delivery.entries
            )
            await session.acknowledge(delivery)


@action("inbox")
async def _inbox(session: Session, op: ops.Inbox) -> ops.Mail:
    """With no name the caller may be the person, or an agent in a subfolder, so say what else awaits."""
    mail = await session.call(op)
    if session.settings.name:
        return mail
    with suppress(BusError):  # the mail may have come from another site while this one is down
        if not mail.rooms and (name := await _name_above_with_mail(session)):
            inbox = Hints("cli", name=name)("inbox")
            mail.next = f"Nothing awaits this folder's name. Mail awaits {name}: {inbox}."
        if (await session.bus.needs()).needs and (await session.bus.ping()).as_person:
            mail.next += " Something needs the person: `natsbus needs` shows it."
    return mail


async def _name_above_with_mail(session: Session) -> str:
    """The default name of a folder between here and the repository's root that has mail, or ""."""
    from natsbus.client.names import names_above

    for name in names_above(session.settings.home):
        if (await session.bus.named(name).inbox(known={})).rooms:
            return name
    return ""


@command("recap", "Talk", "recap ROOM --format markdown", member=True)
async def recap(
    session: Session,
    room: RoomArgument,
    after: Annotated[int, Option(min=0, help="Start after this seq.")] = 0,
    form: Annotated[
        Literal["markdown", "json", "jsonl"] | None, Option("--format", help="Default: markdown.")
    ] = None,
) -> None:
    """Print all that was said in a room. It moves no cursor."""
    from natsbus.workflows.export import export

    async for text in export(session.bus, room, form or ("json" if session.as_json else "markdown"), after):
        output.write(text)


@output.lines.register
def _(result: ops.Sent) -> Iterable[str]:
    yield from output.lines.dispatch(Result)(replace(result, recipients=[]))
    if result.recipients:
        listed = output.cell([f"{each.name} ({each.state or each.presence})" for each in result.recipients])
        yield f"{output.styled('recipients:', dim=True)} {listed}"
