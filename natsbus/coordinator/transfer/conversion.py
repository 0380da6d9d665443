"""Turning a dump of any format into the messages of a new store in today's.

A new stream numbers its messages from 1 with no holes, so all that names a position is rewritten. Deleted
rooms are left out, and a redacted record's copy takes the record's own place.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from heapq import merge
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec import MsgspecError, Raw, json
from msgspec.structs import replace

from natsbus.coordinator.storage.agents import Listing, key_of
from natsbus.coordinator.storage.layout import (
    AGENTS,
    FACTS,
    PRESENCE,
    ROOMS,
    STREAM,
    Message,
    bucket,
    copy_subject,
    room_of,
    room_subject,
)
from natsbus.coordinator.storage.objects import FILES_STREAM, ObjectInfo, upload_id
from natsbus.coordinator.storage.records import (
    FORMAT,
    FactValue,
    Record,
    RoomValue,
    SiteValue,
    Stored,
    decode_unless_damaged,
)
from natsbus.coordinator.storage.replay import replayed
from natsbus.coordinator.transfer.dump import LATE_COPIES, CountsDiffer, Dump
from natsbus.coordinator.transfer.survey import LogSurvey
from natsbus.rules import attachments
from natsbus.rules.conversations import KIND
from natsbus.rules.events import Event, FactNoted, MemberJoined, RoomOpened

NOWHERE = 2**62  # the position of a file's chunk that was lost

_CONVERSATION_FLAG = b'"ends_when_quiet":true'  # in a kind, where format 1 did not store who is in one

Converted = Iterator[tuple[str, bytes]]  # subjects and their data, in order

_decode_fields = json.Decoder(dict[str, Raw]).decode


class Conversion:
    """Making one reads the whole dump's log, so do that in a thread."""

    def __init__(self, dump: Dump, *, restored: bool) -> None:
        self._dump = dump
        self._survey = LogSurvey()
        self._values: dict[str, RoomValue] = {}  # by room
        self._keys: dict[str, str] = {}  # by room
        self._uploads: dict[str, Any] = {}  # the facts that tie an upload to its entry
        self._read_values()
        self._read_log()
        self._positions = {room: self._survey.positions(room) for room in dump.contents.records}
        for room, expected in dump.contents.records.items():
            if len(self._positions[room]) != expected:
                raise CountsDiffer(f"the records of {room}", len(self._positions[room]), expected)
        self._all_positions = sorted(chain.from_iterable(self._positions.values()))
        # Format 1 has a room's id where format 2 has its key.
        self._room_in_key = {name: room for room, key in self._keys.items() for name in (room, key)}
        self.site = self._site_value(restored=restored)

    @property
    def size(self) -> int:
        """About how many messages it gives."""
        return sum(self._dump.contents.messages.values())

    def streams(self) -> dict[str, Converted]:
        """Each stream's messages. In the log they follow the site's value."""
        streams = {
            STREAM: self._log(),
            f"KV_{ROOMS}": self._room_values(),
            f"KV_{FACTS}": self._keyed_by_room(FACTS, self._fact),
            f"KV_{PRESENCE}": self._keyed_by_room(PRESENCE, lambda _, data: _with_fields(data)),
            f"KV_{AGENTS}": self._listings(),
        }
        if FILES_STREAM in self._dump.contents.messages:
            streams[FILES_STREAM] = self._files()
        return streams

    # Surveying

    def _read_values(self) -> None:
        for room, data in self._latest(ROOMS).items():
            value = decode_unless_damaged(data, RoomValue)
            if value and room in self._dump.contents.records:
                if _CONVERSATION_FLAG in data and value.room.kind.name == KIND.name:
                    between = _between(value.room.subject, value.room.members)
                    value = replace(value, room=replace(value.room, between=between))
                self._values[room] = value
                self._keys[room] = value.room.key

    def _read_log(self) -> None:
        for message in chain(self._dump.messages(STREAM), self._dump.messages(LATE_COPIES)):
            self._survey.add(message)
            room = room_of(message.subject).partition("=")[0]
            is_needed = room not in self._keys or b'"upload.' in message.data
            if room in self._dump.contents.records and is_needed:
                self._note_record(room, message)

    def _note_record(self, room: str, message: Message) -> None:
        if not (record := decode_unless_damaged(message.data, Record)):
            return
        if room not in self._keys:
            self._keys[room] = replayed(room, None, record).key
        facts = record.facts()
        # A copy repeats what its record noted, and so must not undo what a later record did.
        is_copy = "=" in message.subject
        self._uploads |= {key: facts[key] for key in facts if not (is_copy and key in self._uploads)}

    def _site_value(self, *, restored: bool) -> SiteValue:
        stored = self._survey.site and decode_unless_damaged(self._survey.site.data, SiteValue)
        site = stored or SiteValue(FORMAT)
        numbering = (
            site.numbering.after_deletion(datetime.now(UTC)) if self._survey.deleted else site.numbering
        )
        return SiteValue(FORMAT, numbering, restored or site.restored)

    def _latest(self, name: str) -> dict[str, bytes]:
        """A bucket's values by key, in the order in which they were written."""
        latest = {each.subject: each for each in self._dump.messages(f"KV_{name}")}
        in_order = sorted(latest.values(), key=attrgetter("position"))
        return {each.subject.split(".", 2)[2]: each.data for each in in_order}

    def _moved(self, room: str, position: int) -> int:
        """The new position of the room's last record at or before an old position, or 0."""
        own = self._positions[room]
        index = bisect_right(own, position)
        return bisect_right(self._all_positions, own[index - 1]) + 1 if index else 0

    # The log

    def _log(self) -> Converted:
        originals = (each for each in self._dump.messages(STREAM) if room_of(each.subject) in self._positions)
        stand_ins, unfinished = self._redactions()
        for message in merge(originals, stand_ins, key=attrgetter("position")):
            yield message.subject, self._record(message)
        for copy in unfinished:
            room = room_of(copy.subject)
            yield copy_subject(room, self._moved(room, copy.position)), self._record(copy)

    def _redactions(self) -> tuple[list[Message], list[Message]]:
        """The copies that stand in for erased records, and those whose redaction a coordinator must finish.

        Each is given under the subject and the position of the record that it replaces.
        """
        stand_ins, unfinished = [], []
        for room, positions in self._positions.items():
            by_position = self._survey.copies.get(room, {})
            originals = set(self._survey.originals[room]) if by_position else set()
            for position, copies in by_position.items():
                if position not in originals:
                    stand_ins.append(Message(room_subject(room), position, copies[0].data))
                if position in originals or len(copies) > 1 or copies[-1].position > positions[-1]:
                    unfinished.append(Message(room_subject(room), position, copies[-1].data))
        return sorted(stand_ins, key=attrgetter("position")), unfinished

    def _record(self, message: Message) -> bytes:
        data = message.data
        may_change = b'"digest"' in data or _CONVERSATION_FLAG in data
        if may_change and (record := decode_unless_damaged(data, Record)) and record.format == 1:
            commands = [replace(each, events=_converted(each.events)) for each in record.commands]
            data = json.encode(replace(record, commands=commands))
        previous = self._moved(room_of(message.subject), message.position - 1)
        return _with_fields(data, previous=previous) or data  # bytes that are no record keep their place

    # The buckets

    def _room_values(self) -> Converted:
        for room, value in self._values.items():
            last_fact = value.last_fact and (value.last_fact[0], self._moved(room, value.last_fact[1]))
            position = self._moved(room, value.position)
            moved = RoomValue(FORMAT, position, value.number, value.room, value.room.key, last_fact)
            yield bucket(ROOMS, room)[1], json.encode(moved)

    def _keyed_by_room(self, name: str, convert: Callable[[str, bytes], bytes | None]) -> Converted:
        """A damaged value is kept, since that is how a coordinator knows to make it again."""
        for key, data in self._latest(name).items():
            first, dot, rest = key.partition(".")
            if room := self._room_in_key.get(first):
                yield bucket(name, self._keys[room] + dot + rest)[1], convert(room, data) or data

    def _fact(self, room: str, data: bytes) -> bytes | None:
        if not (fact := decode_unless_damaged(data, FactValue)):
            return None
        value = _bare(fact.value) if fact.format == 1 else fact.value
        return json.encode(FactValue(FORMAT, self._moved(room, fact.position), value))

    def _listings(self) -> Converted:
        """Format 1 has a listing under its name alone, which two people could not both use."""
        for key, data in self._latest(AGENTS).items():
            listing = decode_unless_damaged(data, Listing)
            if converted := _with_fields(data):
                yield bucket(AGENTS, key_of(listing) if listing else key)[1], converted

    # The files

    def _files(self) -> Converted:
        """The chunks, and then each object's latest information. An upload that no entry has is left out."""
        moved: dict[int, int] = {}
        infos: dict[str, bytes] = {}
        for message in self._dump.messages(FILES_STREAM):
            _, _, kind, name = message.subject.split(".", 3)
            if kind != "C":
                infos[message.subject] = message.data
            elif self._is_kept(name):
                moved[message.position] = len(moved) + 1
                yield message.subject, message.data
        for subject, data in infos.items():
            try:
                info = json.decode(data, type=ObjectInfo)
            except MsgspecError:  # an object that an operator put there
                yield subject, data
                continue
            if self._is_kept(info.name):
                positions = " ".join(str(moved.get(old, NOWHERE)) for old in info.positions)
                yield (
                    subject,
                    json.encode(replace(info, metadata=replace(info.metadata, positions=positions))),
                )

    def _is_kept(self, name: str) -> bool:
        """Whether an entry has this object, or natsbus did not store it."""
        upload = upload_id(name)
        return not upload or bool(self._uploads.get(attachments.entry_of(upload)))


def _with_fields(data: bytes, **numbers: int) -> bytes | None:
    """A stored value in today's format, with these fields changed. None if it is damaged."""
    if not decode_unless_damaged(data, Stored):
        return None
    return json.encode({**_decode_fields(data), "format": FORMAT, **numbers})


def _converted(events: list[Event]) -> list[Event]:
    """A command's events of format 1, in today's."""
    joined = [event.member.name for event in events if isinstance(event, MemberJoined)]

    def converted(event: Event) -> Event:
        if isinstance(event, RoomOpened) and event.kind.name == KIND.name:
            return replace(event, between=_between(event.subject, joined))
        return replace(event, value=_bare(event.value)) if isinstance(event, FactNoted) else event

    return list(map(converted, events))


def _between(subject: str, members: Iterable[str]) -> tuple[str, str]:
    """The two of a conversation called "A and B". A name may hold " and ", so the members are tried first."""
    asked = [name for name in members if subject.endswith(f" and {name}")]
    agent = max(asked, key=len, default=subject.rpartition(" and ")[2])
    return subject.removesuffix(f" and {agent}"), agent


def _bare(fact: Any) -> Any:
    """A fact without the digest of a text that format 1 kept in it, against which a guess could be tested."""
    return {name: fact[name] for name in fact if name != "digest"} if isinstance(fact, dict) else fact
