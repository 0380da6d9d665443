"""The text of a note. Agents wrote most of it, so it must not mention, link or command anything in a chat."""

import re
from typing import NamedTuple

from natsbus.protocol.ops.person import Need
from natsbus.protocol.text import one_line
from natsbus.rules.secrets import find_secret

LISTED = 5  # needs that one note spells out
EXCERPT_CHARS = 200
QUOTED_KINDS = ("question", "handed", "held")

# What chat services act on, and a look-alike or a spelling that they leave alone.
_ACTIVE = [
    (re.compile("[@＠﹫]"), "(at)"),
    (re.compile("<"), "‹"),
    (re.compile(">"), "›"),
    (re.compile(r"(?<!\w)/|/(?=/)"), "∕"),  # a bot's command, or a URL
    (re.compile(r"#(?=\S)"), "# "),
    (re.compile(r"\](?=[(\[])"), "] "),
    (re.compile(r"\{(?=[{%])"), "{ "),
]


class Note(NamedTuple):
    title: str
    body: str


class RoomNeed(NamedTuple):
    room: str
    subject: str
    need: Need
    room_key: str  # stored in place of the id, which must go when the room is deleted

    @property
    def key(self) -> str:
        return f"{self.room_key}/{self.need.id}"


def inert(text: str) -> str:
    text = one_line(text)
    for pattern, replacement in _ACTIVE:
        text = pattern.sub(replacement, text)
    return text


def note_for(site: str, needs: list[RoomNeed]) -> Note:
    lines = [_line(each) for each in needs[:LISTED]]
    if len(needs) > LISTED:
        lines.append(f"And {len(needs) - LISTED} more.")
    amount = "1 thing needs" if len(needs) == 1 else f"{len(needs)} things need"
    return Note(f"natsbus: {amount} you at {site}", "\n".join(lines))


def _line(each: RoomNeed) -> str:
    """Start with our own word, since some bots take the start of a line as a command."""
    need = each.need
    line = f"In “{inert(each.subject)}” ({each.room}): {inert(need.title)}"
    # A credential may have been let into the room, but must not leave the site.
    if need.kind not in QUOTED_KINDS or not need.body or find_secret(need.body):
        return line
    text = one_line(need.body)
    return f"{line}: {inert(text[:EXCERPT_CHARS])}{'…' if len(text) > EXCERPT_CHARS else ''}"
