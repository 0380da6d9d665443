"""Deleting a room and redacting an entry. Both erase."""

import asyncio
from datetime import UTC
from functools import partial
from time import monotonic

import structlog

from natsbus.coordinator.erasing.eraser import Eraser
from natsbus.coordinator.gate.access import Call, RoomAccess, handler, if_gone
from natsbus.coordinator.gate.unseen import unseen_rooms
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import erasing as ops
from natsbus.protocol.ops.rooms import Delete, Deleted
from natsbus.protocol.text import some_of
from natsbus.protocol.wire import split_room
from natsbus.rules import lifecycle

ANSWER_SECONDS = 10  # after which a result says that the erasing goes on, since a client gives up at 17
DELETES_AT_ONCE = 16
NOT_ERASED = "It is deleted, but its text may stay in the hub's files."
DISK_TOO_FULL = "The hub's disk is too full to erase."
OUT_OF_REACH = (
    "Copies that are out of the hub's reach stay: in earlier backups, fetched files, packets in "
    "repositories, and agents that have read it."
)

log = structlog.get_logger()


@handler
async def delete(access: RoomAccess, op: Delete) -> Deleted:
    """A hub that has no space to erase still deletes, since that is how a full disk is freed."""
    call = access.call
    eraser = call.services[Eraser]
    lacks_space, key = eraser.lacks_space(), access.room.key
    await access.commit(partial(lifecycle.delete, unerased=lacks_space))
    # The log cannot be erased, so it names a room by its key, which says nothing of its subject.
    log.info("erased", by=call.person, on=call.machine, room=key)
    if not lacks_space:
        return await _deleted(call, access.ref, access.id)
    await eraser.drop_records(access.id)
    await call.files.erase_room(access.id)
    await eraser.purge_index()
    return Deleted(access.ref, erased=False, next=f"{NOT_ERASED} {DISK_TOO_FULL}")


@handler
async def delete_unread(call: Call, op: ops.DeleteUnread) -> ops.DeletedUnread:
    cutoff, until = op.ended_before.astimezone(UTC), monotonic() + ANSWER_SECONDS / 2

    def has_ended(access: RoomAccess) -> bool:
        return bool(access.room.closed_at and access.room.closed_at < cutoff)

    async def delete_if_ended(access: RoomAccess) -> None:
        if has_ended(access):  # it may have been reopened or deleted meanwhile
            try:
                await delete(access, Delete(access.id))
            except BusError as error:
                if error.code != "room_not_found":
                    raise

    ended = [] if op.dry_run else list(filter(has_ended, unseen_rooms(call)))
    for start in range(0, len(ended), DELETES_AT_ONCE):
        if monotonic() > until:
            return ops.DeletedUnread(shared=True, more=True, next="Ask again to go on.")
        await asyncio.gather(*map(delete_if_ended, ended[start : start + DELETES_AT_ONCE]))
    step = "Nothing was deleted." if op.dry_run else f"Any that there were are deleted. {OUT_OF_REACH}"
    return ops.DeletedUnread(shared=not call.has_whole_site, next=step)


@if_gone
async def deleted_already(call: Call, op: Delete) -> Deleted:
    name, eraser = split_room(op.room)[0], call.services[Eraser]
    room = eraser.deleted_room(name)
    if not (room and room.unerased):
        return await _deleted(call, op.room, *([name] if room else []))
    await eraser.drop_records(name)  # the first try may have ended before this
    return Deleted(op.room, erased=False, next=NOT_ERASED)


async def _deleted(call: Call, ref: str, *rooms: str) -> Deleted:
    erased = not await call.services[Eraser].wait(ANSWER_SECONDS, lambda room: room in rooms or not rooms)
    return Deleted(ref, erased=erased, pending=not erased, next=_outcome(call, erased=erased))


@handler
async def redact(access: RoomAccess, op: ops.Redact) -> ops.Redacted:
    call = access.call
    if not access.room.has_entry(op.seq):
        raise BusError("invalid", f"There is no entry {op.seq}.", f"{access.hint('recap')} shows the seqs.")
    eraser = call.services[Eraser]
    if eraser.lacks_space():
        step = "Nothing was changed. Free some space on the hub, and try again."
        raise BusError("unavailable", DISK_TOO_FULL, step, cause="disk_full")
    key = access.room.key
    seqs = await eraser.redact(access.id, op.seq)
    log.info("erased", by=call.person, on=call.machine, room=key, seqs=seqs[access.id])
    erased = not await eraser.wait(ANSWER_SECONDS, lambda room: room in seqs)
    step = _outcome(call, erased=erased)
    if others := [room for room in seqs if room != access.id]:
        step = f"The same packet is redacted in {some_of(others, 5)}. {step}"
    return ops.Redacted(access.ref, seqs[access.id], erased=erased, pending=not erased, next=step)


@handler
async def erasing(call: Call, op: ops.Erasing) -> ops.Erasures:
    eraser = call.services[Eraser]

    def concerns_caller(room: str) -> bool:
        return call.is_owner if eraser.deleted_room(room) else bool(call.room_with_id(room))

    while True:
        pending = await eraser.wait(min(1, call.deadline - monotonic()), concerns_caller)
        if not pending or call.waiter.ended or monotonic() >= call.deadline:
            return ops.Erasures(pending, next=_outcome(call, erased=not pending))


def _outcome(call: Call, *, erased: bool) -> str:
    if not erased:
        return f"The hub is still erasing it, and will finish by itself. {OUT_OF_REACH}"
    if call.settings.replicas > 1:
        return f"It is gone, and within ten minutes from the files of each running node. {OUT_OF_REACH}"
    return f"It is gone. {OUT_OF_REACH}"
