"""Checking names and labels, so that none can mislead a reader."""

import re
import unicodedata

from natsbus.protocol.entries import COLLEAGUE, PERSON, SYSTEM
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import NAME_CHARS

# Characters that a label may hold and that draw nothing: joiners, variation selectors and fillers.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200c\u200d\u2065\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\ufff0-\ufff8\U000e0000-\U000e0fff]"
)
# Cyrillic, Greek and Armenian letters that look like those of the reserved names.
_LOOKALIKES = str.maketrans("аеѕвтαεβτυսո", "aesbtaebtuun")


def checked_label(text: str, what: str) -> str:
    """Text that is shown as a label, trimmed, with nothing that could break or reorder a line."""
    text = unicodedata.normalize("NFC", text.strip())
    if not text.isprintable() and any(_is_control(character) for character in text):
        raise BusError("invalid", f"The {what} holds a control character.", "Keep it to one line of text.")
    return text


def member_name(text: str) -> str:
    """A name that can pass neither for the person or the bus, nor for a member at another site."""
    name = checked_label(text, "name")
    if len(name) > NAME_CHARS:
        raise BusError("too_large", f"A name holds at most {NAME_CHARS} characters.", "Choose a shorter one.")
    if "@" in name:
        raise BusError("invalid", "A name cannot hold @, which marks a site.", "Choose another name.")
    visible = _INVISIBLE.sub("", name).strip()
    plain = unicodedata.normalize("NFKC", visible).casefold().translate(_LOOKALIKES)
    if plain in (PERSON, SYSTEM) or plain.endswith(COLLEAGUE):
        raise BusError("invalid", f"The name {name!r} is reserved.", "Choose another name.")
    if visible != name and visible.isascii():  # no script needs one there, and it would pass for another name
        raise BusError("invalid", f"The name {name!a} holds an invisible character.", "Leave that out.")
    return name


def _is_control(character: str) -> bool:
    joiners = "\u200c\u200d"  # Persian, Indic scripts and emoji need them
    return unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp") and character not in joiners
