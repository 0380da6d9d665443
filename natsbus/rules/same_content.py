"""Checking that a command which is sent again under a retry key says what it said the first time."""

from typing import Any

from natsbus.protocol.entries import Entry
from natsbus.protocol.ops import Op
from natsbus.protocol.ops.packets import SendPacket
from natsbus.rules.keys import key_conflict
from natsbus.rules.packets import stored_packet, substance


def require_same_content(op: Op[Any], first: Entry) -> None:
    """Refuse a keyed operation whose earlier try stored other text, or the new text would be lost."""
    if first.redacted:  # there is no text to compare, and a refusal would have it posted again
        return
    if isinstance(op, SendPacket):
        same = substance(op.packet) == substance(stored_packet(first))
    else:
        upload = getattr(op, "upload", None)
        same = (first.body, first.files) == (op.keyed_text, upload.files if upload else ())
    if not same:
        raise key_conflict(first.seq)
