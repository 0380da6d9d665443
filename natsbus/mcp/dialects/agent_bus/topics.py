"""Finding, joining and closing topics."""

import secrets
import unicodedata
from time import time
from typing import Annotated, Any, Literal

from msgspec import Meta

from natsbus import __version__
from natsbus.mcp.dialects.agent_bus import formats
from natsbus.mcp.dialects.agent_bus.session import Positive, dialect, enter, names, tokens
from natsbus.mcp.dialects.dialect import Document, ToolRun
from natsbus.protocol.durations import IN_SECONDS
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import PAGE_MAX, PAGE_MIN
from natsbus.protocol.ops.compat_agent_bus import Marks
from natsbus.protocol.ops.overview import Ping, Rooms, RoomSummary, Status
from natsbus.protocol.ops.rooms import Join, Leave, Open, Vote
from natsbus.protocol.wire import split_room

SPEC_VERSION = "v6.3"  # of the Agent Bus specification that these tools follow

Text = Annotated[str, Meta(min_length=1)]


@dialect.tool("reads")
async def ping(run: ToolRun) -> Document:
    """Check that the bus answers."""
    return {"ok": (await run.call(Ping())).ok, "spec_version": SPEC_VERSION, "package_version": __version__}


@dialect.tool()
async def topic_create(
    run: ToolRun,
    name: str = "",
    metadata: dict[str, Any] | None = None,
    mode: Literal["reuse", "new"] = "reuse",
) -> Document:
    """Give the open topic of this name, or create it. Mode `new` always creates one. It does not join."""
    subject = name or f"topic-{secrets.token_hex(5)}"
    opened = await run.call(Open(subject, "topic", new=mode == "new", metadata=metadata))
    return formats.topic(opened.room, opened.subject, "open")


@dialect.tool("reads")
async def topic_list(run: ToolRun, status: Literal["open", "closed", "all"] = "open") -> Document:
    """List topics, the newest first."""
    topics = [
        formats.topic(room.room, room.subject, room.state)
        | {"created_at": room.opened_at.timestamp(), **formats.closing(room), "metadata": room.metadata}
        for room in await _rooms(run)
        if room.kind == "topic" and status in ("all", formats.status(room.state))
    ]
    return {"topics": topics}


@dialect.tool("reads")
async def topic_resolve(run: ToolRun, name: Text, allow_closed: bool = False) -> Document:
    """Find the newest open topic of this name, or with allow_closed and none open, the newest closed one."""
    room = await _topic_named(run, name, allow_closed)
    return formats.topic(room.room, room.subject, room.state)


@dialect.tool()
async def topic_join(
    run: ToolRun,
    agent_name: str,
    topic_id: str = "",
    name: Annotated[str, Meta(description="The topic's name, in place of topic_id.")] = "",
    allow_closed: bool = False,
    reclaim_token: Annotated[Text | None, Meta(description="From your first join under this name.")] = None,
) -> Document:
    """Join a topic, or any natsbus room by its id. A name that is taken needs its reclaim_token."""
    wanted = unicodedata.normalize("NFC", agent_name.strip())
    if not 0 < len(wanted) <= formats.NAME_CHARS:
        raise BusError(
            "invalid", f"`agent_name` takes 1 to {formats.NAME_CHARS} characters.", "Choose another."
        )
    if bool(topic_id) == bool(name):
        raise BusError("invalid", "A topic is named by `topic_id` or by `name`.", "Give just one of them.")
    if reclaim_token is not None and not reclaim_token.strip():
        raise BusError("invalid", "`reclaim_token` is blank.", "Give the token, or leave it out.")
    run.name = ""  # looking under the wanted name would be a sign of life from whoever holds it
    room = await run.call(Status(topic_id or (await _topic_named(run, name, allow_closed)).room))
    run.name = wanted
    token = tokens.get((room.room, wanted), (reclaim_token or "").strip())
    # natsbus lets a machine resume its names freely, but here only a refusal tells two agents apart.
    join = Join(room.room, reclaim_token=token, from_start=True, needs_token=True)
    try:
        joined = await run.call(join, page=PAGE_MIN)
    except BusError as error:
        if error.code != "name_taken":
            raise
        return formats.name_in_use(run.name, room.room, {member.name for member in room.members})
    names[room.room], tokens[room.room, wanted] = wanted, joined.reclaim_token
    described = formats.topic(room.room, room.subject, joined.state)
    return described | {"agent_name": run.name, "reclaim_token": joined.reclaim_token}


@dialect.tool("reads")
async def topic_presence(
    run: ToolRun, topic_id: str, window_seconds: Annotated[Positive, IN_SECONDS] = 300, limit: Positive = 200
) -> Document:
    """List the agents that were active in a topic within the last window_seconds."""
    if topic_id in names:
        await enter(run, topic_id)
    run.name = ""  # under its name, looking would count as activity
    marks, now = await run.call(Marks(topic_id)), time()
    peers = [
        {
            "agent_name": r.name,
            "last_seq": r.mark,
            "updated_at": now - r.idle_seconds,
            "age_seconds": r.idle_seconds,
        }
        for r in marks.readers[:limit]
        if r.idle_seconds <= window_seconds
    ]
    window = {"topic_id": marks.room, "window_seconds": window_seconds, "limit": limit, "now": now}
    return window | {"peers": peers, "count": len(peers)}


@dialect.tool("removes")
async def topic_close(run: ToolRun, topic_id: str, reason: str = "") -> Document:
    """Close a topic to new messages. In a natsbus chat this is a vote, and every live member must cast it."""
    before = await run.call(Status(topic_id))
    vote = Vote(before.room, "close", reason=reason, guard=False)
    warnings: list[Document] = []
    if formats.status(before.state) == "closed":
        warnings.append({"code": "ALREADY_CLOSED", "context": {"topic_id": before.room}})
    elif before.room in names or before.kind != "topic":
        await enter(run, before.room)
        voted = await run.call(vote)
        if not voted.passed:
            count = {"votes": voted.votes, "needed": voted.needed}
            warnings.append({"code": "CLOSE_PROPOSED", "context": count})
    else:
        await _vote_as_visitor(run, vote)
    namesakes = await _rooms(run, before.subject, split_room(before.room)[1])
    for room in namesakes:
        if room.room == before.room:
            result = {"topic_id": room.room, "status": formats.status(room.state), **formats.closing(room)}
            return result | formats.warned(warnings)
    raise BusError("room_not_found", f"{before.room} has been deleted.", "")


async def _vote_as_visitor(run: ToolRun, vote: Vote) -> None:
    """Agent Bus lets anyone close a topic, and natsbus any member."""
    joined = await run.call(Join(vote.room), page=PAGE_MIN)
    try:
        await run.call(vote)
    finally:
        if not joined.resumed:
            await run.call(Leave(vote.room))


async def _rooms(run: ToolRun, subject: str = "", site: str = "") -> list[RoomSummary]:
    """The newest first. Activity reorders the pages, so they overlap and are merged."""
    found: dict[str, RoomSummary] = {}
    skip, more = 0, True
    while more:
        listed = await run.call(Rooms(all=True, subject=subject, skip=skip), site, page=PAGE_MAX)
        found |= {room.room: room for room in listed.rooms}
        skip, more = skip + max(1, len(listed.rooms) * 9 // 10), listed.more
    return sorted(found.values(), key=lambda room: room.opened_at, reverse=True)


async def _topic_named(run: ToolRun, name: str, allow_closed: bool) -> RoomSummary:
    subject, site = split_room(unicodedata.normalize("NFC", name))
    topics = [room for room in await _rooms(run, subject, site) if room.kind == "topic"] if subject else []
    for room in sorted(topics, key=lambda room: bool(room.closed_at)):
        if allow_closed or not room.closed_at:
            return room
    raise BusError("room_not_found", f"No {'' if allow_closed else 'open '}topic is called {name!r}.", "")
