"""Where a hub keeps things, and what it remembers."""

import errno
import os
import socket
from ipaddress import ip_address
from pathlib import Path

import msgspec
from msgspec import Struct

from natsbus.files import write_private
from natsbus.protocol.errors import BusError
from natsbus.sites import Site

FORMAT = 1
LOOPBACK = "127.0.0.1"
EVERYWHERE = {"0.0.0.0": LOOPBACK, "::": "::1"}  # the wildcard addresses, each with its loopback
DEFAULT_PORT = 14222
ROUTE_OFFSET, LINK_OFFSET = 2000, 3200  # from the clients' port, as NATS's own 6222 and 7422 are from 4222


class HubIdentity(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    site: str
    machine: str
    host: str = LOOPBACK
    port: int
    fixed: bool = False  # the user chose the address, so another port will not do
    websocket: str = ""  # HOST:PORT of the WebSocket listener, if there is one
    nodes: tuple[tuple[str, int], ...] = ()  # of a cluster, by host and port
    node: int = 0  # which of them this is
    restoring: bool = False  # the data is not there yet, so no coordinator may start
    store_format: int = 1  # that a single hub's store is known to have, whole
    moved: bool = False  # its site went on elsewhere from a backup, so no coordinator may start

    @property
    def replicas(self) -> int:
        return len(self.nodes) or 1

    @property
    def server_name(self) -> str:
        return f"{self.site}-{self.node + 1}"

    @property
    def link_port(self) -> int:
        return self.port + (LINK_OFFSET if self.port + LINK_OFFSET < 65536 else -LINK_OFFSET)

    @property
    def private(self) -> bool:
        """Only this computer can reach it."""
        return is_loopback(self.host)

    @property
    def url(self) -> str:
        """How this machine reaches its own hub."""
        return url_of(LOOPBACK if self.host in EVERYWHERE else self.host, self.port)

    @property
    def urls(self) -> tuple[str, ...]:
        """Its own server first, then the other nodes."""
        return (self.url, *(url_of(*node) for rank, node in enumerate(self.nodes) if rank != self.node))


class Hub:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.logs = home / "logs"
        self.folder = home / "hub"
        self.keys = self.folder / "keys"
        self.store = self.folder / "store"
        self.run = self.folder / "run"
        self.report = self.run / "report.json"  # what the supervisor says of its start
        self.progress = self.run / "progress"  # what it says while a long start goes on

    def identity(self) -> HubIdentity | None:
        file = self.folder / "hub.json"
        try:
            identity = msgspec.json.decode(file.read_bytes(), type=HubIdentity) if file.exists() else None
        except msgspec.DecodeError:
            raise irreplaceable(file) from None
        if identity and identity.format > FORMAT:
            raise BusError("invalid", f"{file} was written by a newer natsbus.", "Upgrade natsbus.")
        return identity

    def require(self) -> HubIdentity:
        if identity := self.identity():
            return identity
        fix = "Run this on the site's hub, or set NATSBUS_URL for a NATS of your own."
        raise BusError("invalid", "This machine has no hub.", fix)

    def site_as(self, role: str) -> Site:
        """How one of the hub's own users reaches its server."""
        identity = self.require()
        creds, ca = str(self.keys / f"{role}.creds"), str(self.keys / "ca.pem")
        return Site(name=identity.site, machine=identity.machine, urls=identity.urls, creds=creds, ca=ca)

    def save_identity(self, identity: HubIdentity) -> None:
        write_private(self.folder / "hub.json", msgspec.json.format(msgspec.json.encode(identity)))


def irreplaceable(file: Path) -> BusError:
    """The error for a damaged file that the hub cannot make again."""
    fix = "Put back a copy of it, or run `natsbus restore` with a backup. The rooms are untouched."
    return BusError(
        "invalid", f"{file} is missing or damaged, and cannot be made again.", fix, cause="damaged"
    )


def split_address(text: str) -> tuple[str, int]:
    host, colon, port = text.strip().rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 65536):
        raise BusError(
            "invalid", f"{text!r} is not an address to listen on.", "Give HOST:PORT, such as 0.0.0.0:14222."
        )
    return host.strip("[]") or "0.0.0.0", int(port)


def listen(host: str, port: int) -> int:
    """Check that an address is free, and give its port. Port 0 picks one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        bound = int(listener.getsockname()[1])
    # macOS lets one program bind a port on loopback while another has it on every interface.
    with socket.socket(family) as caller:
        caller.settimeout(0.2)
        if port and caller.connect_ex((EVERYWHERE.get(host, host), port)) == 0:
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
    return bound


def is_loopback(host: str) -> bool:
    return host.startswith("127.") or host in ("localhost", "::1")


def websocket_address(text: str) -> str:
    """Check the value of `--websocket`. `off` gives ""."""
    if text.strip().lower() == "off":
        return ""
    host, port = split_address(text.strip().removeprefix("wss://"))
    if not port:
        raise BusError("invalid", "The WebSocket needs a port that you choose.", "Such as 0.0.0.0:14443.")
    return join_address(host, port)


def is_ip(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def url_of(host: str, port: int) -> str:
    return f"tls://{join_address(host, port)}"


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
