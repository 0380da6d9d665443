"""Keeping a site from giving out a seq or a room's id twice, though it no longer knows the first use.

A restore undoes entries and rooms, and a deletion leaves nothing of its room. Clients may still hold their
numbers and ids, which must then name nothing. Only the clock is not undone, so both rules follow from it.
"""

from datetime import UTC, datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from natsbus.protocol.names import digest
from natsbus.rules.state import Room

EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
SEQS_A_SECOND = 100_000  # several times what one room can take, so no room's seqs overtake the clock
ROUNDED_TO = 1000  # seqs; by the clock a hundredth of a second, and no two restores are that close
MARGIN = 1_000_000  # seqs that a room may have given since its backup, where the clock cannot tell


class Numbering(Struct, frozen=True, omit_defaults=True):
    floor: int = 0  # higher than any seq that the latest restore can have undone
    forgot_at: datetime | None = None  # when rooms last vanished, by a restore or a deletion

    def after_restore(self, now: datetime, highest_seq: int) -> "Numbering":
        """`highest_seq` is the highest that is known to have been given, in case the clock is behind."""
        by_clock = int((now - EPOCH).total_seconds() * SEQS_A_SECOND)
        known = max(highest_seq, self.floor)
        # A floor must not run ahead of a good clock, or a later restore of an older backup could meet it.
        lowest = by_clock if by_clock > known else known + MARGIN
        return replace(self.after_deletion(now), floor=(lowest // ROUNDED_TO + 1) * ROUNDED_TO)

    def after_deletion(self, now: datetime) -> "Numbering":
        earliest = self.forgot_at + timedelta(microseconds=1) if self.forgot_at else now
        return replace(self, forgot_at=max(now, earliest))

    def floor_of(self, room: Room) -> int:
        """The number above which the room's new entries lie. It is 0 if none can have been undone."""
        return self.floor if self.floor > room.opened_above else 0

    @property
    def salt(self) -> str:
        """Text that sets a new id apart from those of all rooms that have vanished."""
        return f"x{digest(self.forgot_at, length=6)}" if self.forgot_at else ""

    def salt_for_minute(self, now: datetime) -> str:
        """An id that holds its minute needs salt only if a room of that minute may have vanished."""
        return self.salt if self.forgot_at and now.replace(second=0, microsecond=0) <= self.forgot_at else ""
