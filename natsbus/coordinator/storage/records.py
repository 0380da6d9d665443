"""What is stored. Every record and value carries the format's version."""

from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from natsbus.protocol.entries import Entry, Presence
from natsbus.protocol.errors import BusError
from natsbus.protocol.seqs import Gaps
from natsbus.rules.change import Change, Facts
from natsbus.rules.events import EntryPosted, Event, RoomDeleted
from natsbus.rules.numbering import Numbering
from natsbus.rules.state import Room

FORMAT = 2


class Stored(Struct, frozen=True):
    format: int


S = TypeVar("S", bound=Stored)


class LogPosition(NamedTuple):
    """Where a record is: in the stream, and in its room's log, counting from 1."""

    position: int = 0
    number: int = 0


class Command(Struct, frozen=True):
    id: str
    events: list[Event]
    outcome: Any = None  # what its rule returned, for a retry

    def entries(self) -> list[Entry]:
        return [event.entry for event in self.events if isinstance(event, EntryPosted)]

    def facts(self) -> Facts:
        changes = (event for event in self.events if isinstance(event, Change))
        return {key: fact for change in changes for key, fact in change.facts().items()}


class Record(Stored, frozen=True, omit_defaults=True):
    """One message in the stream. Commands that waited for the same sync share it, each of them whole."""

    number: int
    previous: int  # the position of the room's record before it
    head: int  # the room's last seq after it
    commands: list[Command]
    checkpoint: Room | None = None  # the room before these commands, where the record before this was lost
    gaps: Gaps = ()  # the room's, so that a replay can tell skipped numbers from lost entries

    def events(self) -> list[Event]:
        return [event for command in self.commands for event in command.events]

    def entries(self) -> list[Entry]:
        return [entry for command in self.commands for entry in command.entries()]

    @property
    def first_seq(self) -> int:
        """The seq of its first entry or, if it has none, of the room's next."""
        return next((entry.seq for entry in self.entries()), self.head + 1)

    def facts(self) -> Facts:
        return {key: fact for command in self.commands for key, fact in command.facts().items()}

    def deletes_room(self) -> bool:
        return any(isinstance(event, RoomDeleted) for event in self.events())


class Versioned(Stored, frozen=True):
    position: int  # of the record that it reflects; a value is never replaced by an older one


class RoomValue(Versioned, frozen=True):
    number: int
    room: Room
    key: str = ""  # the room's, for an operator who looks for its other values
    last_fact: tuple[str, int] | None = None  # the key and position of the fact that was written last


class FactValue(Versioned, frozen=True):
    value: Any


class SeatValue(Struct, frozen=True):
    presence: Presence
    active_at: datetime
    cursor: int
    unread: int
    joined_at: datetime  # tells this member from an earlier one of the same name
    mark: int | None = None  # the agent-bus dialect's cursor
    handed: int = 0
    runner: bool = False
    unlisted: bool = False


class PresenceValue(Stored, frozen=True):
    head: int  # the room's last seq when `unread` was counted
    members: dict[str, SeatValue]


class SiteValue(Stored, frozen=True):
    numbering: Numbering = Numbering()
    restored: bool = False  # from a backup, and no coordinator has raised the floor since


class LeaseValue(Stored, frozen=True):
    holder: str
    host: str
    pid: int


def decode(data: bytes, shape: type[S]) -> S:
    try:
        value = msgspec.json.decode(data, type=shape)
    except msgspec.ValidationError:
        _check(msgspec.json.decode(data, type=Stored))
        raise
    _check(value)
    return value


def decode_unless_damaged(data: bytes, shape: type[S]) -> S | None:
    """Like `decode`, but give None for bytes that no natsbus wrote."""
    try:
        return decode(data, shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


class NewerFormat(BusError):
    pass


def _check(value: Stored) -> None:
    if value.format > FORMAT:
        problem = f"The store holds format {value.format}, and this natsbus reads up to {FORMAT}."
        raise NewerFormat(
            "unavailable", problem, "Upgrade natsbus. Nothing was changed.", cause="newer_format"
        )
