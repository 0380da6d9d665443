"""What a person may be called."""

import getpass
import re
from contextlib import suppress

from natsbus.protocol.entries import PERSON, SYSTEM
from natsbus.protocol.errors import BusError
from natsbus.protocol.wire import TOKEN

RESERVED = (PERSON, SYSTEM, "all", "me")  # a reader would take these for something else


def person_name(text: str) -> str:
    """Check a name that someone typed. Letter case does not count."""
    name = text.strip().lower()
    if not (text.isascii() and re.fullmatch(TOKEN, name)):
        rule = "Use up to 40 letters, digits, dashes and underscores, such as `alice`."
        raise BusError("invalid", f"{text[:60]!r} cannot name a person.", rule)
    if name in RESERVED:
        raise BusError("invalid", f"`{name}` is reserved, so it cannot name a person.", "Use their own name.")
    return name


def os_user() -> str:
    """The OS user as a person's name, or `owner` where it gives none."""
    with suppress(BusError, KeyError, OSError):  # a container's user may have no name
        return person_name(re.sub(r"[^a-z0-9_]+", "-", getpass.getuser().lower()).strip("-_")[:40])
    return "owner"
