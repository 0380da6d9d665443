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


class Cursor(Struct, frozen=True):
    """Each method gives the cursor after one thing has happened."""

    seq: int = 0  # the last entry that the member has proved it received
    handed: int = 0  # how far it has been given entries with no gap
    shown: int = 0  # the last entry that it was ever given; up to here they come again as repeats
    mark: int | None = None  # the agent-bus dialect's cursor, which its own messages do not move
    inherited: int = 0  # the head at this term's start: so far a coordinator that crashed may have handed it

    @classmethod
    def loaded(cls, seq: int, handed: int, mark: int | None, head: int) -> "Cursor":
        """A cursor from the store, whose log may have lost its end."""
        handed = min(max(handed, seq), head)
        return cls(min(seq, head), handed, shown=handed, mark=mark, inherited=head)

    @property
    def provable(self) -> int:
        """The most that a `seen` can prove. A model may pass any number."""
        return max(self.handed, self.seq)

    @property
    def marked(self) -> int:
        """The mark, which a rewind takes back with the cursor."""
        return self.seq if self.mark is None else min(self.mark, self.seq)

    def delivered(self, through: int) -> "Cursor":
        """A page was returned. Hosts drop results, so that proves nothing yet."""
        return replace(self, handed=max(self.handed, through), shown=max(self.shown, through))

    def reported(self, received: int) -> "Cursor":
        """The client said what it last received. Another client of that name may have lowered `handed`."""
        return self.delivered(max(self.seq, min(received, max(self.shown, self.inherited))))

    def reread(self, after: int, through: int, end: LogEnd) -> "Cursor":
        """A recap was returned. It counts as handed over only if it left no gap."""
        gapless = after <= end.skip_others(self.provable)
        return replace(self, handed=max(self.provable, through) if gapless else self.provable)

    def proved(self, seen: int, end: LogEnd) -> "Cursor":
        """A call carried `seen`. Whatever was handed beyond it went to a call that its host dropped."""
        reached = end.skip_others(min(seen, self.provable))
        return replace(self, seq=max(self.seq, reached), handed=reached)

    def acknowledged(self, seen: int, end: LogEnd) -> "Cursor":
        """A program confirmed `seen`. It may confirm the rest of what it was handed later."""
        return self.advanced(min(seen, self.provable), end)

    def advanced(self, seq: int, end: LogEnd) -> "Cursor":
        """Receipt up to `seq` was shown in another way, such as by acknowledging packets."""
        return replace(self, seq=max(self.seq, end.skip_others(seq)))

    def passed(self, previous: int, seq: int) -> "Cursor":
        """An entry that is not for the member was posted after the entry `previous`."""
        return replace(self, seq=seq) if previous <= self.seq < seq else self

    def rewound(self, seq: int) -> "Cursor":
        return replace(self, seq=min(self.seq, seq), handed=seq, shown=max(self.shown, self.seq))

    def with_mark(self, mark: int) -> "Cursor":
        return replace(self, mark=mark)
