"""A room's log, which is the commit point: decide, append with a compare-and-set, apply."""

import asyncio
from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any

import msgspec
from msgspec.structs import replace

from natsbus.coordinator.storage import dedup
from natsbus.coordinator.storage.erase import erase_all
from natsbus.coordinator.storage.facts import RoomFacts, put_newer
from natsbus.coordinator.storage.jetstream import (
    ROOMS,
    Conflict,
    Store,
    StoreError,
    bucket,
    room_subject,
)
from natsbus.coordinator.storage.log_reader import last_record, read_records
from natsbus.coordinator.storage.records import (
    FORMAT,
    Command,
    LogPosition,
    Record,
    RoomValue,
)
from natsbus.coordinator.storage.replay import describe_loss, replayed
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.rules.change import Facts
from natsbus.rules.decision import EntryNeeded, FactNeeded, entry_key
from natsbus.rules.events import Event
from natsbus.rules.state import Room

SHARED_RECORD_COMMANDS = 64
SHARED_RECORD_BYTES = 256 * 1024  # a record takes no further command once it is this large
LONGEST_RUN = 0.01  # seconds of deciding, after which other work gets a turn

# Takes the room, if it exists yet, and the facts at hand. Gives events, the room after them and an outcome.
Decide = Callable[[Room | None, Mapping[str, Any]], tuple[list[Event], Room | None, Any]]
Listener = Callable[[Record, int, int], None]  # the record, its position and its size
ReadEntry = Callable[[int], Awaitable[Entry]]


@dataclass(slots=True, eq=False)
class Proposal:
    id: str
    decide: Decide
    age: float
    outcome: Any = None
    error: Exception | None = None
    replayed: bool = False  # an earlier try had already been stored
    settled: bool = False


class RoomLog:
    def __init__(
        self, store: Store, room_id: str, listener: Listener, read_entry: ReadEntry, saved: RoomValue | None
    ) -> None:
        self.id = room_id
        self.room = saved.room if saved else None
        self.end = self._saved = LogPosition(saved.position, saved.number) if saved else LogPosition()
        self.facts = RoomFacts(store, room_id, saved)
        self.outcomes = dedup.StoredOutcomes(store, room_id)
        self._append_unanswered = False  # and it may still land
        self._store = store
        self._subject = room_subject(room_id)
        self._listener = listener
        self._read_entry = read_entry
        self._revision = 0  # of the room's value in KV
        self._lost_end = False  # the room's state holds the effect of records that the log has lost
        self._turn = asyncio.Lock()
        self._saving = asyncio.Lock()
        self._queue: list[Proposal] = []
        self._yielded_at = 0.0

    @property
    def length(self) -> int:
        """How many records were ever appended."""
        return self.end.number

    @property
    def needs_settling(self) -> bool:
        return self._append_unanswered or self._lost_end

    async def commit(self, command_id: str, decide: Decide, age: float = 0) -> Proposal:
        """Store a command at most once. `age` is the time since an earlier try that may have arrived."""
        proposal = Proposal(command_id, decide, age)
        if age:
            await self.outcomes.recall(command_id, age)
        self._queue.append(proposal)
        async with self._turn:
            while not proposal.settled:
                await self._serve_queue()
        if proposal.error:
            raise proposal.error
        return proposal

    async def catch_up(self) -> None:
        async with self._turn:
            await self._catch_up()

    async def settle(self, *, fence: bool = False) -> None:
        """Append a record with no command, which shuts out an unanswered append or mends a lost end.

        Otherwise a message that did land would wake nobody until the next one. With `fence` it also shuts
        out an append that this log does not know of, such as an earlier term's.
        """
        async with self._turn:
            self._append_unanswered |= fence
            await self._append([])

    async def save(self) -> None:
        """Write the room to KV. Facts go first, since a load replays only the log after the room's value."""
        async with self._saving:
            if self.room and not self.room.deleted and (self.end != self._saved or self.facts.unsaved):
                value = self._value()
                await self.facts.save()
                value = replace(value, last_fact=self.facts.last_written)
                self._revision = await put_newer(self._store, ROOMS, self.id, value, self._revision)
                self._saved = LogPosition(value.position, value.number)

    async def erase_earlier_values(self) -> None:
        """Save the room, and erase any older value of it that is left in KV. A deleted room keeps none."""
        await self.save()
        stream, subject = bucket(ROOMS, self.id)
        if self.room and self.room.deleted:
            await erase_all(self._store, stream, subject)
        elif latest := await self._store.last(stream, subject):
            await erase_all(self._store, stream, subject, before=latest.position)

    async def _serve_queue(self) -> None:
        """Store the commands that queued during the last sync in one record, so that they share a sync."""
        batch = self._queue[:SHARED_RECORD_COMMANDS]
        try:
            for attempt in range(200):
                try:
                    batch = await self._append(batch)
                    break
                except Conflict:
                    await asyncio.sleep(0.002 * min(attempt, 10))
            else:
                raise StoreError("another coordinator keeps writing to this room")
        except Exception as error:
            for proposal in batch:
                proposal.error = error
        for proposal in batch:
            proposal.settled = True
        del self._queue[: len(batch)]

    async def _append(self, batch: list[Proposal]) -> list[Proposal]:
        """Decide as many of these as fit in a record, store it, and give those that it settles."""
        # A retry's earlier try may have landed after this term read the log. The batch shares one
        # read, or the retries that a slow store causes would slow it further.
        if self._append_unanswered or any(proposal.age for proposal in batch):
            await self._catch_up()
        self._yielded_at = monotonic()
        room = self.room
        size = 0
        taken: list[Proposal] = []
        retries = (room and await self.facts.get(dedup.RETRIES_FACT)) or {}
        commands: list[Command] = []
        facts: Facts = {}
        retried: dict[str, float] = {}
        for proposal in batch:
            if any(proposal.id == other.id for other in taken) or (room and room.deleted and commands):
                break
            proposal.error = None
            proposal.replayed = proposal.id in self.outcomes
            if proposal.replayed:
                proposal.outcome = self.outcomes[proposal.id]
            elif dedup.overtaken(retries, proposal.id, proposal.age):
                proposal.error = BusError("unconfirmed", "A later try overtook this one.", "Try again.")
            else:
                if decided := await self._decide(proposal, room, facts, commands):
                    command, after = decided
                    size += len(msgspec.json.encode(command)) if len(batch) > 1 else 0
                    # A deletion's record is all that stays of the log, so it holds nothing else.
                    if commands and (size > SHARED_RECORD_BYTES or (after and after.deleted)):
                        break
                    room = after
                    facts |= command.facts()
                    commands.append(command)
                if proposal.age:
                    retried[proposal.id] = proposal.age
            taken.append(proposal)
        # An earlier try or append may still be on its way to the log. This record makes its
        # compare-and-set fail, so that what is refused now cannot take effect later.
        if room and not room.deleted and (retried or self.needs_settling):
            commands.append(dedup.fence(retries, retried))
        if room and commands:
            await self._write_record(commands, room)
        self._append_unanswered = False
        return taken

    async def _decide(
        self, proposal: Proposal, room: Room | None, facts: Facts, unstored: list[Command]
    ) -> tuple[Command, Room | None] | None:
        known: Facts = {}
        if monotonic() - self._yielded_at > LONGEST_RUN:  # or a batch of costly rules could outlast the lease
            await asyncio.sleep(0)
            self._yielded_at = monotonic()
        while True:
            try:
                events, after, proposal.outcome = proposal.decide(room, ChainMap(facts, known))
                return (Command(proposal.id, events, proposal.outcome), after) if events else None
            except FactNeeded as needed:
                known[needed.key] = await self.facts.get(needed.key)
            except EntryNeeded as needed:
                posted = (entry for each in unstored for entry in each.entries() if entry.seq == needed.seq)
                known[entry_key(needed.seq)] = next(posted, None) or await self._read_entry(needed.seq)
            except Exception as refusal:  # a fault in one rule must not fail the commands beside it
                proposal.error = refusal
                return None

    async def _write_record(self, commands: list[Command], room: Room) -> None:
        checkpoint = self.room if self._lost_end else None
        if checkpoint:
            await self._backdate_values()
        record = Record(
            format=FORMAT,
            number=self.end.number + 1,
            previous=self.end.position,
            head=room.head,
            commands=commands,
            checkpoint=None if room.deleted else checkpoint,
            gaps=room.gaps,
        )
        data = msgspec.json.encode(record)
        self._append_unanswered = True
        position = await self._store.write(self._subject, data, self.end.position)
        self._absorb(record, position, len(data), room)

    async def _backdate_values(self) -> None:
        """Date the saved values to the log's shortened end, or later ones could not replace them."""
        await self.facts.backdate(self.end.position)
        await self.facts.save()
        await self._store.write(bucket(ROOMS, self.id)[1], msgspec.json.encode(self._value()))

    def _value(self) -> RoomValue:
        assert self.room
        return RoomValue(
            FORMAT, self.end.position, self.end.number, self.room, self.room.key, self.facts.last_written
        )

    async def _catch_up(self) -> None:
        last = await last_record(self._store, self.id)
        start = self.end.position + 1
        if last and last.record and last.record.deletes_room():
            start = max(start, last.position)  # the records before it may be half erased
        async for position, record, size in read_records(self._store, self.id, start):
            if not record or record.number <= self.end.number:
                self.end = LogPosition(position, self.end.number)
                continue
            if record.number > self.end.number + 1 and not record.deletes_room():
                await self._store.confirm_loss(self.id)
                head = self.room.head if self.room else 0
                lost = describe_loss(head + 1, record.first_seq - 1, record.gaps)
                self._store.health.note_loss(self.id, lost)
            self._absorb(record, position, size, replayed(self.id, self.room, record))
        if self.end.position > (last.position if last else 0):
            await self._check_end()

    async def _check_end(self) -> None:
        """Go on from the last record that the server has, where that is before the last that was applied."""
        position, record, _ = await last_record(self._store, self.id) or (0, None, 0)
        if position >= self.end.position:
            return
        if self._store.replicas > 1:  # on 2.10, a node whose disk was full can miss records and be elected
            leader = await self._store.depose_log_leader()
            raise StoreError(f"node {leader} lacks confirmed records of a room, and was made to step down")
        room = self.room
        lost = describe_loss(record.head + 1, room.head, room.gaps) if record and room else "its last record"
        self._store.health.note_loss(self.id, lost)
        self.end = LogPosition(position, self.end.number)
        self._lost_end = bool(self.room and not self.room.deleted)

    def _absorb(self, record: Record, position: int, size: int, room: Room) -> None:
        self.room = room
        self.facts.room_key = self.facts.room_key or room.key
        self.end = LogPosition(position, record.number)
        self._lost_end = False
        for command in record.commands:
            self.outcomes.note(command)
            self.facts.note(command.facts(), position)
        self._listener(record, position, size)
