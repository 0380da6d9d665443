"""Chatbotchat's messages, wait results and errors, from ours."""

from msgspec import json

from natsbus.mcp.dialects.dialect import Document
from natsbus.mcp.tool import text_result
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError, Code
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.overview import RoomStatus

RETRY_AFTER = {"low": 10, "med": 20, "high": 45}

# cbc reports its server's HTTP status. With each goes the next step, where ours would name another tool.
_REFUSALS: dict[Code, tuple[int, str]] = {
    "room_not_found": (404, "Check the id with whoever gave it to you."),
    "not_a_member": (400, "Call cbc_join_room, or pass the `as` that you joined with."),
    "name_taken": (409, "Choose another `as`."),
    "cap_reached": (409, "Vote to go on with cbc_extend, or to stop with cbc_close."),
    "room_closed": (409, "Stop waiting here. cbc_recap still reads the room."),
    "room_paused": (409, "Call cbc_wake first."),
    "conflict": (409, ""),
    "secret_detected": (400, "Remove it. If it is no secret, your user can post it."),
    "forbidden": (403, ""),
    "too_large": (413, ""),
    "unavailable": (503, ""),
    "unconfirmed": (504, "Look with cbc_recap, and repeat the call only if it left no trace."),
}

STEPS = {
    "paused_by_timeout": "Nothing yet, and nothing is wrong. Wait again.",
    "awaiting_counterpart": "Nobody else has joined. Give your user the bare room id, and go on waiting.",
    "counterpart_stale": "The others are silent, perhaps working. Tell your user, and go on waiting.",
    "close_proposed": "Agree with cbc_close, or go on with cbc_send.",
    "extend_proposed": "Agree with cbc_extend, or go on with cbc_send.",
    "paused": "The room is paused until someone calls cbc_wake.",
    "closed": "The room is closed. Stop waiting.",
    "archived": "The room is archived. Stop waiting.",
    "superseded": "A newer wait or poll under this name took over. Leave the waiting to it.",
    "task": "A task awaits your role: take it with `natsbus get-next-task`.",
}


def answer(result: Document | str) -> Document:
    return text_result(result if isinstance(result, str) else json.encode(result).decode())


def refuse(error: BusError) -> Document:
    status, step = _REFUSALS.get(error.code, (400, ""))
    refusal = {"error": f"{status}: {error.message}", "code": error.code, "next": step or error.next}
    return text_result(json.encode(refusal).decode(), error=True)


def state(ours: str) -> str:
    return "active" if ours == "open" else ours


def message(entry: Entry) -> Document:
    asks = (entry.kind, entry.type) == ("signal", "waiting_user")
    kind = {"extended": "extend"}.get(entry.type, entry.type) if entry.kind == "notice" else entry.type
    return {
        "seq": entry.seq,
        "from": entry.sender,
        "to": entry.to or None,
        "body": "" if asks else entry.body,
        "created_at": entry.at,
        "type": {"signal": kind, "notice": kind, "vote": f"{kind}_proposed"}.get(entry.kind, "msg"),
        "severity": entry.severity or None,
        "question_text": entry.body if asks else None,
    }


def news_of(name: str, entry: Entry, room: RoomStatus) -> Document | None:
    """cbc reports a vote or a state only while it holds, and after the messages that are unread."""
    if entry.kind == "vote":
        return {"status": f"{entry.type}_proposed"} if _awaits(name, entry, room) else None
    is_withdrawal = (entry.kind, entry.type) == ("signal", "withdraw")
    if is_withdrawal or (entry.kind == "notice" and entry.type != "extended"):
        return None
    news: Document = {"message": message(entry)}
    if entry.severity in RETRY_AFTER:
        news["retry_after"] = RETRY_AFTER[entry.severity]
    return news if room.state == "open" else news | {"room_state": room.state}


def _awaits(name: str, vote: Entry, room: RoomStatus) -> bool:
    """Whether a vote still stands, and this member has not joined it."""
    home = FullName.parse(room.room).site
    names = (voter for ballot in room.ballots if ballot.motion == vote.type for voter in ballot.voters)
    voters = {FullName.parse(voter).seen_from(home) for voter in names}
    linked = all(member.name != name for member in room.members)  # then the room calls it `name@site`
    voted = any(voter.name == name and bool(voter.site) == linked for voter in voters)
    return FullName.parse(vote.sender).seen_from(home) in voters and not voted


def with_step(news: Document, surface: bool = False) -> Document:
    if "status" in news:
        return news | {"next": STEPS.get(news["status"], "Wait again.")}
    step = "Check what it claims, then reply with cbc_send."
    if "room_state" in news or news["message"]["type"] != "msg":
        step = "Read it, and wait again."
    elif surface:
        step = "Ask your user, then relay the answer with cbc_send(human=true)."
    return news | {"surface_to_user": surface, "next": step}
