"""Erasing a redacted entry from the store. The work may be interrupted anywhere and done again."""

from collections.abc import AsyncIterator, Collection
from functools import partial

import msgspec
from msgspec.structs import replace

from natsbus.coordinator.files.store import FileStore
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.storage.erase import erase_all
from natsbus.coordinator.storage.layout import STREAM, copy_subject
from natsbus.coordinator.storage.log_reader import copy_of, original_at, read_records
from natsbus.coordinator.storage.records import Record
from natsbus.protocol.errors import BusError
from natsbus.rules import attachments, declining, holds, packets, redaction
from natsbus.rules.repeats import ErasedText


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


async def carried_copies(rooms: RoomRegistry, live: LiveRoom, seq: int) -> list[tuple[str, int]]:
    """The rooms and seqs of a packet in the other topics of this name. Reopening one carries its packets."""
    entry = await live.entry(seq)
    if not (entry.kind == "packet" and live.room.kind.named):
        return []
    key = packets.id_fact(packets.stored_packet(entry).packet_id)
    return [
        (other.id, msgspec.convert(fact, packets.PacketFact).seq)
        for other in rooms.topics(live.room.subject)
        if other is not live and (fact := await other.log.facts.get(key))
    ]


async def held_copies(live: LiveRoom, seq: int) -> list[tuple[str, int]]:
    """The other entries that repeat an ask which was held. What is still held of it is withdrawn first."""
    original = await live.log.facts.get(holds.original_of(seq)) or seq

    async def versions() -> list[int]:
        return [original, *(await live.log.facts.get(holds.copies_of(original)) or ())]

    for each in await versions():
        if live.room.hold_at(each):
            await live.apply(partial(declining.decline, seq=each, how="is withdrawn, since it was redacted."))
    return [(live.id, each) for each in await versions() if each != seq]


async def finish_redactions(rooms: RoomRegistry, live: LiveRoom, due: set[int]) -> None:
    """Make the latest copy of the record at each of these positions the only one.

    A position leaves the set once it is done, and those of records that repeat erased text join it.
    """
    while due and not live.room.deleted:
        position = min(due)
        await _finish(rooms, live, position, due)
        due.remove(position)


async def _finish(rooms: RoomRegistry, live: LiveRoom, position: int, due: set[int]) -> None:
    """The original is erased last, since it holds the text to look for, and tells a later term to go on."""
    copy = await copy_of(rooms.store, live.id, position)
    if not (copy and copy.record):
        return
    erased, reasons = _taken_from(await _versions(rooms, live, position), copy.record)
    rooms.entries.replace(live.id, copy.record, position, copy.size)
    live.redactions = live.log.length + 1
    end = live.log.end.position
    await _commit(rooms, live, copy.record, erased, reasons)
    if live.room.deleted:
        return
    if erased or reasons:
        through = min(end, live.log.end.position - 1)  # the last record must stay
        async for other, bare in _bare_records(rooms, live, through, erased, reasons):
            due.add(other)
            await _write_copy(rooms, live, other, msgspec.json.encode(bare))
        await live.log.erase_earlier_values()
        await rooms.directory.erase_repeats(erased)
    await _erase_replaced(rooms, live, position)
    rooms.entries.replace(live.id, copy.record, position, copy.size)  # the original may have been read again


async def _versions(rooms: RoomRegistry, live: LiveRoom, position: int) -> list[Record]:
    """A record, unless it has been erased, and each copy of it."""
    versions = [await original_at(rooms.store, live.id, position)]
    async for message in rooms.store.read(STREAM, copy_subject(live.id, position)):
        versions.append(msgspec.json.decode(message.data, type=Record))
    return [each for each in versions if each]


def _taken_from(versions: list[Record], copy: Record) -> tuple[ErasedText, set[str]]:
    """The text of the entries that a copy redacts, and the reasons for a pause or a close that it drops."""
    seqs = {entry.seq for entry in copy.entries() if entry.redacted}
    entries = [entry for each in versions for entry in each.entries() if entry.seq in seqs]
    reasons = {reason for each in versions for reason in redaction.reasons_in(each.events())}
    erased = ErasedText(text for entry in entries for text in redaction.texts_of(entry))
    return erased, reasons - redaction.reasons_in(copy.events())


async def _commit(
    rooms: RoomRegistry, live: LiveRoom, copy: Record, erased: ErasedText, reasons: set[str]
) -> None:
    """Note the redaction in the log, and erase the entries' files.

    This also makes sure that the record is not the log's last, which no reader could find once erased.
    """
    files = rooms.services[FileStore]
    seqs = [entry.seq for entry in copy.entries() if entry.redacted]
    # The record names the uploads even after the commit, so a second try finds them too.
    uploads = [upload for seq in seqs if (upload := copy.facts().get(attachments.upload_of(seq)))]
    for upload in uploads:
        await files.unsettle(upload)
    await live.apply(partial(redaction.note_redaction, seqs=seqs, erased=erased, reasons=reasons))
    await files.erase_detached(*uploads)


async def _bare_records(
    rooms: RoomRegistry, live: LiveRoom, through: int, erased: ErasedText, reasons: Collection[str]
) -> AsyncIterator[tuple[int, Record]]:
    """Each record that repeats erased text outside its entries, by position, and without that text."""
    async for position, record, _ in read_records(rooms.store, live.id):
        if not record or position > through or _without(record, erased, reasons) == record:
            continue
        copy = await copy_of(rooms.store, live.id, position)  # another redaction may have begun there
        latest = (copy and copy.record) or record
        if (bare := _without(latest, erased, reasons)) != latest:
            yield position, bare


def _without(record: Record, erased: ErasedText, reasons: Collection[str]) -> Record:
    """A reason goes only where it has no entry of its own, as in an archiving or a checkpoint."""
    commands = []
    for command in record.commands:
        events = redaction.without_repeats(command.events, erased)
        if not command.entries():
            events = redaction.without_reasons(events, reasons)
        commands.append(replace(command, events=events))
    checkpoint = record.checkpoint and redaction.bare_room(record.checkpoint, erased, reasons)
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
        await erase_all(store, STREAM, subject, before=latest.position)
