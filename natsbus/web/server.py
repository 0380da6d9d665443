"""Running the console on loopback."""

import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress

from natsbus.logs import log_to
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.overview import Ping
from natsbus.settings import Settings
from natsbus.transport.http_server import listening_socket, proxy_origin, serve_app
from natsbus.web.app import application
from natsbus.web.gate import Gate
from natsbus.workflows.watch import onlooker

HOST = "127.0.0.1"
# A browser keeps drafts, the theme and the leave to notify by port, so a restart should get the same one.
USUAL_PORTS = range(14280, 14300)


async def serve(
    settings: Settings,
    ready: Callable[[str, str, bool], None],
    *,
    port: int | None,
    origin: str | None,
    browse: bool,
) -> None:
    """`ready` gets the URL on loopback, the one through the proxy or "", and whether it acts as a person."""
    proxy = "" if origin is None else proxy_origin(origin)
    if proxy and port is None:  # the proxy would hand the token to whatever else listens there
        port = USUAL_PORTS[0]
    with _listen_anywhere() if port is None else _listen(port) as listener:
        async with await onlooker(settings) as bus:
            log_to(settings.home / "logs" / "web.log", "warning")
            gate = Gate(application(bus), proxy)
            local = f"http://{HOST}:{listener.getsockname()[1]}"
            path = f"/?token={gate.token}"
            ready(local + path, proxy and proxy + path, (await bus.call(Ping())).as_person)
            if browse:
                visit = f"{local}/?ticket={gate.ticket()}"
                threading.Thread(target=webbrowser.open, args=[visit], daemon=True).start()
            await serve_app(gate, listener)


def _listen_anywhere() -> socket.socket:
    for port in USUAL_PORTS:
        with suppress(BusError):
            return _listen(port)
    return _listen(0)


def _listen(port: int) -> socket.socket:
    return listening_socket(HOST, port, "--port")
