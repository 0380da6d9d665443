"""Erasing text for good."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from natsbus.protocol.limits import SEQ_MAX
from natsbus.protocol.ops import Op, Result, RoomRef, Timeout
from natsbus.protocol.views import AsCommand


class Redacted(Result):
    room: str
    seqs: list[int]  # the entry, and any that its command posted with the same reason
    erased: bool
    pending: bool  # the hub is still erasing it; `erasing` waits for that


class Redact(Op[Redacted], frozen=True):
    """Erase one entry's text and files. A marker stays under its seq."""

    verb = "redact"
    access = "person"
    must_own = "entry"
    writes = idempotent = destroys = True
    command = AsCommand("redact", "For the person", "redact ROOM 12", arguments="room seq", asks=True)

    room: RoomRef
    seq: Annotated[int, Meta(ge=1, le=SEQ_MAX, description="The entry to erase.")]


class DeletedUnread(Result):
    shared: bool  # the site may have conversations that the caller does not see
    more: bool = False  # time ran out, so ask again


class DeleteUnread(Op[DeletedUnread], frozen=True):
    """Delete other people's conversations that ended before some time, and do not count them."""

    verb = "delete_unread"
    access = "owner"
    writes = True

    ended_before: datetime
    dry_run: bool = False


class Erasures(Result):
    pending: int  # rooms that the hub is still erasing from


class Erasing(Op[Erasures], frozen=True):
    """Wait until the hub has erased all that was deleted or redacted."""

    verb = "erasing"
    access = "person"
    waits = True

    timeout: Timeout = 50
