"""Enrolling machines."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace
from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.declare import action, command
from natsbus.cli.session import Session, read_text
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops import machines as ops
from natsbus.protocol.text import some_of

InviteArgument = Annotated[str, Argument(metavar="INVITE", help="The line that was printed; - is stdin.")]
Urls = Annotated[
    list[str] | None, Option("--url", metavar="HOST:PORT", help="Where to reach the hub; or wss://HOST/PATH.")
]


@action("invite", "link invite")
async def _print_invite(session: Session, op: Op[ops.Invited]) -> Result | None:
    """The line alone goes to stdout, so that it can be piped."""
    invited = await session.call(op)
    if session.as_json:
        return invited
    output.say([invited.invite])
    output.note(f"It dials {output.cell(invited.urls)} and expires at {output.cell(invited.expires_at)}.")
    output.note(f"Next: {invited.next}")
    return None


@action("revoke")
async def _revoke(session: Session, op: ops.Revoke) -> ops.Revoked:
    listed = (await session.call(ops.Machines())).machines
    if any(machine.name == op.machine.strip().lower() for machine in listed):  # else the hub refuses it
        session.confirm(f"revoke {op.machine}")
    elif theirs := [machine.name for machine in listed if machine.person == op.person.strip().lower()]:
        session.confirm(f"revoke {op.person} for good, with {some_of(theirs)}")
    return await session.call(op)


@action("token")
async def _print_token(session: Session, op: ops.Token) -> Result | None:
    issued = await session.call(op)
    if session.as_json:
        return issued
    output.say([issued.token])
    rooms = "every room but conversations" if op.all_rooms else "the rooms that it opens or is brought into"
    if issued.rooms:
        rooms = f"only {output.cell(issued.rooms)}"
    output.note(
        f"It dials {output.cell(issued.urls)}, has {rooms}, and expires at {output.cell(issued.expires_at)}."
    )
    output.note(f"Next: {issued.next}")
    return None


@command("enroll", "Machines and sites", "enroll INVITE")
async def enroll(session: Session, invite: InviteArgument, url: Urls = None) -> Result:
    """Join this machine to a site, with the line that `natsbus invite` printed there."""
    from natsbus.client.enrol import enrol

    return await enrol(session.settings, read_text(invite, None, "invite"), url or ())


class SiteRow(Struct):
    site: str
    machine: str
    default: bool
    hub: bool
    owner: bool
    urls: tuple[str, ...]


class Sites(Result):
    sites: list[SiteRow]


@command("sites", "Machines and sites", "sites home --url new-hub.example:14222", asks=True)
def sites(
    session: Session,
    site: Annotated[str, Argument(metavar="SITE", help="The one to change; else the default.")] = "",
    url: Urls = None,
    default: Annotated[bool, Option("--default", help="Use it where no site is named.")] = False,
    forget: Annotated[bool, Option("--forget", help="Leave it; a hub is set aside.")] = False,
) -> Sites:
    """List the sites that this machine belongs to, or change one."""
    from natsbus.client import enrol
    from natsbus.sites import known_sites, refuse_token, save_site, without_password

    settings = session.settings
    if site or url or default or forget:
        refuse_token(settings)
        known = {} if settings.url else known_sites(settings)
        chosen = known.get(site.lower() or next(iter(known), ""))
        if not chosen:
            which = f"a site called {site!r}" if site else "any site"
            problem = f"This machine is not enrolled in {which}."
            raise BusError("invalid", problem, "`natsbus sites` lists them.")
        if url and chosen.local:
            raise BusError("invalid", "This machine is that site's hub.", "Use `natsbus up --listen`.")
        if forget:
            session.confirm(f"{'retire the hub of' if chosen.local else 'leave'} site {chosen.name}")
            if aside := enrol.forget(settings.home, chosen):
                output.note(f"The hub has stopped. Its rooms and keys are kept in {aside}.")
        else:
            urls = enrol.addresses(url or (), chosen.urls)
            enrol.renew_for(settings, chosen, urls)
            save_site(settings.home, replace(chosen, urls=urls, knows_nodes=False), default=default)
    rows = [
        SiteRow(
            known.name,
            known.machine,
            rank == 0,
            known.local,
            known.owner,
            tuple(map(without_password, known.urls)),
        )
        for rank, known in enumerate(known_sites(settings).values())
    ]
    step = "A room of another site is ROOM@SITE." if rows else "Run `natsbus up`, or `natsbus enroll INVITE`."
    return Sites(rows, next=step)


@output.lines.register
def _(result: ops.MachineList) -> Iterable[str]:
    def named(rooms: list[str] | None) -> list[str]:
        return [result.topics.get(room, room) for room in rooms or ()]

    yield output.styled(f"Site {result.site}", bold=True)
    yield from output.table([replace(row, rooms=named(row.rooms)) for row in result.machines])
    if result.links:
        yield ""
        yield from output.table([replace(link, rooms=named(link.rooms)) for link in result.links])
