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

# Part of the configuration of a stream that is erased from. nats-server 2.15 rewrites a whole block for each
# erased message, and a block has 8 MB unless the stream's limits suggest a tiny stream: then it has 32 KB.
# The server takes the size to be `max_msgs * (max_msg_size + 290)` in 64 bits, which these two make wrap to
# zero, while neither can be reached. The 290 holds where each of the stream's subjects has a wildcard.
# A server that reckons otherwise uses its large blocks, and erases as surely but more slowly.
SMALL_BLOCKS = {"max_msgs": 2**62, "max_msg_size": 2**26 + 2}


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
