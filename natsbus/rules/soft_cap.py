"""Counting entries toward the soft cap, at which a person is asked in."""

from msgspec.structs import replace

from natsbus.protocol.entries import PERSON, Entry
from natsbus.rules import questions
from natsbus.rules.state import Room


def counted(room: Room, entry: Entry) -> Room:
    """Count toward the soft cap, or start again where a person is involved."""
    hands_over = entry.kind == "task" and entry.to == PERSON
    if entry.person or entry.human or questions.asks(entry) or hands_over:
        return replace(room, unattended=0, surface_from=0)
    team = bool(room.kind.roles)
    counts = (entry.kind, entry.type) == ("task", "handoff") if team else entry.kind == "message"
    if not (counts and room.kind.soft_cap):
        return room
    # A chat warns one message early, so that the answer which would meet the cap can carry the person's word.
    warn_at = room.kind.soft_cap if team else room.kind.soft_cap - 1
    unattended = room.unattended + 1
    if unattended >= warn_at and not room.surface_from:
        return replace(room, unattended=unattended, surface_from=entry.seq)
    return replace(room, unattended=unattended)
