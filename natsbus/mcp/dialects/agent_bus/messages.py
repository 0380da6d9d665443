"""Sending, reading and searching messages."""

from time import time
from typing import Annotated, Any, Literal

from msgspec import Meta

from natsbus.mcp.dialects.agent_bus import formats, limits, schemas
from natsbus.mcp.dialects.agent_bus.session import Positive, dialect, enter
from natsbus.mcp.dialects.dialect import Document, ToolRun
from natsbus.protocol.durations import IN_SECONDS
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import PAGE_MAX
from natsbus.protocol.ops import Seq
from natsbus.protocol.ops.compat_agent_bus import Follow, Followed, Mark, SendAll, SentAll
from natsbus.protocol.ops.overview import Status
from natsbus.protocol.ops.search import HITS, Search
from natsbus.protocol.receipts import Receipt
from natsbus.protocol.seqs import runs_between


@dialect.tool(slow=True, outbox=schemas.OUTBOX, max_items={"minimum": 1, "maximum": limits.SYNC_ITEMS})
async def sync(
    run: ToolRun,
    topic_id: str,
    outbox: Any = None,
    max_items: Annotated[int, Meta(ge=1, le=limits.SYNC_ITEMS)] = min(20, limits.SYNC_ITEMS),
    include_self: bool = False,
    wait_seconds: Annotated[
        int, Meta(ge=0, description="0 returns at once; a wait ends within 50."), IN_SECONDS
    ] = 60,
    auto_advance: Annotated[bool, Meta(description="With false, messages come again until acked.")] = True,
    ack_through: Annotated[
        Seq | None, Meta(description="The last seq handled; needs auto_advance false.")
    ] = None,
) -> Document:
    """Send the outbox, then read what is new in a topic that you joined, waiting if there is nothing."""
    limits.check()
    items = formats.read_outbox(outbox)
    if ack_through is not None and auto_advance:
        raise BusError(
            "invalid", "`ack_through` is for manual acknowledgement.", "Set auto_advance to false."
        )
    await enter(run, topic_id, replies=bool(items))
    if ack_through is not None:
        await run.call(Mark(topic_id, ack_through))
    sent = await _send(run, topic_id, items) if items else None
    warnings = []
    try:
        read = await run.call(Follow(topic_id, run.wait_left(wait_seconds), max_items, include_self))
    except BusError as error:
        if not sent:
            raise
        read = Followed(topic_id, "open", [], False, sent.mark)  # an error would have the outbox sent twice
        warnings.append(formats.problem(error))
    if read.entries and auto_advance:
        read.mark = read.entries[-1].seq
        run.receipt = Receipt(topic_id, read.entries[0].seq, read.mark, Mark(topic_id, read.mark))
    if wait_seconds and not read.entries and formats.status(read.state) == "closed":
        warnings.append(formats.problem(BusError("room_closed", "Nothing more will come in this topic.", "")))
    nothing_came = "timeout" if wait_seconds else "empty"
    return {
        "topic_id": topic_id,
        "agent_name": run.name,
        "status": "ready" if read.entries else nothing_came,
        "cursor": {"last_seq": read.mark, "updated_at": time()},
        "sent": [
            {"message": formats.message(topic_id, posting.entry), "duplicate": posting.duplicate}
            for posting in (sent.sent if sent else ())
        ],
        "received": [formats.message(topic_id, entry) for entry in read.entries],
        "received_count": len(read.entries),
        "has_more": read.more,
        **formats.warned(warnings),
    }


async def _send(run: ToolRun, topic_id: str, items: list[formats.Outgoing]) -> SentAll:
    room = await run.call(Status(topic_id)) if any(item.reply_to for item in items) else None
    runs = runs_between(0, room.head, room.gaps) if room else []
    return await run.call(SendAll(topic_id, [formats.draft(topic_id, runs, item) for item in items]))


@dialect.tool("removes")
async def cursor_reset(run: ToolRun, topic_id: str, last_seq: Seq = 0) -> Document:
    """Set your cursor, so that `sync` goes on after that seq. With 0 it replays the topic."""
    await enter(run, topic_id, replies=True)
    run.unproved = range(0)  # it is choosing for itself what to read again
    cursor = {"last_seq": (await run.call(Mark(topic_id, last_seq, back=True))).mark, "updated_at": time()}
    return {"topic_id": topic_id, "agent_name": run.name, "cursor": cursor}


@dialect.tool("reads")
async def messages_search(
    run: ToolRun,
    query: Annotated[str, Meta(description='Words, paths or a "quoted phrase", taken literally.')],
    topic_id: str = "",
    mode: Literal["hybrid", "fts", "semantic"] = "hybrid",
    limit: Positive = 20,
    include_content: bool = False,
) -> Document:
    """Find messages in one topic or in all, best first. It needs no join."""
    search = Search(
        query,
        topic_id,
        type="message",
        mode="words" if mode == "fts" else mode,
        limit=min(limit, HITS),
        details=True,
        bodies=include_content,
    )
    found = await run.call(search, page=PAGE_MAX)
    asked = {"query": query, "mode": mode, "topic_id": topic_id or None, "include_content": include_content}
    return asked | formats.hits(found, mode, limit)
