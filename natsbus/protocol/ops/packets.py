"""Packets: handoff notes that await an acknowledgement, and are mirrored in a repository's files."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from natsbus.protocol.ops import Line, Op, Result, RoomRef, Seq
from natsbus.protocol.ops.talk import Key

PACKET_BYTES = 32 * 1024
STATUSES = ("in_progress", "blocked", "done", "verify")
RISKS = ("low", "medium", "high")

Previous = Annotated[Line, Meta(description="The `created_at` of the sender's last packet, in any room.")]


class Packet(Struct, frozen=True, kw_only=True):
    """The bus gives a new one its id, time and sender. One that has an id already is imported."""

    packet_id: str = ""
    session_id: str = ""
    codename: str = ""
    created_at: str = ""
    sender: str = ""
    recipient: str = ""
    task_id: str = ""
    summary: str = ""
    status: str = "in_progress"
    next_action: str = ""
    where: str = ""
    why: str = ""
    how: str = ""
    risk: str = "low"
    proof: tuple[str, ...] = ()
    extra: dict[str, Any] | UnsetType = UNSET  # an imported packet's other fields


class StoredPacket(Packet, frozen=True, kw_only=True):
    seq: int
    imported_by: str | UnsetType = UNSET  # the bus vouches for this name, and not for `sender`


class PacketResult(Result):
    room: str
    packet: StoredPacket
    duplicate: bool
    subject: str = ""  # the room's


class SendPacket(Op[PacketResult], frozen=True):
    """Post a packet, and join the room if need be. The recipient need not have joined."""

    verb = "send_packet"
    access = "joiner"
    writes = keyed = True

    room: RoomRef
    packet: Packet
    key: Key = ""
    previous: Previous = ""


class AckPacket(Op[PacketResult], frozen=True):
    """Acknowledge a packet that was sent to you."""

    verb = "ack_packet"
    access = "joiner"
    writes = True

    room: RoomRef
    packet_id: Line
    session_id: Line = ""
    codename: Line = ""
    previous: Previous = ""


class Pending(Result):
    room: str
    name: str
    packets: list[StoredPacket]
    count: int
    more: bool
    subject: str = ""  # the room's


class PendingPackets(Op[Pending], frozen=True):
    """List the packets that await your acknowledgement, the oldest first."""

    verb = "pending_packets"
    access = "reader"

    room: RoomRef
    after: Annotated[Seq, Meta(description="Start after this seq.")] = 0


class PacketPage(Result):
    room: str
    packets: list[StoredPacket]
    after: int  # where the next page starts
    more: bool
    log: str  # the same for as long as the room only grows: it differs in another room, and after a restore


class PacketLog(Op[PacketPage], frozen=True):
    """Read a room's packets in order. Its pages are for programs, so they ignore the page size."""

    verb = "packet_log"
    access = "reader"

    room: RoomRef
    after: Seq = 0
    through: Annotated[Seq, Meta(description="Stop at this seq. Default: the room's last.")] = 0
