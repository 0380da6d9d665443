"""The tool for handoff packets."""

from typing import Any

import msgspec
from msgspec.structs import replace

from natsbus.client.bus import Bus
from natsbus.client.files.confinement import confined
from natsbus.mcp.native import pick, tool
from natsbus.protocol.fields import Field
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.packets import RISKS, STATUSES, Packet, PacketResult, Pending, StoredPacket
from natsbus.protocol.views import AsTool
from natsbus.workflows.packets import Fields, Packets

_ACTIONS = ("send", "ack", "pending", "sync", "audit", "import")
_CHOICES = {"status": STATUSES, "risk": RISKS}
_PACKET_FIELDS = [
    Field("to"),  # the packet's `recipient`
    *(
        field._replace(choices=_CHOICES.get(field.name, ()))
        for field in pick(Packet, " ".join(name for name in Fields.__annotations__ if name != "to"))
    ),
]
_SEND_FIELDS = [*_PACKET_FIELDS, Field("new_session", bool), Field("file"), Field("key")]


@tool(
    AsTool("packet"),
    Field("action", required=True, choices=_ACTIONS),
    *_SEND_FIELDS,
    Field("id"),
    Field("after", int),
    Field("repair", bool),
    Field("room"),
    Field("repo_root"),
)
async def _packet(bus: Bus, given: dict[str, Any]) -> Result:
    """Handoff packets, mirrored in the repository's files. send needs to, task_id and summary, or a JSON
    file; ack needs id; pending lists yours. The room defaults to the repository's topic.
    """
    root = given.get("repo_root", "")
    packets = Packets(bus, given.get("room", ""), root and confined(root, bus.folder, bus.settings.home))
    match given["action"]:
        case "send":
            arguments = {field.name: given[field.name] for field in _SEND_FIELDS if field.name in given}
            if "file" in arguments:
                arguments["file"] = confined(arguments["file"], bus.folder, bus.settings.home)
            return _within(bus.page, await packets.send(**arguments))
        case "ack":
            return _within(bus.page, await packets.ack(given.get("id", "")))
        case "pending":
            return _within(bus.page, await packets.pending(given.get("after", 0)))
        case "sync":
            return await packets.sync()
        case "audit":
            return await packets.audit(repair=given.get("repair", False))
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
