"""Whether a command that is sent again says what it said the first time.

It is compared with the entry itself. A stored digest would outlast a redaction, and let a guess be tested.
"""

from typing import Any

from msgspec import json
from msgspec.structs import replace

from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op
from natsbus.protocol.ops.files import Upload
from natsbus.protocol.ops.packets import Packet, SendPacket
from natsbus.rules.packet_format import read_packet, written


def is_same(first: Entry, content: str | Packet, upload: Upload | None = None, to: str = "") -> bool:
    """Whether an entry has this content and these files, and this recipient if one is given.

    Text that is redacted or lost counts as the same, since a refusal would have it posted again.
    """
    if (first.kind, first.type) == ("notice", "lost"):
        return True
    if to not in ("", first.to):
        return False
    if first.redacted:
        return True
    if isinstance(content, Packet):
        return first.kind == "packet" and _substance(content) == _substance(
            read_packet(json.decode(first.body))
        )
    return (first.body, first.files) == (content, upload.files if upload else ())


def require_same_content(op: Op[Any], first: Entry) -> None:
    """Refuse a keyed operation whose earlier try stored other text, or the new text would be lost."""
    content = op.packet if isinstance(op, SendPacket) else op.keyed_text
    if not is_same(first, content, getattr(op, "upload", None)):
        raise key_conflict(first.seq)


def key_conflict(seq: int) -> BusError:
    return BusError(
        "conflict", f"That key was used for entry {seq}, which has another body.", "Use a new key."
    )


def _substance(packet: Packet) -> str:
    """A packet without the fields that are filled in anew on each try."""
    return written(replace(packet, packet_id="", session_id="", codename="", created_at="", sender=""))
