"""Erasing a redacted entry from the store. The work may be interrupted anywhere and done again."""

from collections.abc import Collection
from functools import partial

import msgspec
from msgspec.structs import replace

from natsbus.coordinator.files.store import FileStore
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.storage.layout import STREAM, copy_subject
from natsbus.coordinator.storage.log_reader import copy_of, original_at, read_records
from natsbus.coordinator.storage.records import Record
from natsbus.protocol.errors import BusError
from natsbus.rules import attachments, redaction


async def begin_redaction(rooms: RoomRegistry, live: LiveRoom, seq: int) -> tuple[int, list[int]]:
    """Store the copy that will replace an entry's record. From then on the redaction finishes by itself.

    Gives the record's position, and the seqs of the entries that this redacts.
    """
    position = (await rooms.entries.get(live.id, seq)).position
    copy = await copy_of(rooms.store, live.id, position)
    record = copy.record if copy else await original_at(rooms.store, live.id, position)
    if not record or not record.first_seq <= seq <= record.head:
        problem = f"The record of entry {seq} is damaged, so the hub can neither read nor erase it."
        raise BusError("conflict", problem, "Nothing was changed.", cause="damaged")
    commands = [replace(each, events=redaction.redacted(each.events, seq)) for each in record.commands]
    marked = replace(record, commands=commands)
    if marked != record:
        await _write_copy(rooms, live, position, msgspec.json.encode(marked))
    pairs = zip(record.entries(), marked.entries(), strict=True)
    return position, [after.seq for before, after in pairs if after.seq == seq or after != before]


async def is_unfinished(rooms: RoomRegistry, room: str, position: int) -> bool:
    """Whether the store still has something that the latest copy of this record replaces."""
    store = rooms.store
    earlier_copies = await store.count(STREAM, copy_subject(room, position)) > 1
    return earlier_copies or bool(await original_at(store, room, position))


async def finish_redaction(rooms: RoomRegistry, live: LiveRoom, position: int) -> None:
    """Make a record's latest copy the only one.

    The original is erased last, since a later term takes it as the sign of an unfinished redaction.
    """
    store = rooms.store
    copy = await copy_of(store, live.id, position)
    if not (copy and copy.record):
        return
    reasons = await _earlier_reasons(rooms, live, position) - redaction.reasons_in(copy.record.events())
    rooms.entries.replace(live.id, copy.record, position, copy.size)
    live.redactions = live.log.length + 1
    await _commit(rooms, live, copy.record, reasons)
    if live.room.deleted:
        return
    if reasons:
        await _drop_repeated_reasons(rooms, live, position, reasons)
        await live.log.erase_earlier_values()
    await _erase_replaced(rooms, live, position)
    rooms.entries.replace(live.id, copy.record, position, copy.size)  # the original may have been read again


async def _earlier_reasons(rooms: RoomRegistry, live: LiveRoom, position: int) -> set[str]:
    """The reasons in a record and in any copy of it."""
    versions = [await original_at(rooms.store, live.id, position)]
    async for message in rooms.store.read(STREAM, copy_subject(live.id, position)):
        versions.append(msgspec.json.decode(message.data, type=Record))
    return {reason for each in versions if each for reason in redaction.reasons_in(each.events())}


async def _commit(rooms: RoomRegistry, live: LiveRoom, copy: Record, reasons: set[str]) -> None:
    """Note the redaction in the log, and erase the entries' files.

    This also makes sure that the record is not the log's last, which no reader could find once erased.
    """
    files = rooms.services[FileStore]
    seqs = [entry.seq for entry in copy.entries() if entry.redacted]
    # The record names the uploads even after the commit, so a second try finds them too.
    uploads = [upload for seq in seqs if (upload := copy.facts().get(attachments.upload_of(seq)))]
    for upload in uploads:
        await files.unsettle(upload)
    await live.apply(partial(redaction.note_redaction, seqs=seqs, reasons=reasons))
    await files.erase_detached(*uploads)


async def _drop_repeated_reasons(
    rooms: RoomRegistry, live: LiveRoom, after: int, reasons: Collection[str]
) -> None:
    """Replace each later record that repeats a reason with no entry, as an archiving or a checkpoint does."""
    replaced = []
    async for position, record, _ in read_records(rooms.store, live.id, after + 1):
        if record and position != live.log.end.position and (bare := _without(record, reasons)) != record:
            await _write_copy(rooms, live, position, msgspec.json.encode(bare))
            replaced.append(position)
    for position in replaced:
        await _erase_replaced(rooms, live, position)


def _without(record: Record, reasons: Collection[str]) -> Record:
    commands = [
        each if each.entries() else replace(each, events=redaction.without_reasons(each.events, reasons))
        for each in record.commands
    ]
    checkpoint = record.checkpoint
    if checkpoint and checkpoint.reason in reasons:
        checkpoint = replace(checkpoint, reason="")
    return replace(record, commands=commands, checkpoint=checkpoint)


async def _write_copy(rooms: RoomRegistry, live: LiveRoom, position: int, data: bytes) -> None:
    rooms.copies.setdefault(live.id, set()).add(position)
    await rooms.store.write(copy_subject(live.id, position), data)


async def _erase_replaced(rooms: RoomRegistry, live: LiveRoom, position: int) -> None:
    store = rooms.store
    subject = copy_subject(live.id, position)
    if latest := await store.last(STREAM, subject):
        if await original_at(store, live.id, position):
            await store.erase(STREAM, position)
        await store.erase_all(STREAM, subject, before=latest.position)
