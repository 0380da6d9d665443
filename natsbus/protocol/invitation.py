"""The one line that carries an invite or a token."""

import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from natsbus.protocol.errors import BusError
from natsbus.protocol.wire import TOKEN

Kind = Literal["invite", "link", "token"]
Name = Annotated[str, Meta(pattern=rf"\A{TOKEN}\Z")]

FORMAT = 1
MAX_BYTES = 16384
USES = {
    "invite": ("an invite for a machine", "Give it to `natsbus enroll`."),
    "link": ("an invite for a site", "Give it to `natsbus link join`."),
    "token": ("a token for jobs", "Put it in NATSBUS_TOKEN."),
}


class Invitation(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    site: Name
    name: Name  # of the machine, the site or the token
    id: Name  # the machine name that an invite connects under, which no real machine can have
    urls: Annotated[tuple[str, ...], Meta(min_length=1)]
    expires_at: datetime
    ca: str
    jwt: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_.=-]+\Z")]
    seed: Annotated[str, Meta(pattern=r"\ASU[A-D][A-Z2-7]{55}\Z")]
    guest: bool = False  # a token that has only some rooms

    def __repr__(self) -> str:
        return f"<Invitation for {self.name}>"  # the rest is secret

    def line(self, kind: Kind) -> str:
        packed = urlsafe_b64encode(zlib.compress(msgspec.json.encode(self), 9))
        return f"natsbus-{kind}-{packed.decode().rstrip('=')}"


def read_invitation(text: str, kind: Kind) -> Invitation:
    """Parse a line, which may have been wrapped, quoted or pasted with the words around it."""
    what = "NATSBUS_TOKEN" if kind == "token" else "The invite"
    again = f"Give the whole line that starts with natsbus-{kind}-."
    found = re.search(r"natsbus-(invite|link|token)-([\w-]+)", "".join(text.split()), re.ASCII)
    if not found:
        raise BusError(
            "invalid", f"{what} holds no token." if kind == "token" else "That is not an invite.", again
        )
    if found[1] != kind:
        meant, use = USES[found[1]]
        raise BusError("invalid", f"That is {meant}, not {USES[kind][0]}.", use)
    try:
        unpacker = zlib.decompressobj()
        data = unpacker.decompress(urlsafe_b64decode(found[2] + "A" * (-len(found[2]) % 4)), MAX_BYTES)
        if not unpacker.eof:
            raise ValueError
        if msgspec.json.decode(data, type=dict).get("format") != FORMAT:
            raise BusError("invalid", f"{what} was made by a newer natsbus.", "Upgrade natsbus here.")
        return msgspec.json.decode(data, type=Invitation)
    except (ValueError, RecursionError, zlib.error):
        raise BusError("invalid", f"{what} is cut short or damaged.", again) from None
