"""Who may use the console: its own Host and Origin, and the token from the printed URL.

The token travels in the URL and not in a cookie, which a browser would send to every port of 127.0.0.1.
"""

import re
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from natsbus.protocol.errors import BusError
from natsbus.web.app import refusal

LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port, for the sake of tunnels
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types markdown"
    ),
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Gate:
    """`proxy` is the origin under which a proxy that ends TLS serves the console, if one does."""

    def __init__(self, app: ASGIApp, proxy: str = "") -> None:
        self.token = secrets.token_urlsafe(24)
        self._app = app
        self._proxy = proxy
        self._tickets: set[str] = set()

    def ticket(self) -> str:
        """Leads to the token once. A browser is started with this, since others can read its arguments."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._turn_away(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _is_own_page(self, host: str, origin: str | None) -> bool:
        """A proxy passes on its own Host, with or without the port, or puts the loopback address there."""
        local = bool(LOOPBACK.fullmatch(host))
        if local and origin in (None, f"http://{host}"):
            return True
        if not self._proxy or origin not in (None, self._proxy):
            return False
        return local or _without_port(host) == _without_port(urlsplit(self._proxy).netloc)

    def _turn_away(self, request: Request) -> Response | None:
        query = request.query_params
        fix = "Open the URL that `natsbus web` printed."
        if not self._is_own_page(request.headers.get("host", "").lower(), request.headers.get("origin")):
            fix += " Behind a proxy, start it with --origin."
            return refusal(request, BusError("forbidden", "The console answers only its own page.", fix))
        if (ticket := query.get("ticket", "")) in self._tickets:
            self._tickets.remove(ticket)
            return RedirectResponse(f"/?token={self.token}")
        public = request.scope["path"].startswith("/static/")  # the package's own files
        if public or secrets.compare_digest(query.get("token", "").encode(), self.token.encode()):
            return None
        problem = "The token is missing, or is from an earlier run of the console."
        return refusal(request, BusError("forbidden", problem, fix, cause="token"), 401)


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host)
