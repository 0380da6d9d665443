"""Questions to agents: which are open, and which of them an entry responds to.

A response names its question with `reply_to`. One that names none is for the oldest that its sender owes.
"""

from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from natsbus.protocol.entries import Entry
from natsbus.rules.state import OpenAsk, Room

OVERDUE_AFTER = timedelta(hours=1)
KEPT = 200  # open asks in a room. An older one is still answered by a reply that names it

Response = Literal["message", "question", "folded"]


def is_question(entry: Entry) -> bool:
    return (entry.kind, entry.type) == ("message", "question")


def is_put_to(room: Room, entry: Entry, name: str) -> bool:
    """Whether an entry is a question that this member in particular is to answer."""
    if not (is_question(entry) and entry.is_for(name)):
        return False
    return name == entry.to or name in entry.asked or (room.is_conversation and not entry.to)


def response_kind(entry: Entry) -> Response | None:
    """How an entry would respond to a question. An answer that is given at the cap is stored as a signal."""
    if entry.kind == "message":
        return "question" if entry.type == "question" else "message"
    if entry.kind == "signal" and entry.type in ("answer", "fold"):
        return "message" if entry.type == "answer" else "folded"
    return None


def responds_to(entry: Entry, question: int) -> bool:
    return (entry.question or entry.reply_to) == question and response_kind(entry) is not None


def owed_by(room: Room, agent: str) -> list[OpenAsk]:
    return [ask for ask in room.asks if ask.agent == agent]


def overdue(room: Room, now: datetime) -> list[OpenAsk]:
    """In a room of several, an agent may have answered with a message to all, which names no question."""
    late = (ask for ask in room.asks if now - ask.at >= OVERDUE_AFTER)
    return [ask for ask in late if room.is_conversation or not ask.passed_over]


def _read_by_sender(room: Room, entry: Entry, seen: int) -> list[OpenAsk]:
    """The asks that an entry's sender owes and has read. No reply guard holds up a question of its own."""
    if not response_kind(entry):
        return []
    owed = owed_by(room, entry.sender)
    return [ask for ask in owed if ask.seq <= seen or ask.seq == entry.reply_to or not is_question(entry)]


def settled_by(room: Room, entry: Entry, seen: int) -> OpenAsk | None:
    """The open ask that an entry responds to. In a room of several, it must name that ask or its asker."""
    for ask in _read_by_sender(room, entry, seen):
        is_for_asker = entry.to == ask.asker or (room.is_conversation and not entry.to)
        if entry.reply_to == ask.seq or (is_for_asker and not entry.reply_to):
            return ask
    return None


def counted(room: Room, entry: Entry, seen: int) -> Room:
    """The room with its open asks as they are after an entry."""
    if not (room.asks or entry.type == "question"):
        return room
    settled = settled_by(room, entry, seen)
    passed = {ask for ask in _read_by_sender(room, entry, seen) if not ask.passed_over}
    asks = [
        replace(ask, passed_over=True) if passed and ask in passed else ask
        for ask in room.asks
        if ask is not settled and not _is_taken_over(ask, entry)
    ]
    agents = (
        [""]
        if room.awaits and is_question(entry)
        else [name for name in room.members if is_put_to(room, entry, name)]
    )
    asks += [OpenAsk(entry.seq, entry.sender, agent, entry.at, entry.by) for agent in agents]
    return replace(room, asks=tuple(asks[-KEPT:]))


def _is_taken_over(ask: OpenAsk, entry: Entry) -> bool:
    """Whether a person replies to an ask that has become their need."""
    return entry.person and entry.reply_to == ask.seq and entry.at - ask.at >= OVERDUE_AFTER
