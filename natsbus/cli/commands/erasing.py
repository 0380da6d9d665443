"""Deleting a room and redacting an entry."""

from typing import TypeVar

from natsbus.cli import output
from natsbus.cli.declare import action
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import is_conversation_id
from natsbus.protocol.ops.erasing import Erasing, Redact, Redacted
from natsbus.protocol.ops.overview import Status
from natsbus.protocol.ops.rooms import Delete, Deleted
from natsbus.protocol.seqs import count_between
from natsbus.protocol.wire import split_room

R = TypeVar("R", Deleted, Redacted)


@action("delete")
async def _delete(session: Session, op: Delete) -> Deleted:
    session.require_whole_ids()
    try:
        room = await session.call(Status(op.room))
        op, what = Delete(room.room), f"and its {count_between(0, room.head, room.gaps)} entries"
    except BusError as error:  # it may be other people's conversation, which an owner can delete unread
        if error.code != "room_not_found" or not is_conversation_id(split_room(op.room)[0]):
            raise
        what = "unread, if it exists,"
    session.confirm(f"delete {op.room} {what} for good")
    return await _when_erased(session, await session.call(op), op.destination)


@action("redact")
async def _redact(session: Session, op: Redact) -> Redacted:
    session.require_whole_ids()
    room = await session.call(Status(op.room))
    session.confirm(f"erase entry {op.seq} of {room.room} for good")
    return await _when_erased(session, await session.call(Redact(room.room, op.seq)), op.destination)


async def _when_erased(session: Session, result: R, site: str) -> R:
    """Wait for the rest of a long erasure."""
    while result.pending:
        output.note("Still erasing. The hub finishes by itself if you stop waiting.")
        if not (erasures := await session.bus.call(Erasing(), site)).pending:
            result.pending = False
            result.erased = True
            result.next = erasures.next
    return result
