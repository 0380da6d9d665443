"""Packets: ids that never collide, what is pending for whom, and acknowledgements."""

import re
from itertools import count

from msgspec import Struct, convert, json
from msgspec.structs import replace

from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.protocol.ops.packets import AckPacket, Packet, SendPacket, StoredPacket
from natsbus.rules import seq_index
from natsbus.rules.decision import Decision
from natsbus.rules.events import FactNoted
from natsbus.rules.keys import Posted, entry_with_key, record_key
from natsbus.rules.messages import reopen_if_passed_over
from natsbus.rules.packet_format import FIELDS, ID, file_name_part, written
from natsbus.rules.same_content import is_same

ACK = re.compile(rf"ACK ({ID.pattern}):")


class PacketFact(Struct, frozen=True, omit_defaults=True):
    """The fact that an id is in use, with what an acknowledgement needs."""

    packet_id: str
    seq: int
    sender: str
    recipient: str
    task_id: str
    imported: bool = False
    answer: int = 0  # the seq of its acknowledgement, or its own if it is one


def pending_index(name: str) -> str:
    """The list of the packets that await a name."""
    return f"pending.{digest(name)}"


def acknowledgement_of(packet: Packet | PacketFact) -> Packet:
    """The packet that acknowledges another, as yet with no id, time or sender."""
    summary = f"ACK {packet.packet_id}: confirmed"
    return Packet(recipient=packet.sender, task_id=packet.task_id, summary=summary, status="done")


def stored_packet(entry: Entry) -> StoredPacket:
    """The packet that an entry holds."""
    given = json.decode(entry.body)
    fields = {name: given.pop(name) for name in FIELDS} | {"seq": entry.seq}
    if given:
        fields["extra"] = given
    if entry.metadata:
        fields["imported_by"] = entry.sender
    return convert(fields, StoredPacket)


def send(decision: Decision, op: SendPacket) -> Posted:
    """`op.packet` has been checked."""
    decision.member()
    packet = op.packet
    if packet.packet_id:
        return _import(decision, packet)
    if first := entry_with_key(decision, op):
        return Posted(first, duplicate=True)
    seq = _post(decision, _stamped(decision, packet, op.previous))
    record_key(decision, op.key, seq)
    return Posted(seq)


def ack(decision: Decision, op: AckPacket) -> Posted:
    name, known = decision.member().name, _known(decision, op.packet_id.strip())
    if not known:
        problem = f"{decision.room.id} has no packet with that id."
        raise BusError(
            "invalid", problem, "`packet pending` lists yours; `packet import` brings in old ones."
        )
    if known.recipient != name:
        problem = f"That packet is for {known.recipient!r}, and you are {name!r}."
        raise BusError("forbidden", problem, "Only its recipient acknowledges it.")
    if known.answer == known.seq:
        raise BusError("invalid", "That packet is an acknowledgement.", "It needs none itself.")
    if known.answer:
        return Posted(known.answer, duplicate=True)
    packet = replace(acknowledgement_of(known), session_id=op.session_id, codename=op.codename)
    return Posted(_post(decision, _stamped(decision, packet, op.previous)))


def _import(decision: Decision, packet: Packet) -> Posted:
    known = _known(decision, packet.packet_id)
    if known and not is_same(decision.entry(known.seq), written(packet)):
        problem = f"Entry {known.seq} has the id {known.packet_id}, with other content."
        raise BusError("conflict", problem, "Leave out `packet_id` to send it as a new packet.")
    return Posted(known.seq, duplicate=True) if known else Posted(_post(decision, packet, imported=True))


def _stamped(decision: Decision, packet: Packet, previous: str) -> Packet:
    """An id holds only the second, so a sender's later packets in that second get a suffix."""
    now, room, name = decision.now, decision.room, decision.actor.name
    at = f"{now:%Y-%m-%dT%H:%M:%S}.{now.microsecond // 1000:03}Z"
    for n in count(previous[:19] == at[:19]):
        suffix = f"-{digest(room.id, room.head, n, length=6)}" if n else ""
        packet_id = (
            f"cross-talk-{file_name_part(name)}-{file_name_part(packet.task_id)}{suffix}-{now:%Y%m%dT%H%M%SZ}"
        )
        if not _known(decision, packet_id):
            break
    return replace(packet, packet_id=packet_id, created_at=at, sender=name)


def _post(decision: Decision, packet: Packet, *, imported: bool = False) -> int:
    reopen_if_passed_over(decision)
    decision.require_open()
    if decision.room.hard_cap is not None:
        problem = f"{decision.room.id} has a cap on messages, which packets would get around."
        raise BusError("invalid", problem, "Send packets in a topic or a team's room.")
    answered = _answered(decision, packet)
    seq = decision.post(
        "packet",
        written(packet),
        to=packet.recipient,
        type=packet.status,
        reply_to=answered.seq if answered else 0,
        metadata={"imported": True} if imported else None,
    )
    known = PacketFact(packet.packet_id, seq, packet.sender, packet.recipient, packet.task_id, imported)
    _note(decision, replace(known, answer=seq) if answered else known)
    if not answered:
        seq_index.put(decision, pending_index(packet.recipient), seq_index.path_of(seq), present=True)
    elif not answered.answer:
        _note(decision, replace(answered, answer=seq))
        seq_index.put(
            decision, pending_index(answered.recipient), seq_index.path_of(answered.seq), present=False
        )
    return seq


def _answered(decision: Decision, packet: Packet) -> PacketFact | None:
    """What a packet acknowledges. One imported under another's name can answer only an imported one."""
    found = ACK.match(packet.summary) if packet.status == "done" else None
    known = _known(decision, found[1]) if found else None
    if (
        known
        and known.recipient == packet.sender
        and (known.imported or packet.sender == decision.actor.name)
    ):
        return known
    return None


def _known(decision: Decision, packet_id: str) -> PacketFact | None:
    return decision.fact(id_fact(packet_id), PacketFact)


def _note(decision: Decision, known: PacketFact) -> None:
    decision.emit(FactNoted(id_fact(known.packet_id), known))


def id_fact(packet_id: str) -> str:
    """Ids name files, and some file systems ignore case."""
    return f"packet.{digest(packet_id.lower())}"
