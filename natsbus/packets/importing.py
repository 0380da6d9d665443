"""Packet files that people and other tools wrote."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from natsbus.packets.results import Refused
from natsbus.packets.surfaces import ACKS, LANE, Surfaces
from natsbus.packets.survey import parse, renamed
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import BODY_BYTES
from natsbus.protocol.names import digest
from natsbus.protocol.ops.packets import Packet, StoredPacket
from natsbus.rules.packet_format import checked, created, written
from natsbus.rules.packets import acknowledgement_of


class AckLine(msgspec.Struct):
    """A line of `ACKS`."""

    packet_id: str
    consumed_by: str
    consumed_at: str


def read_file(file: Path) -> Packet:
    with file.open("rb") as source:
        data = source.read(BODY_BYTES + 1)
    if len(data) > BODY_BYTES:
        raise BusError("too_large", f"{file} is past {BODY_BYTES:,} bytes.", "Give one packet's file.")
    try:
        return parse(data)
    except BusError as error:
        raise BusError(error.code, f"{file}: {error.message}", error.next) from None


def strays(surfaces: Surfaces, log: list[StoredPacket]) -> tuple[list[tuple[str, Packet]], list[Refused]]:
    """The packets that a repository has and the log lacks, the oldest first, and those that are unsound."""
    known = set(map(written, log))
    times = {packet.packet_id: packet.created_at for packet in log if packet.imported_by}
    own = {packet.packet_id for packet in log if not packet.imported_by}
    found, refused = [], []
    for where, data in _documents(surfaces):
        try:
            packet = parse(data)
            if not packet.packet_id:
                raise BusError("invalid", "The packet has no `packet_id`.", "Give it one.")
            first = times.setdefault(packet.packet_id, packet.created_at)
            if first != packet.created_at and packet.packet_id not in own:
                packet = renamed(packet)
            if (line := written(packet)) not in known:
                found.append((where, checked(packet)))
                known.add(line)
        except BusError as error:
            refused.append(Refused(where, error.code, error.message))
    # Times may be whole seconds, and an acknowledgement must follow its packet.
    found.sort(key=lambda pair: (created(pair[1]), pair[1].summary.startswith("ACK ")))

    imported = [*(packet for packet in log if packet.imported_by), *(packet for _, packet in found)]
    by_id = {packet.packet_id: packet for packet in imported}
    for where, line in surfaces.lines(ACKS):
        try:
            if (answer := _acknowledgement(line, by_id)) and answer.packet_id not in by_id:
                found.append((where, by_id.setdefault(answer.packet_id, checked(answer))))
        except BusError as error:
            refused.append(Refused(where, error.code, error.message))
    return found, refused


def _acknowledgement(line: str, packets: dict[str, Packet]) -> Packet | None:
    """The packet that stands for a receipt, if it is the recipient's receipt for one of these packets."""
    try:
        receipt = msgspec.json.decode(line, type=AckLine)
    except msgspec.DecodeError as error:
        raise BusError("invalid", f"It is no acknowledgement: {error}.", "Correct it.") from None
    packet = packets.get(receipt.packet_id)
    if not packet or packet.recipient != receipt.consumed_by:
        return None
    return replace(
        acknowledgement_of(packet),
        packet_id=f"cross-talk-ack-{digest(packet.packet_id, length=16)}",
        created_at=receipt.consumed_at,
        sender=packet.recipient,
    )


def _documents(surfaces: Surfaces) -> Iterator[tuple[str, bytes | str]]:
    for where, _ in surfaces.files():
        yield where, (surfaces.root / where).read_bytes()
    yield from surfaces.lines(LANE)
