"""The tool for handoff packets."""

from typing import Literal, Unpack

import msgspec
from msgspec.structs import replace

from natsbus.client.bus import Bus
from natsbus.client.files.confinement import confined
from natsbus.mcp.native import tool
from natsbus.packets import Fields, Packets
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.packets import RISKS, STATUSES, PacketResult, Pending, StoredPacket


@tool(status=STATUSES, risk=RISKS)
async def packet(
    bus: Bus,
    action: Literal["send", "ack", "pending", "sync", "audit", "import"],
    new_session: bool = False,
    file: str = "",
    key: str = "",
    id: str = "",
    after: int = 0,
    repair: bool = False,
    room: str = "",
    repo_root: str = "",
    **fields: Unpack[Fields],
) -> Result:
    """Handoff packets, mirrored in the repository's files. send needs to, task_id and summary, or a JSON
    file; ack needs id; pending lists yours. The room defaults to the repository's topic.
    """
    packets = Packets(bus, room, repo_root and confined(repo_root, bus.folder, bus.settings.home))
    match action:
        case "send":
            path = file and confined(file, bus.folder, bus.settings.home)
            return _within(
                bus.page, await packets.send(file=path, new_session=new_session, key=key, **fields)
            )
        case "ack":
            return _within(bus.page, await packets.ack(id))
        case "pending":
            return _within(bus.page, await packets.pending(after))
        case "sync":
            return await packets.sync()
        case "audit":
            return await packets.audit(repair=repair)
        case _:
            return await packets.import_all()


def _within(page: int, result: PacketResult | Pending) -> Result:
    """One packet may be larger than a page. It keeps its id, and says where the rest is."""
    packets = [result.packet] if isinstance(result, PacketResult) else result.packets
    size, shown = page, result
    while packets and size and len(msgspec.json.encode(shown)) > page:
        size //= 2
        cut = [_cut(packet, size) for packet in packets]
        shown = (
            replace(result, packet=cut[0])
            if isinstance(result, PacketResult)
            else replace(result, packets=cut)
        )
        rest = Hints("mcp")("recap", room=result.room, after=cut[0].seq - 1)
        shown.next = f"Long fields are cut: {rest} has them whole. {result.next}"
    return shown


def _cut(packet: StoredPacket, size: int) -> StoredPacket:
    texts = {name: getattr(packet, name)[:size] for name in ("summary", "next_action", "where", "why", "how")}
    return replace(
        packet, **texts, proof=tuple(p[:size] for p in packet.proof[: size // 16]), extra=msgspec.UNSET
    )
