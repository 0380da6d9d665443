"""The console's routes. `POST /api/<verb>` is one more view of the declared operations."""

import asyncio
import re
from collections.abc import AsyncIterator
from html import escape
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from msgspec import json
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route

from natsbus.client.bus import Bus
from natsbus.client.retry import PATIENCE
from natsbus.protocol.errors import BusError, Code
from natsbus.protocol.fields import build
from natsbus.protocol.names import slug
from natsbus.protocol.ops import (
    Op,
    agents,
    asking,
    board,
    checking,
    consent,
    erasing,
    machines,
    overview,
    person,
    rooms,
    runs,
    search,
    steering,
    talk,
    teams,
)
from natsbus.protocol.ops import claims as claim_ops
from natsbus.protocol.wire import check_request_size, split_room, token
from natsbus.sites import known_sites
from natsbus.web.assets import asset_routes
from natsbus.web.files import download, received
from natsbus.web.render import with_html
from natsbus.workflows.export import Format, export

READS: list[type[Op[Any]]] = [
    agents.Agents,
    board.Board,
    claim_ops.Claims,
    machines.Machines,
    overview.Ping,
    overview.Rooms,
    overview.Status,
    overview.Who,
    person.Changes,
    person.Kinds,
    person.Needs,
    runs.Runs,
    search.Search,
    talk.Recap,
    teams.SystemPrompt,
]
WRITES: dict[type[Op[Any]], dict[str, Any]] = {  # with the arguments that make it the person's act
    asking.Ask: {"person": True},
    board.Backlog: {"person": True},
    consent.Allow: {},
    erasing.Redact: {},
    rooms.Open: {},
    rooms.Prune: {"person": True},
    rooms.Signal: {"person": True},
    rooms.Vote: {"force": True},
    runs.Resume: {"person": True},
    steering.Complete: {},
    steering.Dismiss: {"role": ""},
    steering.Reassign: {"role": ""},
    talk.Say: {},
    teams.GiveTask: {},
}
OPERATIONS = {op.verb: op for op in (*READS, *WRITES)}
EXPORTS: dict[str, tuple[Format, str]] = {
    "md": ("markdown", "text/markdown"),
    "json": ("json", "application/json"),
    "jsonl": ("jsonl", "application/jsonl"),
}
PAGE_HEAD = '<!doctype html><meta name="viewport" content="width=device-width"><title>natsbus</title>\n'
SUBJECT_CHARS = 40  # in an export's name, which must stay within 255 bytes
STATUS: dict[Code, int] = {  # any other refusal is a conflict with the room's state
    "invalid": 400,
    "forbidden": 403,
    "room_not_found": 404,
    "too_large": 413,
    "unavailable": 503,
    "unconfirmed": 504,
}


def application(bus: Bus) -> Starlette:
    """`bus` has no name, so that looking is nobody's presence. `?site=` picks another than the default."""
    routes = [
        Route("/api/sites", _sites, methods=["POST"]),
        Route("/api/{verb}", _operation, methods=["POST"]),
        Route("/export.{suffix}", _export),
        Route("/file/{number:int}", download),
        *asset_routes(),
    ]
    app = Starlette(routes=routes, exception_handlers={BusError: refusal})
    app.state.bus = bus
    return app


def refusal(request: Request, error: Exception, status: int = 0) -> Response:
    assert isinstance(error, BusError)
    status = status or STATUS.get(error.code, 409)
    if request.method == "GET":  # a person reads this, not the page's script
        text = "".join(f"<p>{escape(line, quote=False)}</p>\n" for line in (error.message, error.next))
        return HTMLResponse(PAGE_HEAD + text, status)
    return _json(error.document(), status)


async def _operation(request: Request) -> Response:
    """The body is the arguments as JSON, or a form that holds those and files."""
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        async with received(request) as (body, paths):
            return await _call(request, _arguments(body) | {"files": paths})
    return await _call(request, _arguments(await _body(request)))


async def _call(request: Request, arguments: dict[str, Any]) -> Response:
    bus: Bus = request.app.state.bus
    verb = request.path_params["verb"]
    if verb not in OPERATIONS:
        raise BusError("invalid", f"The console has no operation {verb!r}.", "Use the command line.")
    declared = OPERATIONS[verb]
    site = split_room(str(arguments.get("room", "")))[1] or await _site(request)
    listing = declared is board.Backlog and arguments.get("action", "list") == "list"
    if declared in WRITES and not listing:
        arguments |= WRITES[declared]
        # An upload needs a name. A random one is no member's, so it is nobody's presence.
        bus = bus.named(f"console-{uuid4().hex}" if arguments.get("files") else "")
        bus.patience = PATIENCE  # an act is worth waiting out a failover for
        # The gate checks a person's acts. This also stops those that any agent may do, such as `open`.
        if not (await bus.call(overview.Ping(), site)).as_person:
            problem = f"This console is read-only: the machine may not act as a person at site {site}."
            raise BusError("forbidden", problem, "Run it on the hub, or on a machine invited with --person.")
    result = await bus.call(build(declared, arguments), site)
    return _json(await asyncio.to_thread(with_html, result))


async def _sites(request: Request) -> Response:
    """What only this machine knows: the sites that it belongs to, and which of them is on show."""
    bus, chosen = request.app.state.bus, await _site(request)
    sites = [
        {"site": site.name, "machine": site.machine, "guest": site.guest, "local": site.local}
        for site in known_sites(bus.settings).values()
    ]
    home = (await bus.site()).name
    return _json({"site": chosen, "home": home, "sites": sites})


async def _export(request: Request) -> Response:
    room, suffix = request.query_params.get("room", ""), request.path_params["suffix"]
    if suffix not in EXPORTS:
        raise BusError("invalid", f"There is no export as {suffix!r}.", f"Use {', '.join(EXPORTS)}.")
    form, media_type = EXPORTS[suffix]
    status = await request.app.state.bus.call(overview.Status(room))
    parts = export(request.app.state.bus, room, form)
    first = await anext(parts)  # a refusal must come before the headers

    async def whole() -> AsyncIterator[str]:
        yield first
        async for part in parts:
            yield part

    plain = slug(status.room, 100)
    subject = " ".join(re.findall(r"[\w-]+", status.subject))[:SUBJECT_CHARS]
    name = quote(f"{subject} ({plain}).{suffix}".lstrip())
    disposition = f"attachment; filename=\"{plain}.{suffix}\"; filename*=UTF-8''{name}"
    return StreamingResponse(whole(), media_type=media_type, headers={"content-disposition": disposition})


async def _site(request: Request) -> str:
    return token(request.query_params.get("site") or (await request.app.state.bus.site()).name, "site")


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_request_size(body)
    return bytes(body)


def _arguments(body: bytes) -> dict[str, Any]:
    with checking():
        arguments = json.decode(body or b"{}", type=dict[str, Any])
    if arguments.keys() & {"files", "upload"}:  # paths would let the page read this machine's disk
        raise BusError("invalid", "The console attaches only files that are sent to it.", "Use Attach files.")
    return arguments


def _json(document: object, status: int = 200) -> Response:
    return Response(json.encode(document), status, media_type="application/json")
