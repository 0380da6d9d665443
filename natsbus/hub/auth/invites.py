"""The addresses in an invite, and what a failure to use one means."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from ipaddress import ip_address

from natsbus.hub.layout import EVERYWHERE, LOOPBACK, join_address, url_of
from natsbus.protocol.errors import BusError
from natsbus.protocol.invitation import Invitation as Invitation
from natsbus.protocol.invitation import read_invitation as read_invitation


@contextmanager
def invite_errors(invitation: Invitation) -> Iterator[None]:
    """Say what a failure to connect means for an invite."""
    try:
        yield
    except BusError as error:
        cause = error.cause
        if cause == "revoked":
            late = datetime.now(UTC) >= invitation.expires_at
            problem = "This invite has expired." if late else "This invite was withdrawn or replaced."
            fix = "Ask the site's owner for a new one."
            raise BusError("forbidden", problem, fix, cause="expired" if late else "withdrawn") from None
        if cause in ("unreachable", "wrong_ca", "plaintext") and "wss://" not in error.message:
            fix = "Check `natsbus up --listen` and the firewall there, or invite again with --url HOST:PORT."
            raise BusError(error.code, error.message, fix, cause=cause) from None
        raise


def parse_url(text: str, port: int) -> tuple[str, int]:
    """The host and port in `HOST`, `HOST:PORT` or a NATS URL."""
    shape = r"(?:(?:tls|nats)://)?(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]*))(?::([0-9]{1,5}))?/?"
    found = re.fullmatch(shape, text.strip().lower())
    if not found or not 0 < int(found[3] or port) < 65536 or (found[1] or found[2]) in EVERYWHERE:
        fix = "Give it as the other side reaches it, such as hub.example:14222 or wss://hub.example/bus."
        raise BusError(
            "invalid", f"{text.rpartition('@')[2].partition('?')[0][:80]!r} is not an address to dial.", fix
        )
    return found[1] or found[2], int(found[3] or port)


def dial_url(text: str, port: int) -> str:
    """The URL to dial for what someone typed. `https://` is taken for `wss://`."""
    found = re.fullmatch(r"(?:wss|https)://([^/]*)(/[\w./~%-]*)?", text.strip(), re.IGNORECASE | re.ASCII)
    if not found:
        return url_of(*parse_url(text, port))
    address = join_address(*parse_url(found[1], 443)).removesuffix(":443")
    return f"wss://{address}{found[2] or ''}"


def host_and_port(url: str) -> tuple[str, int]:
    """Of what `dial_url` gave."""
    return parse_url(url.split("/")[2], 443) if url.startswith("wss://") else parse_url(url, 0)


def reachable_hosts(listening: str) -> list[str]:
    """Where others may find a server that listens on this host. They try them all."""
    if listening not in EVERYWHERE:
        return [listening]
    import psutil

    families = (socket.AF_INET, socket.AF_INET6) if listening == "::" else (socket.AF_INET,)
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = [
        ip_address(address.address)
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in up and address.family in families
    ]
    return [str(ip) for ip in found if not (ip.is_loopback or ip.is_link_local)][:8] or [LOOPBACK]
