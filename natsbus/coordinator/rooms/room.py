"""A room while it is served: its log, and the seats of its members."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from natsbus.coordinator.directory import ListedAgent
from natsbus.coordinator.rooms.cursors import MemberCursor
from natsbus.coordinator.rooms.seats import Seat
from natsbus.coordinator.storage.consumers import Consumers
from natsbus.coordinator.storage.layout import Message
from natsbus.coordinator.storage.records import LogPosition, Record, RoomValue
from natsbus.coordinator.storage.replay import describe_loss
from natsbus.coordinator.storage.room_log import Decide, RoomLog
from natsbus.coordinator.storage.seat_store import SavedSeat, SeatStore
from natsbus.coordinator.waits import ANYTHING, mail_key, party_key
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.seqs import before_last, is_skipped
from natsbus.rules import consent
from natsbus.rules.audience import audience_of
from natsbus.rules.cursors import Cursor
from natsbus.rules.decision import Actor, Attendance, Decision
from natsbus.rules.events import (
    EntryPosted,
    Event,
    MemberJoined,
    MemberLeft,
    RoomDeleted,
    RoomOpened,
    StateChanged,
)
from natsbus.rules.state import Member, Room
from natsbus.rules.team_events import TaskMoved

if TYPE_CHECKING:
    from natsbus.coordinator.rooms.registry import RoomRegistry


def now() -> datetime:
    """The only clock that the rules see."""
    return datetime.now(UTC)


class LiveRoom:
    def __init__(self, registry: "RoomRegistry", room_id: str, saved: RoomValue | None) -> None:
        settings = registry.settings
        self.id = room_id
        self.log = RoomLog(registry.store, room_id, self._absorb, self.entry, saved)
        self._dormant: list[tuple[Member, SavedSeat]] = []  # seats that have not been made yet
        self.attendance = Attendance(
            standing=partial(registry.judge.standing, self),
            waiting=self._waits_for_task,
            stale_after=settings.stale_after,
            task_lease=settings.task_lease,
            unread=self._unread,
            people=registry.people,
            consent=registry.consent.verdict,
        )
        self.consumers = Consumers(registry.store, room_id)
        # A number that grows with each redaction, so that a view knows when to read its entries again.
        self.redactions = saved.number + 1 if saved and room_id in registry.copies else 0
        self._registry = registry
        self._seat_store = SeatStore(registry.store, lambda: self.room.key)

    @property
    def room(self) -> Room:
        assert self.log.room, "a room is listed once it is opened"
        return self.log.room

    def entries(self, after: int, through: int | None = None) -> AsyncIterator[Entry]:
        room = self.room
        return self._registry.entries.between(
            self.id, after, room.head if through is None else through, room.gaps
        )

    async def entry(self, seq: int) -> Entry:
        return (await self._registry.entries.get(self.id, seq)).entry

    def is_undone(self, seq: int) -> bool:
        """Whether a number names no entry because a restore has passed over it."""
        room = self.room
        return room.head < seq <= self._registry.numbering.floor_of(room) or is_skipped(seq, room.gaps)

    def listed_agent(self, name: str) -> ListedAgent | None:
        """The directory's listing of a member, which may be an alias or a role name."""
        member = self.room.members.get(name)
        return self._registry.directory.on_machine(member.machine, member.agent or name) if member else None

    async def apply(self, rule: Callable[[Decision], object]) -> None:
        """Commit a rule of the coordinator's own. It does nothing in a room that has been deleted."""
        try:
            await self.log.commit(os.urandom(8).hex(), self.decider(Actor(), rule))
        except BusError:
            if not self.room.deleted:
                raise

    def decider(
        self,
        actor: Actor,
        rule: Callable[[Decision], Any],
        hint: Hints | None = None,
        opening: RoomOpened | None = None,
    ) -> Decide:
        """Wrap a rule for the log, which may run it several times, each on the room as it then is.

        With `opening`, a room that does not exist yet is opened in the same record.
        """

        def decide(room: Room | None, facts: Mapping[str, Any]) -> tuple[list[Event], Room, Any]:
            events: list[Event] = []
            if opening and not room:
                events, room = [opening], opening.room()
            if not room or room.deleted:
                raise BusError("room_not_found", f"{self.id} has been deleted.", "Open another room.")
            floor = self._registry.numbering.floor_of(room)
            decision = Decision(room, actor, now(), self.attendance, facts, hint or Hints(), events, floor)
            decision.screen = consent.screen
            outcome = rule(decision)
            return decision.events, decision.room, outcome

        return decide

    # Telling others

    def changed(self) -> None:
        """Have this room saved soon, and wake those who watch it."""
        self._registry.note_change(self)
        self._registry.wakeups.wake(self.id, ANYTHING, *map(party_key, audience_of(self.room)))

    def touch(self, name: str) -> None:
        """Note a sign of life from a member."""
        self._registry.judge.note_command(self.seats[name], self.listed_agent(name))
        self.changed()

    def wake(self, *names: str) -> None:
        """Make these members' waits look again, or everyone's."""
        for name in names or self.seats:
            seat = self.seats[name]
            for waiter in seat.waits.values():
                waiter.wake()
            if member := self.room.members.get(name):  # unless it is leaving
                for machine, agent in self._registry.memberships.add(self, member):
                    self._registry.wakeups.wake(mail_key(machine, agent))

    # Loading and saving

    async def seat_members(self, values: Mapping[int, Message]) -> None:
        """Take each cursor from the presence bucket, else from the consumer, else from the join."""
        for name in list(self.seats):
            self._unseat(name)
        room = self.room
        saved = self._seat_store.load(values)
        if room.ended and all(
            _is_finished(room, member, saved.get(name)) for name, member in room.members.items()
        ):
            self._dormant = [(member, saved[name]) for name, member in room.members.items()]
            del self.seats
            return
        for member in room.members.values():
            stored = None
            if member.name not in saved and not room.ended:  # else it may be an earlier member's of that name
                stored = await self.consumers.stored_cursor(member.name)
            seat, counted = self._load_seat(member, saved.get(member.name), stored)
            await seat.cursor.recount(counted)
        saved_head = max((seat.head for seat in saved.values()), default=0)
        if saved_head > room.head and not room.deleted:
            floor = self._registry.numbering.floor_of(room)  # the lost entries may have come after a restore
            gaps = ((room.head, floor),) if room.head < floor < saved_head else ()
            self._registry.health.note_loss(self.id, describe_loss(room.head + 1, saved_head, gaps))
            await self._registry.raise_floor(saved_head)  # since clients hold the lost entries' seqs
            await self.save_seats()
        elif saved.keys() != self.seats.keys():
            self._registry.unsaved_seats.add(self)

    @cached_property
    def seats(self) -> dict[str, Seat]:
        """By member. Those of a room that awaits nobody are made at first use, which shortens the start."""
        self.seats = {}
        for member, saved in self._dormant:
            self._load_seat(member, saved, None)
        self._dormant = []
        return self.seats

    def _load_seat(self, member: Member, saved: SavedSeat | None, stored: int | None) -> tuple[Seat, int]:
        """Gives the seat, and the seq up to which its unread entries have been counted."""
        head = self.room.head
        value = saved.value if saved and saved.value.joined_at == member.joined_at else None
        if saved and value:
            cursor = Cursor.loaded(value.cursor, value.handed, value.mark, head)
            unread, counted = (value.unread, saved.head) if saved.head <= head else (0, cursor.seq)
        else:
            cursor = Cursor.loaded(member.start if stored is None else stored, 0, None, head)
            unread, counted = 0, cursor.seq
        seen, posted = member.proved
        if posted > counted and seen > cursor.seq:  # it proved more after its seat was saved
            cursor = Cursor.loaded(seen, 0, cursor.mark, head)
            unread, counted = 0, seen
        seat = self._seat(member, cursor, unread)
        if value:
            seat.restore(value, self.attendance.stale_after)
        return seat, counted

    async def save_state(self) -> None:
        await self.log.save()

    async def save_seats(self, only: str = "") -> None:
        """Save the seats that have changed, or at least this member's. A deleted room keeps none."""
        if self.room.deleted:
            await self._seat_store.purge()
        else:
            await self._seat_store.save(self.seats, lambda: self.room.head, only)

    async def move_consumers(self) -> None:
        """Give each member a consumer at its cursor. A room that has ended keeps none."""
        seats = [] if self.room.ended else list(self.seats.items())
        await self.consumers.follow({name: await self._ack_floor(seat.cursor.seq) for name, seat in seats})

    async def _ack_floor(self, cursor: int) -> LogPosition:
        """The last record that a member with this cursor has wholly read."""
        if cursor >= self.room.head:
            return self.log.end
        seq = before_last(0, cursor, self.room.gaps)
        return (await self._registry.entries.get(self.id, seq)).ack_floor if seq else LogPosition()

    # Following the log

    def _absorb(self, record: Record, position: int, size: int) -> None:
        self._registry.entries.keep(self.id, record, position, size)
        for event in record.events():
            self._follow(event)
        self._registry.note_record(self)
        self.changed()

    def _follow(self, event: Event) -> None:
        match event:
            case EntryPosted(entry):
                previous = before_last(0, entry.seq - 1, self.room.gaps)
                for name, seat in self.seats.items():
                    for_member = entry.is_for(name)
                    seat.cursor.note_entry(previous, entry, for_member=for_member)
                    if for_member:
                        self.wake(name)
            case MemberJoined(member):
                self._join(member)
            case MemberLeft(name):
                self._unseat(name)
                if self.room.is_conversation:  # so that an `ask` does not go on waiting for it
                    self.wake()
            case RoomDeleted():
                for name in list(self.seats):
                    self._unseat(name)
                self._registry.entries.forget(self.id)
            case StateChanged() | TaskMoved():
                self.wake()

    def _join(self, member: Member) -> None:
        seat = self.seats.get(member.name) or self._seat(member, Cursor(member.start))
        seat.machine = member.machine  # the name may have been reclaimed
        self.wake(member.name)

    def _seat(self, member: Member, cursor: Cursor, unread: int = 0) -> Seat:
        self._registry.memberships.add(self, member)
        seat = self.seats[member.name] = Seat(
            name=member.name,
            machine=member.machine,
            joined_at=member.joined_at,
            cursor=MemberCursor(self, member.name, cursor, unread),
            presence=partial(self.attendance.presence, member.name),
        )
        return seat

    def _unseat(self, name: str) -> None:
        if name in self.seats:
            self.wake(name)
            del self.seats[name]
            self._registry.memberships.remove(self, name)

    def _waits_for_task(self, name: str) -> bool:
        return name in self.seats and "task" in self.seats[name].waits

    def _unread(self, name: str) -> int:
        return self.seats[name].cursor.unread if name in self.seats else 0


def _is_finished(room: Room, member: Member, saved: SavedSeat | None) -> bool:
    """Whether a saved seat is up to date, and has proved each message and packet."""
    if not saved or saved.head != room.head or saved.value.joined_at != member.joined_at:
        return False
    return saved.value.cursor >= max(member.last_message, member.last_packet)
