"""NATS over WebSocket, directly or through an HTTP proxy. It is imported only for such an address.

nats-py's own transport needs aiohttp, whose mere presence would slow every command, and ignores proxies.
"""

import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from nats.aio.transport import Transport
from websockets import exceptions
from websockets.asyncio.client import ClientConnection, connect

from natsbus import system
from natsbus.network import no_proxy_entries
from natsbus.protocol.errors import BusError, Cause
from natsbus.sites import Site, without_password
from natsbus.transport.creds import OUT_OF_DATE

GATEWAY_FAILURES = (502, 503, 504)  # a proxy cannot reach what is behind it


class _CountingConnection(ClientConnection):
    partial_bytes = 0  # received since the last whole message

    def data_received(self, data: bytes) -> None:
        self.partial_bytes += len(data)
        super().data_received(data)


class WebSocketTransport(Transport):
    """An open WebSocket, as the stream of bytes that nats-py expects."""

    def __init__(self, socket: ClientConnection) -> None:
        assert isinstance(socket, _CountingConnection)
        self.socket = socket
        self.pinned = False  # the site's own CA vouched for the server
        self._unsent: list[bytes] = []
        self._unread = b""
        self._ended = False

    async def connect(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("it is open already")

    connect_tls = connect

    def write(self, payload: bytes) -> None:
        self._unsent.append(payload)

    def writelines(self, payload: list[bytes]) -> None:
        self._unsent += payload

    async def drain(self) -> None:
        data = b"".join(self._unsent)
        self._unsent.clear()
        try:
            if data:
                await self.socket.send(data)
        except exceptions.ConnectionClosed as closed:
            raise ConnectionResetError(str(closed)) from None

    async def read(self, buffer_size: int = 0) -> bytes:
        data, self._unread = self._unread, b""
        return data or await self._receive()

    async def readline(self) -> bytes:
        while b"\n" not in self._unread and not self._ended:
            self._unread += await self._receive()
        line, newline, self._unread = self._unread.partition(b"\n")
        return line + newline

    async def _receive(self) -> bytes:
        try:
            data = await self.socket.recv(decode=False)
        except exceptions.ConnectionClosed:
            self._ended = True
            return b""
        self.socket.partial_bytes = 0
        return data

    def at_eof(self) -> bool:
        return self._ended and not self._unread

    def close(self) -> None:
        self.socket.transport.close()

    async def wait_closed(self) -> None:
        await self.socket.wait_closed()

    def __bool__(self) -> bool:
        return True


async def open_websocket(site: Site, url: str, pinned: ssl.SSLContext | None) -> WebSocketTransport:
    """Trust the site's own CA, or else the system's CAs, for a proxy that ends TLS."""
    url = without_password(url)
    proxy = None
    try:
        proxy = proxy_for(url)
        if url.startswith("ws:"):
            return await _open(url, proxy, None)
        if pinned:
            pinned.check_hostname = not site.tls_name  # a hub's CA signs nothing but its own servers
            try:
                transport = await _open(url, proxy, pinned)
                transport.pinned = True
                return transport
            except ssl.SSLCertVerificationError as fault:
                if not site.tls_name or fault.verify_code in OUT_OF_DATE:
                    raise
        return await _open(url, proxy, ssl.create_default_context())
    except (exceptions.WebSocketException, ImportError) as fault:
        raise _explained(site, url, proxy, fault) from None
    except OSError as fault:
        if not proxy or isinstance(fault, ssl.SSLError | PermissionError | ConnectionResetError):
            raise
        problem = f"The proxy {without_password(proxy)} cannot be reached."
        fix = "Check HTTPS_PROXY and NO_PROXY."
        if system.refuses_local_network(fault):
            fix = f"{fix} {system.LOCAL_NETWORK}"
        raise BusError("unavailable", problem, fix, cause="proxy") from None


def proxy_for(url: str) -> str | None:
    """HTTPS_PROXY, unless NO_PROXY names the host. As for curl, its scheme may be left out."""
    parts = urlsplit(url)
    scheme, usual_port = ("https", 443) if parts.scheme == "wss" else ("http", 80)
    host, port = parts.hostname or "", parts.port or usual_port
    proxy = getproxies().get(scheme)
    if not proxy or any(_covers(entry, host, port) for entry in no_proxy_entries()):
        return None
    if proxy_bypass(f"{host}:{port}"):  # on macOS this reads the exceptions in the system's settings
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY names the host, its domain, or its range, such as 10.0.0.0/8."""
    with suppress(ValueError):  # one of the two is a name
        if ip_address(host) in ip_network(entry, strict=False):
            return True
    domain = f".{entry.lstrip('.')}"
    return entry == "*" or f".{host}".endswith(domain) or f".{host}:{port}".endswith(domain)


async def _open(url: str, proxy: str | None, context: ssl.SSLContext | None) -> WebSocketTransport:
    try:
        socket = await connect(
            url,
            ssl=context,
            proxy=proxy,
            compression=None,
            max_size=None,  # the server bounds its messages
            ping_interval=None,  # NATS has its own pings
            open_timeout=None,
            create_connection=_CountingConnection,
        )
    except ValueError as fault:
        if isinstance(fault, ssl.SSLError) or not proxy:
            raise
        raise exceptions.InvalidProxy("", "its port is no number") from None  # the text may be a password
    return WebSocketTransport(socket)


def _explained(site: Site, url: str, proxy: str | None, fault: Exception) -> BusError:
    through = without_password(proxy or "")
    status = getattr(getattr(fault, "response", None), "status_code", 0)
    if status in GATEWAY_FAILURES or isinstance(fault.__cause__, EOFError | ConnectionError):
        cause: Cause = "unreachable"
        problem = (
            f"Site {site.name} cannot be reached at {url}: {f'HTTP {status}' if status else 'no answer'}."
        )
        fix = "Check that its hub is up, with `natsbus up --websocket HOST:PORT`, and any proxy before it."
    elif isinstance(fault, exceptions.InvalidProxyStatus):
        cause = "proxy"
        problem = f"The proxy {through} refused to connect to {url}: HTTP {status}."
        fix = "Check the user and password in HTTPS_PROXY, and that the proxy allows that host and port."
    elif isinstance(fault, exceptions.InvalidProxy | exceptions.ProxyError | ImportError):
        cause = "proxy"
        problem = "HTTPS_PROXY does not name an HTTP proxy."
        fix = "Set it to http://USER:PASSWORD@HOST:PORT, with any odd character percent-encoded."
    else:
        cause = "no_upgrade"
        problem = f"{url} did not open a WebSocket: {f'HTTP {status}' if status else 'an unusable answer'}."
        fix = "Check the path, and that the proxy passes on the Upgrade and Connection headers."
    return BusError("unavailable", problem, fix, cause=cause)
