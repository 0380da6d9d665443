"""A member's cursor: how far it has been given a room's entries, and how far it has proved that."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from natsbus.rules.state import Room


class LogEnd(NamedTuple):
    """The end of a room's log, as it concerns one member."""

    head: int  # the room's last entry
    last_entry: int  # the last that is for the member

    @classmethod
    def of(cls, room: Room, name: str) -> "LogEnd":
        member = room.members.get(name)
        return cls(room.head, member.last_entry if member else 0)

    def skip_others(self, seq: int) -> int:
        """Give `seq`, or the head where nothing after `seq` is for the member."""
        return seq if seq < self.last_entry else self.head


class Restart(Struct, frozen=True):
    """Doubt about a member's `seen`, from a coordinator's start until the member gives one that fits.

    The store may have been restored, and then a `seen` from before counts other entries under the same seqs.
    """

    handed: int  # how far the saved seat had been given entries; a `seen` up to here is believed
    premature: int = 0  # a `seen` that the member gave before it was handed that far
    repeated: int = 0  # a `seen` from inside a page, for which the entries have come again once


class Cursor(Struct, frozen=True):
    """Each method gives the cursor after one thing has happened."""

    seq: int = 0  # the last entry that the member has proved it received
    handed: int = 0  # how far it has been given entries with no gap
    shown: int = 0  # the last entry that it was ever given; up to here they come again as repeats
    mark: int | None = None  # the agent-bus dialect's cursor, which its own messages do not move
    restart: Restart | None = None

    @classmethod
    def loaded(cls, seq: int, handed: int, mark: int | None, head: int) -> "Cursor":
        """A cursor from the store, whose log may be shorter than it was."""
        handed = min(max(handed, seq), head)
        return cls(min(seq, head), handed, shown=handed, mark=mark, restart=Restart(handed))

    @property
    def believed(self) -> int:
        """The most that a `seen` proves with no doubt. This is saved as `handed`."""
        return max(self.restart.handed, self.seq) if self.restart else self.provable

    @property
    def provable(self) -> int:
        """The most that a `seen` can prove. A model may pass any number."""
        return max(self.handed, self.seq)

    @property
    def marked(self) -> int:
        """The mark, which a rewind takes back with the cursor."""
        return self.seq if self.mark is None else min(self.mark, self.seq)

    def seen_for(self, through: int) -> int:
        """The `seen` of a page that ends at `through`.

        It is never the number that the member held before, which would not show that the page came.
        """
        is_held = self.restart and through == self.restart.premature and through > self.believed
        return through - 1 if is_held else through

    def delivered(self, through: int) -> "Cursor":
        """A page was returned. Hosts drop results, so that proves nothing yet."""
        return replace(self, handed=max(self.handed, self.seen_for(through)), shown=max(self.shown, through))

    def reported(self, received: int) -> "Cursor":
        """The client said what it last received. Another client of that name may have lowered `handed`."""
        return replace(self, handed=max(self.provable, min(received, self.shown)))

    def recognised(self, seen: int, through: int) -> "Cursor":
        """With `seen`, the client described the entry `through` just as this log has it."""
        if not self.restart or seen == self.restart.premature:
            return self
        through = max(self.restart.handed, min(seen, through))
        return replace(self.delivered(through), restart=replace(self.restart, handed=through))

    def reread(self, after: int, through: int, end: LogEnd) -> "Cursor":
        """A recap was returned. It counts as handed over only if it left no gap."""
        gapless = after <= end.skip_others(self.provable)
        return replace(self, handed=max(self.provable, self.seen_for(through)) if gapless else self.provable)

    def proved(self, seen: int, end: LogEnd) -> "Cursor":
        """A call carried `seen`. Whatever was handed beyond it went to a call that its host dropped."""
        restart = self._doubt(seen, end)
        reached = end.skip_others(min(seen, self.believed if restart else self.provable))
        return replace(self, seq=max(self.seq, reached), handed=reached, restart=restart)

    def _doubt(self, seen: int, end: LogEnd) -> Restart | None:
        """The doubt that remains after this `seen`."""
        restart = self.restart
        # A `seen` behind the cursor proves nothing, and the member may hold a higher one as well.
        if not restart or seen < self.seq:
            return restart
        # It had been given this much when the store was saved, so a restore has changed none of it.
        if seen <= end.skip_others(self.believed):
            return None
        # This coordinator has not given it that much. The number is from before, so remember it.
        if seen > end.skip_others(self.provable):
            return replace(restart, premature=seen)
        # The old number again, which no page carries: the member has had none since.
        if seen == restart.premature:
            return restart
        # A number that it can only have from the new page.
        if seen >= self.handed:
            return None
        # A number inside the page may be old, or from a reader that confirms one entry at a time.
        # So the page comes once more, and then the number is believed.
        return None if seen == restart.repeated else replace(restart, repeated=seen)

    def acknowledged(self, seen: int, end: LogEnd) -> "Cursor":
        """A program confirmed `seen`. It may confirm the rest of what it was handed later."""
        if self.restart and seen > end.skip_others(self.provable):
            return self.advanced(self.believed, end)
        return self.advanced(min(seen, self.provable), end)

    def advanced(self, seq: int, end: LogEnd) -> "Cursor":
        """Receipt up to `seq` was shown in another way, such as by acknowledging packets."""
        return replace(self, seq=max(self.seq, end.skip_others(seq)))

    def passed(self, seq: int) -> "Cursor":
        """An entry that is not for the member was posted."""
        return replace(self, seq=seq) if self.seq == seq - 1 else self

    def rewound(self, seq: int) -> "Cursor":
        restart = self.restart and replace(self.restart, handed=min(self.restart.handed, seq))
        shown = max(self.shown, self.seq)
        return replace(self, seq=min(self.seq, seq), handed=seq, shown=shown, restart=restart)

    def with_mark(self, mark: int) -> "Cursor":
        return replace(self, mark=mark)
