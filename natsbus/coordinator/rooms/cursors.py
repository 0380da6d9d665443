"""The one owner of a member's cursor. It applies `rules.cursors`, and keeps the unread count in step."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from natsbus.protocol.entries import Entry
from natsbus.protocol.seqs import before_last, count_between
from natsbus.rules.cursors import Cursor, LogEnd

if TYPE_CHECKING:
    from natsbus.coordinator.rooms.room import LiveRoom

KEPT_AHEAD = 1000


class MemberCursor:
    """It stays usable after its member has left, so a handler may hold it across an await."""

    def __init__(self, live: "LiveRoom", name: str, state: Cursor, unread: int = 0) -> None:
        self._live = live
        self._name = name
        self._state = state
        self._unread = unread
        self._received_ahead: set[int] = set()  # answers that were confirmed while an earlier entry was not
        self._for_others = 0  # the latest entry that one member addressed to another

    @property
    def state(self) -> Cursor:
        return self._state

    @property
    def seq(self) -> int:
        return self._state.seq

    @property
    def unread(self) -> int:
        """How many entries await the member. An ended room's last votes and notices await nobody."""
        return self._unread if self._unread and not self.is_finished else 0

    @property
    def entries_ahead(self) -> int:
        """How many entries after the cursor are for the member."""
        return self._unread

    @property
    def is_finished(self) -> bool:
        """Whether the room has ended, and the member has proved each message and packet in it."""
        room = self._live.room
        member = room.members.get(self._name)
        return room.ended and (not member or max(member.last_message, member.last_packet) <= self.seq)

    @property
    def passed_others(self) -> bool:
        """Whether entries that were addressed to others have come since it was last given any."""
        return self._for_others > self._state.shown

    def has_received(self, seq: int) -> bool:
        return seq <= self.seq or seq in self._received_ahead

    @property
    def end(self) -> LogEnd:
        return LogEnd.of(self._live.room, self._name)

    def skip_others(self, seq: int) -> int:
        return self.end.skip_others(seq)

    # What was handed over

    def note_delivery(self, through: int) -> None:
        self._state = self._state.delivered(through)

    async def note_given(self, seqs: Collection[int]) -> int:
        """Some entries were returned out of turn. Gives a `seen` that passes no other unread entry."""
        seen = await self._reach(seqs)
        self.note_delivery(seen)
        return seen

    async def _reach(self, seqs: Collection[int]) -> int:
        """How far the member has everything, if it has these entries."""
        seen = self.skip_others(self.seq)
        async for entry in self._live.entries(seen):
            if entry.is_for(self._name) and not (entry.seq in seqs or self.has_received(entry.seq)):
                break
            seen = entry.seq
        return seen

    def note_report(self, received: int) -> None:
        """Take in a request's `handed`."""
        if not self._live.is_undone(received):
            self._state = self._state.reported(received)

    def note_recap(self, after: int, through: int) -> int:
        """Gives the `seen` that the recap carries."""
        self._state = self._state.reread(self._entry_at(after), through, self.end)
        return self._state.handed

    def note_entry(self, previous: int, entry: Entry, *, for_member: bool) -> None:
        if for_member:
            self._unread += 1
            return
        self._state = self._state.passed(previous, entry.seq)
        if entry.kind == "message" and entry.to and entry.sender != self._name:
            self._for_others = entry.seq

    # Moving

    async def prove(self, seen: int | None) -> int:
        """Move as far as `seen` proves, and give the seq to go on from."""
        end = self.end
        if seen is None or self._live.is_undone(seen):
            return end.skip_others(self.seq)
        return (await self._move(lambda state: state.proved(seen, end))).handed

    async def acknowledge(self, seen: int, ahead: Collection[int] = ()) -> None:
        """`ahead` are later entries that were received too. A restart forgets them, so they come again."""
        end = self.end
        if not self._live.is_undone(seen):
            await self._move(lambda state: state.acknowledged(seen, end))
        if len(self._received_ahead) < KEPT_AHEAD:
            self._received_ahead.update(filter(self._live.room.has_entry, ahead))
        if self._received_ahead:
            await self.advance(await self._reach(()))
            self._received_ahead = {seq for seq in self._received_ahead if seq > self.seq}

    async def advance(self, seq: int) -> None:
        """Move with no proof."""
        end = self.end
        await self._move(lambda state: state.advanced(seq, end))

    async def rewind(self, seq: int) -> None:
        self._received_ahead.clear()
        await self._move(lambda state: state.rewound(self._entry_at(seq)))
        if self._name in self._live.seats:
            self._live.wake(self._name)

    def set_mark(self, mark: int) -> None:
        self._state = self._state.with_mark(mark)

    async def save(self) -> None:
        """Put it on disk now. Otherwise that happens within about half a second."""
        await self._live.save_seats(only=self._name)

    def _entry_at(self, seq: int) -> int:
        """The last entry at or before a number, which may lie in a gap."""
        return before_last(0, seq, self._live.room.gaps)

    async def _move(self, step: Callable[[Cursor], Cursor]) -> Cursor:
        """Apply a step and count again. It starts over if another command moved it during the count."""
        while True:
            start = self.seq
            target = step(self._state).seq
            unread_before = self._unread
            if target < start:
                remaining = unread_before + await self._count(target, start)
            else:
                remaining = await self.unread_after(target)
            moved = step(self._state)
            if (self.seq, moved.seq) == (start, target):
                break
        self._state = moved
        self._unread += remaining - unread_before  # which keeps those that came during the count
        if target != start:
            self._live.changed()
        return moved

    # Counting

    async def unread_after(self, seen: int) -> int:
        """Count the unproved entries after `seen`, from whichever is nearer: the cursor or the head."""
        head, gaps = self._live.room.head, self._live.room.gaps
        if seen <= self.seq:
            return self._unread
        head_is_nearer = count_between(seen, head, gaps) <= count_between(self.seq, seen, gaps)
        if self.skip_others(seen) != seen or head_is_nearer:
            return await self._count(seen, head)
        return max(0, self._unread - await self._count(self.seq, seen))

    async def recount(self, counted: int | None = None) -> None:
        """Count what is unread from the log: all of it, or what came after the seq `counted`."""
        before = self._unread if counted is None else 0
        found = await self._count(self.seq if counted is None else counted, self._live.room.head)
        self._unread += found - before

    async def _count(self, after: int, through: int) -> int:
        if after >= through or self.skip_others(after) != after:
            return 0
        return sum([entry.is_for(self._name) async for entry in self._live.entries(after, through)])
