"""Agent Bus's messages, topics and errors, to and from ours."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, json

from natsbus.mcp.dialects.agent_bus import limits
from natsbus.mcp.dialects.dialect import Document
from natsbus.mcp.tool import text_result
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError, Code
from natsbus.protocol.hints import Hints
from natsbus.protocol.names import digest
from natsbus.protocol.ops import checking
from natsbus.protocol.ops.compat_agent_bus import Draft
from natsbus.protocol.ops.overview import RoomSummary
from natsbus.protocol.ops.search import Found, Hit
from natsbus.protocol.wire import split_room

NAME_CHARS = 64
IDS = 16**10
FOREIGN_REPLY = "natsbus.reply_to"  # in metadata: a `reply_to` that names no message of the topic

# With each code goes the next step, where ours would name another tool.
_REFUSALS: dict[Code, tuple[str, str]] = {
    "invalid": ("INVALID_ARGUMENT", ""),
    "too_large": ("INVALID_ARGUMENT", ""),
    "room_not_found": ("TOPIC_NOT_FOUND", "topic_list shows the topics."),
    "not_a_member": ("AGENT_NOT_JOINED", "Call topic_join."),
    "name_taken": ("AGENT_NAME_IN_USE", ""),
    "room_closed": ("TOPIC_CLOSED", "It can still be read."),
    "room_paused": ("ROOM_PAUSED", "Ask your user to end the pause with `natsbus wake`."),
    "cap_reached": ("CAP_REACHED", "Your user can raise it with `natsbus extend`."),
    "secret_detected": ("SECRET_DETECTED", "Remove it. If it is no secret, your user can post it."),
    "unavailable": ("DB_BUSY", ""),
    "unconfirmed": ("UNCONFIRMED", "Repeating it is safe where each message has a client_message_id."),
}


class Outgoing(Struct):
    content_markdown: Annotated[str, Meta(min_length=1, max_length=limits.MESSAGE_CHARS)]
    message_type: Annotated[str, Meta(min_length=1, max_length=32)] = "message"
    reply_to: Annotated[str, Meta(min_length=1)] | None = None
    metadata: dict[str, Any] | None = None
    client_message_id: Annotated[str, Meta(min_length=1, max_length=128)] | None = None


class _Outbox(Struct):
    outbox: Annotated[list[Outgoing], Meta(max_length=limits.OUTBOX)]


def answer(result: Document) -> Document:
    """Some hosts show only the text, and others only the structure."""
    return text_result(json.encode(result).decode(), error="error" in result) | {"structuredContent": result}


def problem(error: BusError) -> Document:
    code, step = _REFUSALS.get(error.code, (error.code.upper(), ""))
    if error.cause == "newer_format":
        code = "DB_SCHEMA_MISMATCH"
    return {"code": code, "message": f"{error.message} {step or error.next}"}


def warned(warnings: list[Document]) -> Document:
    return {"warnings": warnings} if warnings else {}


def refuse(error: BusError) -> Document:
    return answer({"error": problem(error)})


def name_in_use(name: str, room: str, taken: set[str]) -> Document:
    step = (
        "Choose another name, or pass its reclaim_token. If you are sure that the name is yours, "
        f"your user can see the token with {Hints('cli', room, name)('join')} on its machine."
    )
    numbered = (f"{name[: NAME_CHARS - 5]}-{n}" for n in range(2, len(taken) + 5))
    free = [other for other in numbered if other not in taken]
    return {
        "error": problem(BusError("name_taken", f"{name!r} is taken in this topic.", step)),
        "requested_agent_name": name,
        "suggested_agent_names": free[:3],
    }


def read_outbox(given: object) -> list[Outgoing]:
    """Models also give one message alone, or the list as a string of JSON."""
    try:
        items = json.decode(given) if isinstance(given, str) else given
    except (msgspec.DecodeError, RecursionError):
        step = "Give a list of objects, each with content_markdown."
        raise BusError("invalid", "`outbox` is a string that is not JSON.", step) from None
    with checking():
        return msgspec.convert(
            {"outbox": [items] if isinstance(items, dict) else items or []}, _Outbox
        ).outbox


def message_id(room: str, seq: int) -> str:
    """Ten hex digits from which the seq can be worked out again."""
    return f"{(_first_id(room) + seq) % IDS:010x}"


def _first_id(room: str) -> int:
    return int(digest(split_room(room)[0], length=10), 16)


def _seq_of(room: str, runs: list[range], message: str) -> int:
    """The seq of the message with this id, or 0. After a restore, seqs are longer than an id can hold."""
    if not re.fullmatch("[0-9a-f]{10}", message):
        return 0
    for run in runs:
        if (place := (int(message, 16) - _first_id(room) - run.start) % IDS) < len(run):
            return run[place]
    return 0


def draft(room: str, runs: list[range], item: Outgoing) -> Draft:
    """`runs` holds the seqs of the room's entries."""
    reply, metadata = item.reply_to or "", item.metadata
    seq = _seq_of(room, runs, reply)
    if reply and not seq:
        metadata = (metadata or {}) | {FOREIGN_REPLY: reply}
    label = "" if item.message_type == "message" else item.message_type
    return Draft(item.content_markdown, label, seq, item.client_message_id or "", metadata)


def message(room: str, entry: Entry) -> Document:
    metadata, reply = entry.metadata, message_id(room, entry.reply_to) if entry.reply_to else None
    if metadata and not reply and isinstance(metadata.get(FOREIGN_REPLY), str):
        reply = metadata[FOREIGN_REPLY]
        metadata = {key: value for key, value in metadata.items() if key != FOREIGN_REPLY} or None
    return _heading(room, entry) | {
        "reply_to": reply,
        "content_markdown": entry.body,
        "metadata": metadata,
        "client_message_id": entry.key or None,
    }


def hits(found: Found, asked: str, limit: int) -> Document:
    results = [_hit(hit, asked, found.mode) for hit in found.results]
    cut = (found.more and len(results) < limit) or any(hit.truncated for hit in found.results)
    notes = {
        "FELL_BACK_TO_WORDS": found.fell_back,
        "INDEX_INCOMPLETE": found.partial and "The index is still being built, so hits may be missing.",
        "RESULTS_CUT": cut and "Not all of it fits in one result. Narrow the query.",
    }
    warnings = [{"code": code, "message": text} for code, text in notes.items() if text]
    return {"results": results, "count": len(results)} | warned(warnings)


def _hit(found: Hit, asked: str, used: str) -> Document:
    """Its ranks are better when lower, and its scores when higher."""
    snippet = found.snippet
    for start, end in reversed(found.marks):
        snippet = f"{snippet[:start]}\ue000{snippet[start:end]}\ue001{snippet[end:]}"
    result = _heading(found.room, found) | {"topic_name": found.subject, "snippet": snippet}
    rank, score = (-found.score, None) if used == "words" else (None, found.score)
    result |= {"rank": rank} if asked == "fts" else {"fts_rank": rank, "semantic_score": score}
    return result | ({"content_markdown": found.body} if found.body else {})


def _heading(room: str, entry: Entry | Hit) -> Document:
    return {
        "message_id": message_id(room, entry.seq),
        "topic_id": room,
        "seq": entry.seq,
        "sender": entry.sender,
        "message_type": f"{entry.type}_proposed" if entry.kind == "vote" else entry.type or entry.kind,
        "created_at": entry.at.timestamp(),
    }


def status(state: str) -> str:
    return "closed" if state in ("closed", "archived") else "open"


def topic(room: str, name: str, state: str) -> Document:
    return {"topic_id": room, "name": name, "status": status(state)}


def closing(room: RoomSummary) -> Document:
    if not room.closed_at:
        return {"closed_at": None, "close_reason": None}
    return {"closed_at": room.closed_at.timestamp(), "close_reason": room.reason or None}
