"""Writing all that the server and this machine need, at each start of the hub."""

import os

from msgspec.structs import replace

from natsbus.coordinator.storage.records import FORMAT
from natsbus.files import write_private
from natsbus.hub import moved_port, server_config
from natsbus.hub.auth import certificates, roster
from natsbus.hub.auth.credentials import EVERYTHING, Authority, front_rights, machine_rights
from natsbus.hub.layout import (
    DEFAULT_PORT,
    ROUTE_OFFSET,
    Hub,
    HubIdentity,
    join_address,
    listen,
    split_address,
    websocket_address,
)
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings
from natsbus.sites import Site, host_name, save_enrolment, site_folder


def provision(hub: Hub, settings: Settings) -> HubIdentity:
    before = hub.identity() or _new_identity(hub, settings)
    identity = _with_free_port(before, settings.listen, list(roster.load_copy(hub).dialling_in()))
    if settings.websocket:
        identity = replace(identity, websocket=websocket_address(settings.websocket))
    moved_port.note_move(hub, before, identity)
    hub.save_identity(identity)
    authority = Authority(hub)
    configure(hub, identity)
    write_private(hub.keys / "store.creds", authority.creds("store", EVERYTHING))
    write_private(hub.keys / "front.creds", authority.creds("front", front_rights(identity.site)))
    write_private(hub.keys / "system.creds", authority.creds("system", EVERYTHING, authority.system))
    enrol_own_machine(hub, identity)
    return identity


def enrol_own_machine(hub: Hub, identity: HubIdentity) -> None:
    site = Site(name=identity.site, machine=identity.machine, urls=identity.urls, owner=True, local=True)
    creds = Authority(hub).creds("machine", machine_rights(site.name, site.machine, owner=True))
    save_enrolment(hub.home, site, creds, (hub.keys / "ca.pem").read_text())


def configure(hub: Hub, identity: HubIdentity) -> None:
    """Write all that follows from the roster. The server must not be running."""
    kept = roster.load_copy(hub)
    certificates.renew(hub, identity.site, server_config.certified_hosts(identity, kept))
    server_config.write_configuration(hub, identity, kept)


def _new_identity(hub: Hub, settings: Settings) -> HubIdentity:
    named = settings.site and not site_folder(hub.home, settings.site).exists()
    site = settings.site if named else f"{host_name()}-{os.urandom(2).hex()}"
    return HubIdentity(
        site=site, machine=settings.machine or host_name(), port=DEFAULT_PORT, store_format=FORMAT
    )


def _with_free_port(identity: HubIdentity, wanted: str, dialling_in: list[str]) -> HubIdentity:
    """Move to another port if ours is taken, unless the user chose it or others know it."""
    known_port = identity.port
    if wanted and not identity.nodes:  # the other nodes know this one by its address
        host, port = split_address(wanted)
        identity = replace(identity, host=host, port=port or identity.port, fixed=bool(port))
    for port in (identity.port,) if identity.fixed or dialling_in else (identity.port, 0):
        try:
            if identity.nodes:
                listen(identity.host, tried := port + ROUTE_OFFSET)
            return replace(identity, port=listen(identity.host, tried := port))
        except OSError as error:
            problem = f"The hub cannot listen on {join_address(identity.host, tried)}: {error.strerror}."
    fix = "Free that port." if identity.nodes else "Choose an address with `natsbus up --listen HOST:PORT`."
    if dialling_in and not identity.nodes and identity.port == known_port:
        problem += f" It keeps its port, since others dial it: {', '.join(dialling_in[:5])}."
        fix = (
            "Free that port. Or move with `natsbus up --listen HOST:PORT`, and `natsbus sites --url` on each."
        )
    raise BusError("unavailable", problem, fix, cause="address")
