"""Who a request comes from, names that may belong to a site, and making a safe name of any text."""

import re
from hashlib import sha256
from typing import NamedTuple, Self

from msgspec import Struct

_CONVERSATION_ID = re.compile(r".+-[0-9a-f]{8}-\d+(x[0-9a-f]{6})?")
_DATED_ID = re.compile(r".+-\d{8}-\d{4}(x[0-9a-f]{6})?")


class AgentId(Struct, frozen=True, omit_defaults=True):
    """The identity of the agent that sends a request. It is the same in every room, and under every alias."""

    name: str = ""  # empty for a caller that is no agent, such as the console
    fixed: bool = False  # someone chose the name, so a role's name never takes its place


class FullName(NamedTuple):
    """The name of a member, a machine or a room. It is written `name@site` outside its own site."""

    name: str
    site: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, site = text.partition("@")
        return cls(name, site)

    def __str__(self) -> str:
        return f"{self.name}@{self.site}" if self.site else self.name

    def seen_from(self, site: str) -> "FullName":
        """Leave out the site if it is this one."""
        return FullName(self.name) if self.site == site else self


def is_conversation_id(room_id: str) -> bool:
    """Whether an id has the form of a conversation's, for where nothing else is known of its room."""
    return bool(_CONVERSATION_ID.fullmatch(room_id)) and not _DATED_ID.fullmatch(room_id)


def slug(text: str, length: int = 40) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:length].strip("-")


def digest(*parts: object, length: int = 32) -> str:
    """Hex that differs wherever the parts do."""
    return sha256(
        "".join(f"{len(text)}:{text}" for text in map(str, parts)).encode(errors="replace")
    ).hexdigest()[:length]
