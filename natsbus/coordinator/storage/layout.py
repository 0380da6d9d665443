"""What is where in JetStream: one stream with a subject for each room, and the buckets."""

from datetime import datetime
from typing import NamedTuple

STREAM = "natsbus_log"
ROOMS = "natsbus_rooms"
FACTS = "natsbus_facts"
PRESENCE = "natsbus_presence"
AGENTS = "natsbus_agents"
NOTIFIED = "natsbus_notified"
LEASE = "natsbus_lease"
BUCKETS = {
    ROOMS: "natsbus: each room's caps, counts, votes and members",
    FACTS: "natsbus: what accumulates in a room, such as send keys and tasks",
    PRESENCE: "natsbus: each member's presence and cursor",
}
FORMAT_LABEL = "natsbus_format"  # in the metadata of a log that needs no migration
SITE_SUBJECT = "natsbus.room.=site"  # in the log, but no room's
DELETING = 0  # in place of a copy's position: the room's records are being erased
SECOND = 10**9  # in JetStream's durations
TIMEOUT = 3  # seconds for one request


class Message(NamedTuple):
    subject: str
    position: int  # the stream's own sequence
    data: bytes
    time: datetime | None = None  # by the server's clock, where it was fetched singly


def room_subject(room: str) -> str:
    return f"natsbus.room.{room}"


def copy_subject(room: str, position: int) -> str:
    """Where the redacted copy of the record at a position is kept."""
    return f"{room_subject(room)}={position}"


def room_of(subject: str) -> str:
    """The last token of a subject of the log: a room's id, or `ID=POSITION` for a copy."""
    return subject.rpartition(".")[2]


def split_copy(token: str) -> tuple[str, int | None]:
    """The room in such a token, and the position if it is a copy's."""
    room, _, position = token.partition("=")
    return room, int(position) if position.isdecimal() else None


def bucket(name: str, key: str) -> tuple[str, str]:
    """The stream and the subject behind a key."""
    return f"KV_{name}", f"$KV.{name}.{key}"
