"""The start and the end of a room's life."""

import unicodedata
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import count

from msgspec import json
from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest, slug
from natsbus.protocol.ops.rooms import Open
from natsbus.protocol.text import some_of
from natsbus.rules.decision import Decision
from natsbus.rules.events import RoomDeleted, RoomOpened, StateChanged
from natsbus.rules.kinds import Kind
from natsbus.rules.names import checked_label
from natsbus.rules.numbering import Numbering
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.state import Room


def openings(
    op: Open, kinds: Mapping[str, Kind], site: str, numbering: Numbering, by: str, now: datetime
) -> Iterator[RoomOpened]:
    """The room under each id that it could have, in order; the first free one is taken.

    A topic's ids follow from its name, so two coordinators that open it at once race for one log.
    """
    kind = kinds.get(op.kind.strip().lower())
    if not kind:
        raise BusError("invalid", f"There is no kind of room called {op.kind!r}.", f"Use {some_of(kinds)}.")
    subject = checked_label(op.subject, "subject")
    if not subject:
        raise BusError("invalid", "The subject is empty.", "Say what the room is about.")
    if kind.named and ("@" in subject or subject.startswith("/")):
        raise BusError("invalid", "A topic's name cannot hold @ or start with /.", "Choose another name.")
    refuse_secrets(subject, json.encode(op.metadata).decode())
    kind = replace(kind, hard_cap=op.hard_cap or kind.hard_cap, soft_cap=op.soft_cap or kind.soft_cap)
    if op.soft_cap and kind.hard_cap and op.soft_cap > kind.hard_cap and not kind.roles:
        problem = f"The soft cap of {op.soft_cap} is above the hard cap of {kind.hard_cap}."
        raise BusError("invalid", problem, "Lower the soft cap, or raise the hard cap.")
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", subject) if not unicodedata.combining(c))
    stem = f"{slug(unaccented) or 'room'}-{now:%Y%m%d-%H%M}{numbering.salt_for_minute(now)}"
    for n in count(1):
        if kind.named:  # a restore may have undone a topic of this name, so the floor applies to it
            yield RoomOpened(
                digest(site, subject, numbering.salt, n, length=10), subject, kind, by, now, op.metadata
            )
        else:
            dated = stem if n == 1 else f"{stem}-{n}"
            yield RoomOpened(dated, subject, kind, by, now, op.metadata, above=numbering.floor)


def archive_due(room: Room, now: datetime, after: float) -> bool:
    if room.state == "archived" or room.questions or room.holds:
        return False
    if not room.ended and (room.kind.named or room.work.active or room.work.queued or room.work.needs_user):
        return False
    return now - (room.closed_at or room.active_at) >= timedelta(seconds=after)


def archive(decision: Decision, after: float) -> None:
    if archive_due(decision.room, decision.now, after):
        decision.emit(StateChanged("archived", decision.now, decision.room.reason))


def archived_early(room: Room, now: datetime, after: float) -> bool:
    """Whether it was archived as idle by a clock that ran ahead, and has been put right since."""
    if room.state != "archived" or room.deleted or not room.closed_at:
        return False
    idle_now, idle_then = ((moment - room.active_at).total_seconds() for moment in (now, room.closed_at))
    return 0 <= idle_now < after <= idle_then


def undo_early_archive(decision: Decision, after: float) -> None:
    room = decision.room
    if archived_early(room, decision.now, after):
        decision.emit(StateChanged("paused" if room.reason else "open", decision.now, room.reason))


def delete(decision: Decision, *, unerased: bool = False) -> None:
    blank = RoomOpened(decision.room.id, "", Kind("deleted"), decision.room.opened_by, decision.now)
    decision.events.append(blank)
    decision.room = blank.room()
    decision.emit(RoomDeleted(unerased=unerased))
