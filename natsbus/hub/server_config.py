"""The part of the server's configuration that differs from hub to hub."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import structlog
from msgspec import json

from natsbus.files import private_folder, shipped, write_private
from natsbus.hub.auth.accounts import account_jwts, bridge_key, link_key
from natsbus.hub.auth.credentials import Authority, creds_text
from natsbus.hub.auth.invites import host_and_port
from natsbus.hub.auth.roster import Roster
from natsbus.hub.layout import (
    EVERYWHERE,
    LOOPBACK,
    ROUTE_OFFSET,
    Hub,
    HubIdentity,
    join_address,
    listen,
    split_address,
)
from natsbus.hub.links.proxy import proxy_options
from natsbus.protocol.errors import BusError
from natsbus.sites import is_websocket

log = structlog.get_logger()


def needs_restart(old: Roster, new: Roster) -> bool:
    """Whether the change adds to the leaf node settings, which a server cannot reload."""
    return (
        old.remotes != new.remotes
        or not set(_inbound_addresses(new)) <= set(_inbound_addresses(old))
        or (uses_link_port(new) and not uses_link_port(old))
    )


def uses_link_port(roster: Roster) -> bool:
    """Whether any invited site dials the port for links. One with a wss:// address does not."""
    return any(not is_websocket(url) for inbound in roster.inbound.values() for url in inbound.urls)


def certified_hosts(identity: HubIdentity, roster: Roster) -> list[str]:
    """The hosts to name in the certificate. Servers and the `nats` CLI check the one that they dial."""
    hosts = [identity.host, *(host for host, _ in (*identity.nodes, *_inbound_addresses(roster)))]
    return [host for host in hosts if host not in EVERYWHERE]


def write_configuration(hub: Hub, identity: HubIdentity, roster: Roster) -> None:
    authority = Authority(hub)
    certificate = str(hub.keys / "server.pem")
    tls = {"cert_file": certificate, "key_file": certificate, "timeout": 10}
    options: dict[str, object] = {
        "server_name": identity.server_name,
        "listen": join_address(identity.host, identity.port),
        "store_folder": str(private_folder(hub.store)),
        "tls": tls,
        "operator": authority.operator_jwt(),
        "system_account": authority.system.public,
        "resolver": {"type": "full", "dir": str(hub.folder / "accounts"), "interval": "2s"},
        "resolver_preload": account_jwts(authority, identity.site, roster),
    }
    if leaves := _listener(identity, roster, tls) | _remotes(hub, authority, roster):
        options["leafnodes"] = leaves
    if identity.websocket and _is_free(*split_address(identity.websocket), "WebSocket clients"):
        options["websocket"] = {"listen": identity.websocket, "tls": tls, "handshake_timeout": "10s"}
    text = _conf(options)
    if identity.nodes:
        text += _conf(_node(hub, identity, tls)) + shipped("config").joinpath("cluster.conf").read_bytes()
    write_private(hub.folder / "nats-server.conf", shipped("nats-server.conf").read_bytes())
    write_private(hub.folder / "generated.conf", b"# Written by natsbus at each start.\n" + text)


def _node(hub: Hub, identity: HubIdentity, tls: dict[str, Any]) -> dict[str, object]:
    routes = [join_address(host, port + ROUTE_OFFSET) for host, port in identity.nodes]
    return {
        "client_advertise": join_address(*identity.nodes[identity.node]),
        "site": identity.site,
        "route_listen": join_address(identity.host, identity.port + ROUTE_OFFSET),
        "route_address": routes[identity.node],
        "route_urls": [f"nats://{route}" for route in routes],
        "route_tls": tls | {"ca_file": str(hub.keys / "ca.pem")},
    }


def _inbound_addresses(roster: Roster) -> list[tuple[str, int]]:
    return [host_and_port(url) for inbound in roster.inbound.values() for url in inbound.urls]


def _listener(identity: HubIdentity, roster: Roster, tls: dict[str, Any]) -> dict[str, object]:
    """The settings of the port for links, which stays shut until a site is invited."""
    urls = sorted((url for grant in roster.inbound.values() for url in grant.urls), key=is_websocket)
    # A leaf also dials what is advertised, and would otherwise go around a tunnel.
    if uses_link_port(roster) and _is_free(identity.host, identity.link_port, "linked sites"):
        public = (identity.nodes[identity.node][0], identity.link_port) if identity.nodes else None
        advertised = join_address(*(public or host_and_port(urls[0])))
        return {
            "listen": join_address(identity.host, identity.link_port),
            "advertise": advertised,
            "tls": tls,
        }
    if url := next(filter(is_websocket, urls), None):
        # The server takes links by WebSocket only if it has such a port too. With -1 it picks a free one.
        return {"host": LOOPBACK, "port": -1, "advertise": join_address(*host_and_port(url)), "tls": tls}
    return {}


def _is_free(host: str, port: int, callers: str) -> bool:
    """Check a second port. If it is taken the hub starts without it, so that its own agents can work."""
    try:
        listen(host, port)
    except OSError as error:
        log.error(f"{callers} cannot dial in", port=port, why=error.strerror)
        return False
    return True


def _remotes(hub: Hub, authority: Authority, roster: Roster) -> dict[str, object]:
    remotes = []
    for site, remote in roster.remotes.items():
        creds = creds_text(remote.jwt, link_key(authority, remote.invite).seed)
        options: dict[str, object] = {
            "urls": [_with_port(url) for url in remote.urls],
            "account": bridge_key(authority, remote.invite).public,
            "credentials": str(write_private(hub.keys / f"link-{site}.creds", creds)),
        }
        tls: dict[str, object] = {"timeout": 10}  # with a proxy, the server refuses a remote that has none
        if remote.ca:
            tls["ca_file"] = str(write_private(hub.keys / f"link-{site}.pem", remote.ca))
        options["tls"] = tls
        try:
            if proxy := proxy_options(remote.urls[0]):
                options["proxy"] = proxy
        except BusError as error:
            log.error("a link is dialled without the proxy", site=site, why=error.message, fix=error.next)
        remotes.append(options)
    return {"remotes": remotes} if remotes else {}


def _with_port(url: str) -> str:
    """Spell out port 443, which the server does not assume for wss://."""
    parts = urlsplit(url)
    return parts._replace(netloc=join_address(*host_and_port(url))).geturl()


def _conf(options: Mapping[str, object]) -> bytes:
    """Write options with JSON values, which NATS reads, so that paths and names stay text."""
    return b"".join(
        b"%s: %s\n" % (name.encode(), json.format(json.encode(value))) for name, value in options.items()
    )
