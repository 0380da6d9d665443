"""What the console and MCP over HTTP share: listening, the origin of a proxy, and running uvicorn."""

import re
import socket

import uvicorn
from starlette.types import ASGIApp

from natsbus.protocol.errors import BusError

PROXY = re.compile(r"(https://(?:[a-z0-9._-]+|\[[0-9a-f:.]+\]))(?::443|(:[1-9]\d{0,4}))?/?")


def proxy_origin(text: str) -> str:
    """The origin that a browser will send for what the user gave as `--origin`."""
    found = PROXY.fullmatch(text.strip().lower())
    if not found:
        problem = f"--origin must be https:// and a host's name in ASCII, with no path, and not {text!r}."
        raise BusError("invalid", problem, "Give your proxy's address, such as https://desk.example:8443.")
    return found[1] + (found[2] or "")


def listening_socket(host: str, port: int, option: str) -> socket.socket:
    """`option` is the one with which the user chooses another port."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        problem = f"natsbus cannot listen on port {port} of {host}: {error.strerror}."
        raise BusError("invalid", problem, f"Choose another with {option}.") from None
    # Its connections inherit this. asyncio would set it only on a socket that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve_app(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # a URL may hold a token
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    await uvicorn.Server(config).serve([listener])
