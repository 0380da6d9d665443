"""Joining a site with an invite, and changing what this machine knows of its sites."""

import asyncio
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from natsbus.client.bus import Bus
from natsbus.client.channel import Channel
from natsbus.client.retry import BRIEF, PATIENCE, RetryingRequest, identify
from natsbus.files import private_folder, write_private
from natsbus.hub.auth.credentials import Key, creds_text
from natsbus.hub.auth.invites import Invitation, dial_url, invite_errors, parse_url, read_invitation
from natsbus.hub.layout import DEFAULT_PORT, Hub
from natsbus.hub.process import launch
from natsbus.hub.set_aside import set_aside
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.machines import Admitted, Redeem
from natsbus.protocol.ops.overview import Ping
from natsbus.protocol.wire import Request
from natsbus.settings import Settings
from natsbus.sites import Site, enrolled_sites, is_websocket, refuse_token, save_enrolment, site_folder
from natsbus.transport.creds import lacks_websocket


class Enrolled(Result):
    site: str
    machine: str
    url: str
    owner: bool
    person: str = ""  # whose this machine is


async def enrol(settings: Settings, line: str, urls: Sequence[str] = ()) -> Enrolled:
    """The site becomes this machine's default. `urls` replace the invite's addresses."""
    home, invitation = settings.home, readdressed(read_invitation(line, "invite"), urls)
    others = enrolled_sites(home)
    known = others.pop(invitation.site, None)
    _require_no_conflict(settings, invitation, known)
    key_file = home / "invites" / f"{invitation.id}.nk"  # kept until the end, so that a second try works
    key = Key.load_or_create(key_file)
    try:
        admitted, urls = await _redeem(home, invitation, key)
    except BusError as error:
        if error.cause != "used" or not known or known.machine != invitation.name:
            raise
        fix = f"This machine is enrolled as {known.machine} already. `natsbus doctor` checks that it works."
        raise BusError(error.code, error.message, fix, cause="used") from None
    site = Site(
        name=invitation.site, machine=invitation.name, urls=urls, owner=admitted.owner, guest=admitted.guest
    )
    save_enrolment(home, site, creds_text(admitted.jwt, key.seed), invitation.ca, default=True)
    key_file.unlink()
    step = "`natsbus install` connects this machine's agents, and `natsbus agents` lists the site's."
    if site.guest:
        step = "This machine is a guest. `natsbus list` shows the rooms that it may join."
    if settings.site in others:
        step += f" The `site` setting keeps {settings.site} the default: write ROOM@{site.name}."
    else:
        step += "".join(f" The rooms of site {name} are now ROOM@{name}." for name in others)
    return Enrolled(site.name, site.machine, urls[0], site.owner, admitted.person, next=step)


def readdressed(invitation: Invitation, urls: Sequence[str]) -> Invitation:
    return replace(invitation, urls=addresses(urls, invitation.urls))


def addresses(given: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """The URLs for the given addresses, or else the known ones. A missing port is the known one."""
    port = next((parse_url(url, 0)[1] for url in known if not is_websocket(url)), DEFAULT_PORT)
    return tuple(dial_url(url, port) for url in given or known)


def renew_for(settings: Settings, site: Site, urls: Sequence[str]) -> None:
    """Before a machine changes to WebSocket, have an outdated credential renewed at its old address."""

    async def ping() -> None:
        async with Bus(settings, start_hub=False, patience=BRIEF) as bus:
            await bus.call(Ping(), site.name)

    if any(map(is_websocket, urls)) and lacks_websocket(site.creds):
        with suppress(BusError):  # the first use of the new address says what to do
            asyncio.run(ping())


def _require_no_conflict(settings: Settings, invitation: Invitation, known: Site | None) -> None:
    name = invitation.site
    refuse_token(settings)
    if settings.url:
        raise BusError("invalid", "NATSBUS_URL is set, which would hide the site.", "Unset it first.")
    if known and known.local:
        problem = f"This machine is the hub of a site called {name}."
        fix = f"Enrol another machine. If the site has moved, first run `natsbus sites {name} --forget`."
        raise BusError("conflict", problem, fix)
    if known and Path(known.ca).exists() and Path(known.ca).read_text() != invitation.ca:
        problem = f"This machine belongs to another site that is also called {name}."
        raise BusError("conflict", problem, f"If that one is gone, run `natsbus sites {name} --forget`.")


async def _redeem(home: Path, invitation: Invitation, key: Key) -> tuple[Admitted, tuple[str, ...]]:
    """Also gives the addresses, with the one that answered first."""
    op = Redeem(key.public, key.signature(invitation.id.encode()))
    with TemporaryDirectory(dir=private_folder(home / "invites")) as folder, invite_errors(invitation):
        creds = write_private(Path(folder, "creds"), creds_text(invitation.jwt, invitation.seed))
        ca = write_private(Path(folder, "ca"), invitation.ca)
        site = Site(
            name=invitation.site, machine=invitation.id, urls=invitation.urls, creds=str(creds), ca=str(ca)
        )
        channel = Channel(site)
        try:
            await channel.connect()
            request = RetryingRequest(channel, site.name, op, Request(identify(op)[0]), PATIENCE)
            admitted = await request.result()
        finally:
            await channel.close()
    return admitted, channel.urls


def forget(home: Path, site: Site) -> Path | None:
    """A hub is stopped and set aside, in the folder that this gives."""
    if not site.local:
        shutil.rmtree(site_folder(home, site.name))
        return None
    with launch.stopped(Hub(home)):
        return set_aside(Hub(home))
