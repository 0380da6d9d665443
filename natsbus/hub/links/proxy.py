"""Taking a link through the hub's HTTPS_PROXY. nats-server reads no such variable, so it is told."""

import socket

from natsbus.hub.auth.invites import host_and_port
from natsbus.hub.binary import find_server, version_of
from natsbus.hub.layout import join_address
from natsbus.protocol.errors import BusError
from natsbus.settings import load
from natsbus.sites import is_websocket

OLDEST_WITH_PROXY = (2, 12, 1)
TIMEOUT = "10s"  # for the proxy's answer; the server's default is 1 s
BYPASS = "If this hub can do without the proxy, put that host in NO_PROXY and restart the hub."


def proxy_options(url: str) -> dict[str, str]:
    """The `proxy` settings of a remote at this address, or none if it is dialled directly.

    A proxy that the server cannot use is an error here. In its configuration it would keep it from starting.
    """
    if not is_websocket(url):
        return {}
    from websockets.exceptions import InvalidProxy
    from websockets.proxy import parse_proxy

    from natsbus.transport.websocket import proxy_for

    if not (given := proxy_for(url)):
        return {}
    version = version_of(find_server(load()))
    if version < OLDEST_WITH_PROXY:
        problem = f"nats-server {_dotted(version)} cannot take a link to {url} through HTTPS_PROXY."
        raise _unusable(problem, f"Upgrade it to {_dotted(OLDEST_WITH_PROXY)} or newer.")
    try:
        proxy = parse_proxy(given)
    except (InvalidProxy, ValueError):
        proxy = None
    if not proxy or proxy.scheme != "http" or bool(proxy.username) != bool(proxy.password):
        problem = f"nats-server cannot take a link to {url} through the proxy in the hub's HTTPS_PROXY."
        raise _unusable(problem, "It needs http://HOST:PORT or http://USER:PASSWORD@HOST:PORT.")
    options = {"url": f"http://{join_address(proxy.host, proxy.port)}", "timeout": TIMEOUT}
    if proxy.username and proxy.password:
        options |= {"username": proxy.username, "password": proxy.password}
    return options


def require_usable_proxy(url: str) -> None:
    """Refuse an address that natsbus could reach through the proxy, and the server could not."""
    if not proxy_options(url):
        return
    host, port = host_and_port(url)
    try:
        socket.getaddrinfo(host, port)
    except OSError:
        problem = (
            f"nats-server looks up {host} even behind a proxy, and this machine does not know that name."
        )
        fix = "Add it to /etc/hosts. Any address will do, since only the proxy is dialled."
        raise BusError("unavailable", problem, fix, cause="proxy") from None


def _unusable(problem: str, fix: str) -> BusError:
    return BusError("unavailable", problem, f"{fix} {BYPASS}", cause="proxy")


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
