"""Subjects, and the envelope around an operation's arguments."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import PAGE_MAX, PAGE_MIN, REQUEST_BYTES, SEQ_MAX
from natsbus.protocol.names import AgentId

TOKEN = r"[a-z0-9][a-z0-9_-]{0,39}"  # a site's or a machine's name
HEARTBEAT = 2.0  # seconds between the empty replies that say a request is still being served

View = Literal["cli", "mcp", "python"]


class Request(Struct, frozen=True, omit_defaults=True):
    id: Annotated[str, Meta(min_length=1, max_length=64)]  # the same on every try
    args: Raw = Raw(b"{}")
    agent: AgentId | None = None  # without it, the name in `as` is the identity
    name: str = field(default="", name="as")  # the name that the caller gave, if any
    view: View = "python"  # how `next` spells a command
    page: Annotated[int, Meta(ge=PAGE_MIN, le=PAGE_MAX)] = PAGE_MAX
    age: Annotated[float, Meta(ge=0, le=1e9)] = 0  # seconds since a try that may have arrived
    # The `room` and `seen` of its last result there.
    handed: tuple[str, Annotated[int, Meta(ge=0, le=SEQ_MAX)]] | None = None
    qualify: bool = False  # write rooms as `room@site`
    room_prefix: bool = False  # the start of an id may name the room
    onlooker: bool = False  # this and the next four are explained in `client/traits.py`
    sliced: bool | None = None  # by default, in the view `mcp`
    joins_opened: bool = False
    stays_connected: bool = False
    wakeable: bool = False
    job: Annotated[str, Meta(max_length=40)] = ""  # tells apart the jobs that share a token
    # Of the caller's natsbus. Only a hub of 0.2 reads it, and tells a caller that gives none to upgrade.
    version: Annotated[str, Meta(max_length=40)] = ""


def check_request_size(data: bytes | bytearray) -> None:
    if len(data) > REQUEST_BYTES:
        raise BusError("too_large", f"A request holds at most {REQUEST_BYTES:,} bytes.", "Send less.")


def command_subject(to_site: str, from_site: str, machine: str, verb: str, *, owner: bool = False) -> str:
    """Only an owner's credential may publish the extra token, so the server proves that right too."""
    return f"natsbus.cmd.{to_site}.{from_site}.{machine}.{'owner.' if owner else ''}{verb}"


def inbox_prefix(site: str, machine: str) -> str:
    return f"_INBOX.{site}.{machine}"


def token(text: str, what: str) -> str:
    """A site's or a machine's name, which must be safe in a subject and in a path."""
    if not re.fullmatch(TOKEN, text.lower()):
        rule = "Use up to 40 letters, digits, dashes and underscores."
        raise BusError("invalid", f"{text[:60]!r} cannot name a {what}.", rule)
    return text.lower()


def split_room(reference: str) -> tuple[str, str]:
    """The room and the site, or "", in what someone typed or pasted."""
    room, at, site = reference.strip().removeprefix("/").partition("@")
    return room, token(site, "site") if at else ""
