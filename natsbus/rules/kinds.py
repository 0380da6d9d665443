"""Kinds of room and teams, which are data."""

import re
import tomllib
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from natsbus.protocol import limits
from natsbus.protocol.entries import PERSON, SYSTEM
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Note
from natsbus.protocol.ops.teams import ANY_ROLE

HANDOFFS_SOFT_CAP = 20


class Role(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    priority: int = 100  # the lowest number is served first
    instructions: Note = ""


class Kind(Struct, frozen=True, omit_defaults=True):
    name: str
    description: Note = ""
    hard_cap: Annotated[int, Meta(ge=1, le=limits.CAP_MAX)] | None = None
    soft_cap: Annotated[int, Meta(ge=2, le=limits.CAP_MAX)] | None = None
    guarded: bool = False
    named: bool = False  # found by its subject, and never archived while it is open
    closes_by: Literal["consensus", "member", "person"] = "person"
    entry: str = ""
    roles: Annotated[dict[str, Role], Meta(max_length=limits.ROLES)] = {}

    @property
    def read_whole(self) -> bool:
        """Whether a new member reads from the start: it will vote on all that was said."""
        return self.closes_by == "consensus"

    def ranked_roles(self) -> list[str]:
        return sorted(self.roles, key=lambda role: self.roles[role].priority)


def parse_kinds(data: bytes, source: str) -> dict[str, Kind]:
    """The kinds that one TOML file defines. Names and keys ignore case."""
    try:
        tables = _folded(tomllib.loads(data.decode("utf-8-sig")))
        return {name: _kind(name, table) for name, table in tables.items()}
    except (ValueError, msgspec.ValidationError) as error:
        raise BusError("invalid", f"{source} does not define teams: {error}.", "Correct the file.") from None


def _folded(table: dict[str, Any]) -> dict[str, Any]:
    folded = {key.strip().lower(): _folded(v) if isinstance(v, dict) else v for key, v in table.items()}
    if len(folded) < len(table):
        raise ValueError(f"two of {', '.join(table)} differ only in case")
    return folded


def _kind(name: str, table: object) -> Kind:
    if not isinstance(table, dict):
        raise ValueError(f"`{name}` must be a table, such as [{name}]")
    if unknown := table.keys() - set(Kind.__struct_fields__):
        raise ValueError(f"`{name}` has the unknown field `{min(unknown)}`")
    kind = msgspec.convert(table | {"name": name}, Kind, strict=False)
    if not kind.roles:
        return kind
    for role in kind.roles:
        if role in (PERSON, SYSTEM, ANY_ROLE) or not re.fullmatch(r"\w[\w -]{0,39}", role):
            raise ValueError(f"{role!r} cannot name a role")
    entry = kind.entry.strip().lower() or kind.ranked_roles()[0]
    if entry not in kind.roles:
        raise ValueError(f"the entry role {entry!r} is not one of {', '.join(kind.roles)}")
    return msgspec.structs.replace(kind, entry=entry, soft_cap=kind.soft_cap or HANDOFFS_SOFT_CAP)
