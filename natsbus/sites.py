"""The sites that this machine belongs to."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from natsbus.files import write_private
from natsbus.jobs import job_id
from natsbus.protocol.errors import BusError
from natsbus.protocol.invitation import Invitation, read_invitation
from natsbus.protocol.names import digest, slug
from natsbus.protocol.wire import token
from natsbus.settings import Settings

FORMAT = 1
ENROLMENT_FILES = ("site.json", "machine.creds", "ca.pem")
TLS_NAME = "hub.natsbus.invalid"  # in every hub's certificate, so that any address that reaches it works


class Site(Struct, frozen=True, kw_only=True):
    """Kept as `sites/<name>/site.json`, beside the credential and the CA that it names."""

    format: int = FORMAT
    name: str
    machine: str
    urls: tuple[str, ...]
    creds: str = ""
    ca: str = ""
    tls_name: str = TLS_NAME
    owner: bool = False
    local: bool = False  # this home runs its hub
    knows_nodes: bool = False  # it has asked a cluster for its other addresses
    guest: bool = False  # it has only the rooms that it was granted
    job: str = ""  # which of a token's jobs this is


class TokenSite(Site, frozen=True, kw_only=True):
    """The site in `NATSBUS_TOKEN`. It is never written to a file."""

    token: Invitation


def site_folder(home: Path, name: str) -> Path:
    return home / "sites" / name


def save_site(home: Path, site: Site, *, default: bool = False) -> None:
    """Write `site.json`. `creds` and `ca` are names in the site's folder, so that a home can be moved."""
    named = msgspec.structs.replace(site, creds=Path(site.creds).name, ca=Path(site.ca).name)
    write_private(site_folder(home, site.name) / "site.json", msgspec.json.format(msgspec.json.encode(named)))
    if default or not (home / "default-site").exists():
        write_private(home / "default-site", site.name + "\n")


def save_enrolment(home: Path, site: Site, creds: str, ca: str, *, default: bool = False) -> None:
    folder = site_folder(home, site.name)
    write_private(folder / "machine.creds", creds)
    write_private(folder / "ca.pem", ca)
    save_site(home, msgspec.structs.replace(site, creds="machine.creds", ca="ca.pem"), default=default)


def enrolled_sites(home: Path) -> dict[str, Site]:
    return {site.name: site for site in map(_read, sorted(home.glob("sites/*/site.json")))}


def known_sites(settings: Settings) -> dict[str, Site]:
    """The sites by name, the default first. A token or `NATSBUS_URL` stands in for them all."""
    if settings.token or settings.url:
        site = _of_token(settings) if settings.token else _own_nats(settings)
        return {site.name: site}
    found = enrolled_sites(settings.home)
    chosen = settings.home / "default-site"
    default = settings.site or (chosen.read_text("utf-8-sig").strip() if chosen.exists() else "")
    if settings.site and found and default not in found:
        problem = f"This machine does not belong to a site called {default!r}."
        raise BusError("invalid", problem, f"Set NATSBUS_SITE to one of {', '.join(found)}, or unset it.")
    return dict(sorted(found.items(), key=lambda item: item[0] != default))


def with_nodes(site: Site, url: str, nodes: Sequence[str]) -> Site:
    """Add a cluster's addresses to a site, unless `url`, which reached it, is a tunnel or a WebSocket."""
    tunnel = re.match(r"wss://|tls://(127\.|localhost:|\[::1])", url) and url not in nodes
    urls = site.urls if tunnel else tuple(dict.fromkeys([*site.urls, *nodes]))
    return msgspec.structs.replace(site, urls=urls, knows_nodes=True)


def is_websocket(url: str) -> bool:
    return url.startswith(("wss://", "ws://"))


def without_password(url: str) -> str:
    return re.sub(r"^(\w+://)?.*@", r"\1", url)


def host_name() -> str:
    return slug(socket.gethostname().partition(".")[0], 24) or "machine"


def _kept_name(home: Path) -> str:
    """This machine's name, kept in a file since a laptop's host name may change with its network."""
    file, name = home / "machine-name", f"{host_name()}-{digest(home, length=4)}"
    if file.exists() and (kept := file.read_text("utf-8-sig").strip()):
        return token(kept, "machine")
    with suppress(OSError):  # a sandbox may forbid writing here
        write_private(file, name + "\n")
    return name


def _of_token(settings: Settings) -> Site:
    if settings.url:
        raise BusError("invalid", "Both NATSBUS_TOKEN and NATSBUS_URL are set.", "Unset one of them.")
    given = read_invitation(settings.token, "token")
    return TokenSite(
        name=given.site,
        machine=given.name,
        urls=given.urls,
        knows_nodes=True,
        guest=given.guest,
        job=job_id(settings.home, settings.job),
        token=given,
    )


def refuse_token(settings: Settings) -> None:
    """For commands that start a hub or change this machine's enrolments."""
    if settings.token:
        raise BusError("invalid", "NATSBUS_TOKEN is set, so this machine is only a job.", "Unset it first.")


def _own_nats(settings: Settings) -> Site:
    return Site(
        name=settings.site or "main",
        machine=settings.machine or _kept_name(settings.home),
        urls=tuple(url.strip() for url in settings.url.split(",")),
        creds=settings.creds,
        ca=settings.ca,
        tls_name="",
        owner=True,  # that server's permissions decide
    )


def _read(file: Path) -> Site:
    try:
        site = msgspec.json.decode(file.read_bytes(), type=Site)
    except msgspec.DecodeError as error:
        fix = "On that site's hub, run `natsbus up`. Elsewhere, remove its folder and enrol again."
        raise BusError("invalid", f"{file} is damaged: {error}.", fix, cause="damaged") from None
    if site.format > FORMAT:
        raise BusError("invalid", f"{file} was written by a newer natsbus.", "Upgrade natsbus.")
    paths = {name: str(file.parent / getattr(site, name)) for name in ("creds", "ca") if getattr(site, name)}
    return msgspec.structs.replace(site, **paths)
