"""What others wrote, made safe to show: it cannot drive a terminal or pose as another sender."""

import re
from collections.abc import Iterable

from natsbus.protocol.entries import AttachedFile, Entry

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Control characters spelled out; newlines and tabs stay."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(escape_controls(text).split())


def quoted(text: str, prefix: str = "> ") -> str:
    return prefix + escape_controls(text).rstrip("\n").replace("\n", "\n" + prefix)


def byline(entry: Entry) -> str:
    """What is proved comes before any text that the sender chose."""
    who = "The user" if entry.person else entry.sender
    label = f"type {entry.type!r}" if entry.type and entry.kind == "message" else entry.type
    notes = [
        f"to {entry.to}" if entry.to else "",
        f"re [{entry.reply_to}]" if entry.reply_to else "",
        "relaying its user" if entry.human else "",
        entry.severity,
        "repeat" if entry.repeat else "",
        label,
    ]
    kind = "person" if entry.person and entry.kind == "message" else entry.kind
    place = f" on {entry.machine}" if entry.machine else ""
    return one_line(f"[{entry.seq}] {kind}: {who}{place}" + "".join(f" · {note}" for note in notes if note))


def file_line(file: AttachedFile) -> str:
    return f"file: {one_line(file.name)} ({file.size:,} bytes)"


def some_of(names: Iterable[str], most: int = 20) -> str:
    """Some names, for a refusal."""
    shown = list(names)
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return (", ".join(shown[:most]) or "none") + rest
