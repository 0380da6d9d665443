"""Whether a command that is sent again says what it said the first time.

It is compared with the entry itself. A stored digest would outlast a redaction, and let a guess be tested.
"""

from typing import Any

from msgspec import json
from msgspec.structs import replace

from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op
from natsbus.protocol.ops.board import Backlog
from natsbus.protocol.ops.files import Upload
from natsbus.protocol.ops.packets import Packet, SendPacket
from natsbus.protocol.ops.talk import Send
from natsbus.protocol.ops.teams import Delegate, GiveTask
from natsbus.rules.names import checked_label
from natsbus.rules.packet_format import read_packet, written
from natsbus.rules.task_moves import task_number

_KEPT_BY_REDACTION = ("kind", "to", "reply_to")


def is_same(first: Entry, content: str | Packet, upload: Upload | None = None, **fields: object) -> bool:
    """Whether an entry has this content, these files and these fields.

    What is redacted or lost counts as the same, since a refusal would have it posted again.
    """
    if (first.kind, first.type) == ("notice", "lost"):
        return True
    if first.redacted:
        return all(getattr(first, name) == fields[name] for name in _KEPT_BY_REDACTION if name in fields)
    if any(getattr(first, name) != value for name, value in fields.items()):
        return False
    if isinstance(content, Packet):
        return _substance(content) == _substance(read_packet(json.decode(first.body)))
    return (first.body, first.files) == (content, upload.files if upload else ())


def require_same_content(op: Op[Any], first: Entry, upload: Upload | None) -> None:
    """Refuse a keyed operation whose earlier try said something else, or what it says now would be lost."""
    content, fields = _said_by(op)
    if first.kind == "signal" and fields["kind"] == "message":  # at the cap, an answer is stored as a signal
        fields |= {"kind": "signal", "type": first.type}
    if first.kind == "held":
        fields["kind"] = "held"
    if not is_same(first, content, upload, **fields):
        raise key_conflict(first.seq)


def _said_by(op: Op[Any]) -> tuple[str | Packet, dict[str, object]]:
    """A keyed operation's content, and the fields of the entry that it posts."""
    match op:
        case Send():
            label = checked_label(op.type, "type")
            fields = {"to": op.to.strip(), "type": label, "reply_to": op.reply_to, "human": op.human}
            return op.body, {"kind": "message", "metadata": op.metadata, **fields}
        case GiveTask() if op.reply_to:
            return op.body, {"kind": "task", "type": "reply", "reply_to": task_number(op.reply_to)}
        case GiveTask():
            role = {"to": op.role.strip().lower()} if op.role else {}
            return op.body, {"kind": "task", "type": "request", **role}
        case Delegate():
            role = {} if op.agent.strip() else {"to": op.next_role.strip().lower()}  # or it is the agent's
            return op.message, {"kind": "task", "type": "delegate", **role}
        case Backlog():
            return op.content, {"kind": "task", "type": "backlog"}
    assert isinstance(op, SendPacket), "each keyed operation has its case"
    return op.packet, {"kind": "packet"}


def key_conflict(seq: int) -> BusError:
    problem = f"That key was used for entry {seq}, which has another body, recipient or option."
    return BusError("conflict", problem, "Use a new key.")


def _substance(packet: Packet) -> str:
    """A packet without the fields that are filled in anew on each try."""
    return written(replace(packet, packet_id="", session_id="", codename="", created_at="", sender=""))
