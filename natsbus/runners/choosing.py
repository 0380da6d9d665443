"""Which of a room's entries a runner answers."""

from collections.abc import Iterable

from natsbus.protocol.entries import Entry
from natsbus.protocol.ops.runs import FAILURE


def key_of(seq: int) -> str:
    """The key of a run's reply to this entry."""
    return f"run-{seq}"


def asks_for_answer(entry: Entry, name: str, *, open_to_all: bool) -> bool:
    """`open_to_all`: in this room, what is addressed to nobody is meant for the runner too.

    No runner answers what a run wrote, so runners cannot keep each other going.
    """
    is_content = entry.kind in ("message", "packet") and not entry.redacted
    is_from_run = bool(entry.run) or entry.type == FAILURE or entry.key == key_of(entry.reply_to)
    is_meant = name in entry.asked if entry.asked else bool(entry.to or open_to_all)
    return is_content and not is_from_run and entry.is_for(name) and is_meant


def is_reply_for_another(reply: Entry, earlier: Entry, name: str) -> bool:
    """Whether a reply is for a third member, or for an `ask` that a handler made under the runner's name."""
    if reply.type == "question" and (reply.to or reply.asked):
        return False
    if earlier.sender == name:
        return earlier.type == "question"
    return not reply.to and earlier.sender != reply.sender


def settled(earlier: Iterable[Entry]) -> set[int]:
    """What others dealt with before a runner came: replies and what they answer, unless addressed."""
    entries = list(earlier)
    replies = [entry for entry in entries if entry.kind == "message" and entry.reply_to]
    seqs = {seq for reply in replies for seq in (reply.seq, reply.reply_to)}
    return {entry.seq for entry in entries if entry.seq in seqs and not entry.to}
