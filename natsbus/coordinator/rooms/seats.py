"""A member's seat: its presence and its cursor, which change too often to be events in the log."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import inf
from time import monotonic
from typing import Literal

from natsbus.coordinator.rooms.cursors import MemberCursor
from natsbus.coordinator.rooms.waits import Waiter
from natsbus.coordinator.storage.records import SeatValue
from natsbus.protocol.entries import Presence

WaitKind = Literal["entries", "task"]


@dataclass(slots=True, eq=False)
class Seat:
    machine: str
    joined_at: datetime
    cursor: MemberCursor
    stale_after: float
    active: float = field(default_factory=monotonic)  # monotonic, so that a sleeping hub ages nobody
    last_command: float = -inf  # monotonic; unlike `active`, it is not set when another seats the member
    waits: dict[WaitKind, Waiter] = field(default_factory=dict)  # those that it has open

    @property
    def silence(self) -> float:
        """Seconds since its last command; none while it waits."""
        return 0 if self.waits else monotonic() - self.active

    @property
    def presence(self) -> Presence:
        if self.waits:
            return "waiting"
        return "stale" if self.silence >= self.stale_after else "live"

    def value(self) -> SeatValue:
        return SeatValue(
            presence=self.presence,
            active_at=datetime.now(UTC) - timedelta(seconds=self.silence),
            cursor=self.cursor.seq,
            unread=self.cursor.entries_ahead,
            joined_at=self.joined_at,
            mark=self.cursor.state.mark,
            handed=self.cursor.state.provable,
        )

    def version(self) -> Hashable:
        """Something that changes whenever `value` must be saved again."""
        state = self.cursor.state
        return self.joined_at, self.presence, self.active, state.seq, state.mark, state.provable

    def restore_presence(self, value: SeatValue) -> None:
        """Keep a stale member stale. All others start afresh, so that downtime makes nobody stale."""
        if value.presence == "stale":
            silence = (datetime.now(UTC) - value.active_at).total_seconds()
            self.active = monotonic() - max(silence, self.stale_after)
