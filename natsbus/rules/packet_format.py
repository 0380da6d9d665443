"""A packet as a JSON document: reading one however it was saved, checking it, and writing it one way."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import LINE_CHARS
from natsbus.protocol.names import digest
from natsbus.protocol.ops import check_depth, checking
from natsbus.protocol.ops.packets import PACKET_BYTES, RISKS, STATUSES, Packet
from natsbus.rules.names import checked_label
from natsbus.rules.secrets import refuse_secrets

FIELDS = tuple(name for name in Packet.__struct_fields__ if name != "extra")
LABELS = ("packet_id", "session_id", "codename", "created_at", "sender", "recipient", "task_id")
ID = re.compile(r"cross-talk-[A-Za-z0-9._-]{1,180}")  # it names a file

_SPELLINGS = {name.replace("_", ""): name for name in FIELDS}
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")  # and not escaped by JSON


def read_packet(given: object) -> Packet:
    """Keys ignore case and dashes, a null is a field left out, and one proof needs no list."""
    if not isinstance(given, dict):
        raise BusError("invalid", "A packet is one JSON object.", "Give its fields between braces.")
    check_depth(given, "packet")
    fields: dict[str, Any] = {}
    extra = {}
    for key, value in given.items():
        name = key if key in FIELDS else _SPELLINGS.get(re.sub(r"[\s_-]", "", key.lower()))
        if name in fields:
            raise BusError("invalid", f"`{name}` is given twice.", "Keep one.")
        if not name:
            extra[key] = value
        elif value := _tidy(value):
            fields[name] = [value] if name == "proof" and isinstance(value, str) else value
    with checking():
        packet = msgspec.convert(fields, Packet)
    status = re.sub("[ -]", "_", packet.status.lower())
    return replace(packet, status=status, risk=packet.risk.lower(), extra=extra or msgspec.UNSET)


def _tidy(value: object) -> object:
    """None for what says nothing. A value of the wrong type is left for the conversion to refuse."""
    if isinstance(value, list | tuple):
        return [item for item in map(_tidy, value) if item]
    if isinstance(value, str):
        return value.replace("\r\n", "\n").strip()
    return value if value is None or isinstance(value, dict | bool | float) else str(value)


def checked(packet: Packet) -> Packet:
    """The packet as it is stored. Credentials are looked for first, so that no refusal echoes one."""
    with checking():
        packet = read_packet(document(packet))
        size = len(written(packet).encode())
        texts = {name: list(_texts(value)) for name, value in document(packet).items()}
    if size > PACKET_BYTES:
        problem = f"The packet is {size:,} bytes; the limit is {PACKET_BYTES:,}."
        raise BusError("too_large", problem, "Put the rest in the repository, and give its path as proof.")
    for name, values in texts.items():
        try:
            refuse_secrets(name, *values)
        except BusError as error:
            where = f"`{name}`" if name in FIELDS else "a field"
            raise BusError(error.code, f"In {where}: {error.message}", "Remove it.") from None
    if packet.extra and not packet.packet_id:
        problem = f"A packet has no field {min(packet.extra)[:60]!r}."
        raise BusError("invalid", problem, f"Use {', '.join(FIELDS)}.")
    for name in ("recipient", "task_id", "summary", *(("sender", "created_at") if packet.packet_id else ())):
        if not getattr(packet, name):
            fix = "Give to, task_id and summary. With a packet_id, also give sender and created_at."
            raise BusError("invalid", f"The packet has no `{name}`.", fix)
    for name in LABELS:
        if len(checked_label(getattr(packet, name), f"`{name}`")) > LINE_CHARS:
            raise BusError("too_large", f"`{name}` holds at most {LINE_CHARS} characters.", "Shorten it.")
    for name, choices in (("status", STATUSES), ("risk", RISKS)):
        if (value := getattr(packet, name)) not in choices:
            raise BusError("invalid", f"{value[:60]!r} is not a {name}.", f"Use {', '.join(choices)}.")
    if packet.packet_id:
        file_location(packet)
    return packet


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)


def created(packet: Packet) -> datetime:
    """A time with no zone is UTC."""
    try:
        time = datetime.fromisoformat(packet.created_at)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        problem = f"`created_at` is {packet.created_at[:60]!r}, which is no ISO 8601 time."
        raise BusError("invalid", problem, "Write it like 2026-03-04T12:00:00Z.") from None


def file_location(packet: Packet) -> tuple[str, str]:
    """The day's folder and the name of the packet's file."""
    if not ID.fullmatch(packet.packet_id):
        problem = "`packet_id` must be cross-talk- and then letters, digits, dots, dashes and underscores."
        raise BusError("invalid", problem, "Correct it, or leave it out to get a new one.")
    return created(packet).date().isoformat().replace("-", ""), f"{packet.packet_id}.json"


def document(packet: Packet) -> dict[str, Any]:
    return {name: getattr(packet, name) for name in FIELDS} | dict(sorted((packet.extra or {}).items()))


def written(packet: Packet, *, indent: int | None = None) -> str:
    """With no indent it is one line, to any reader's idea of a line."""
    separators = (",", ": " if indent else ":")
    text = json.dumps(document(packet), ensure_ascii=False, indent=indent, separators=separators)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def file_name_part(text: str) -> str:
    """The part of a file's name that stands for a sender or a task."""
    plain = re.sub(r"[^a-z0-9._-]+|\.{2,}", "-", text.lower())[:64].strip("-.")
    return plain or digest(text, length=8)
