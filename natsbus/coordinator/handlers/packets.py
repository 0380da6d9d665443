"""Packets. The client writes most of `next`, since it also knows what became of the files."""

from msgspec.structs import replace

from natsbus.coordinator.gate.access import RoomAccess, handler
from natsbus.coordinator.replies import paging
from natsbus.protocol.entries import Entry
from natsbus.protocol.limits import PAGE_MAX
from natsbus.protocol.names import digest
from natsbus.protocol.ops import packets as ops
from natsbus.rules import packets, seq_index
from natsbus.rules.keys import Posted
from natsbus.rules.names import checked_label
from natsbus.rules.packet_format import checked
from natsbus.rules.packets import stored_packet
from natsbus.rules.secrets import refuse_secrets


@handler
async def send_packet(access: RoomAccess, op: ops.SendPacket) -> ops.PacketResult:
    packet = checked(op.packet)
    refuse_secrets(op.key)
    if not packet.packet_id:
        packet = replace(packet, recipient=access.member_name(packet.recipient))
    return await _result(access, await access.commit(packets.send, replace(op, packet=packet)))


@handler
async def ack_packet(access: RoomAccess, op: ops.AckPacket) -> ops.PacketResult:
    refuse_secrets(checked_label(op.session_id, "session_id"), checked_label(op.codename, "codename"))
    posted = await access.commit(packets.ack, op)
    if access.is_member:
        await _pass_acknowledged(access)
    return await _result(access, posted)


async def _result(access: RoomAccess, posted: Posted) -> ops.PacketResult:
    packet = stored_packet(await access.entry(posted.seq))
    return ops.PacketResult(access.ref, packet, posted.duplicate, subject=access.room.subject)


async def _acknowledged(access: RoomAccess, name: str, entry: Entry) -> bool:
    if entry.kind != "packet" or entry.reply_to:  # an acknowledgement gets none itself
        return False
    pending = await access.fact(seq_index.block_of(packets.pending_index(name), entry.seq))
    return entry.seq not in (pending or ())


async def _pass_acknowledged(access: RoomAccess) -> None:
    """Move the cursor up to the first entry that is still news, since an acknowledgement proves receipt."""
    name, cursor = access.name, access.cursor
    through = cursor.seq
    async for entry in access.read(through, cursor.end.last_entry):
        if entry.is_for(name) and not await _acknowledged(access, name, entry):
            break
        through = entry.seq
    await cursor.advance(through)


@handler
async def pending_packets(access: RoomAccess, op: ops.PendingPackets) -> ops.Pending:
    """It does not join, or looking at another agent's packets would take its name from it."""
    name = access.name
    waiting = [seq async for seq in access.walk(packets.pending_index(name), depth=2)]
    rows = paging.Rows[ops.StoredPacket](access.call)
    for seq in waiting:
        entry = await access.entry(seq) if seq > op.after else None
        if entry and entry.kind == "packet" and not rows.take(stored_packet(entry)):  # and not lost or erased
            break
    step = "" if access.is_member else f"To be woken by new ones, {access.hint('join')}."
    return ops.Pending(access.ref, name, rows.taken, len(waiting), rows.more, access.room.subject, next=step)


@handler
async def packet_log(access: RoomAccess, op: ops.PacketLog) -> ops.PacketPage:
    last = through = min(op.through or access.room.head, access.room.head)
    rows: list[ops.StoredPacket] = []
    size = 0
    async for entry in access.read(op.after, last):
        if entry.kind == "packet":
            rows.append(stored_packet(entry))
            size += len(entry.body.encode())
            if size > PAGE_MAX // 2:
                through = entry.seq
                break
    log = digest(access.room.key, access.floor)
    return ops.PacketPage(access.ref, rows, through, more=through < last, log=log)
