"""A member's seat: its signs of life and its cursor, which change too often to be events in the log."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import inf
from time import monotonic
from typing import Literal

from natsbus.coordinator.directory import Program
from natsbus.coordinator.rooms.cursors import MemberCursor
from natsbus.coordinator.storage.records import SeatValue
from natsbus.coordinator.waits import Waiter
from natsbus.protocol.entries import Presence

WaitKind = Literal["entries", "task"]


@dataclass(frozen=True, slots=True, eq=False)
class ParkedAsk:
    """An ask that waits for its answer. Each is a kind of wait by itself, so none supersedes another."""

    question: int


@dataclass(slots=True, eq=False)
class Seat:
    name: str
    machine: str
    joined_at: datetime
    cursor: MemberCursor
    presence: Callable[[], Presence]  # as it is judged now
    active: float = field(default_factory=monotonic)  # monotonic, so that a sleeping hub ages nobody
    last_command: float = -inf  # monotonic; unlike `active`, it is not set when another seats the member
    waits: dict[WaitKind | ParkedAsk, Waiter] = field(default_factory=dict)  # those that it has open
    runner: Program | None = None  # which answers for this member, or did so last
    unlisted: bool = False  # its listing was dropped while it was offline, and it has not been back

    @property
    def is_attended(self) -> bool:
        """Whether it has a wait open, or a runner that runs."""
        return bool(self.waits or (self.runner and self.runner.running))

    @property
    def silence(self) -> float:
        """Seconds since its last command; none while it is attended."""
        return 0 if self.is_attended else monotonic() - self.active

    def value(self) -> SeatValue:
        return SeatValue(
            presence=self.presence(),
            active_at=datetime.now(UTC) - timedelta(seconds=self.silence),
            cursor=self.cursor.seq,
            unread=self.cursor.entries_ahead,
            joined_at=self.joined_at,
            mark=self.cursor.state.mark,
            handed=self.cursor.state.provable,
            runner=bool(self.runner),
            unlisted=self.unlisted,
        )

    def version(self) -> Hashable:
        """Something that changes whenever `value` must be saved again."""
        state = self.cursor.state
        life = self.presence(), self.active, self.runner, self.unlisted
        return self.joined_at, life, state.seq, state.mark, state.provable

    def restore(self, value: SeatValue, stale_after: float) -> None:
        """Keep an absent member's silence. All others start afresh, so that downtime makes nobody stale."""
        self.runner = Program(running=value.presence != "offline") if value.runner else None
        self.unlisted = value.unlisted
        if value.presence in ("stale", "offline"):
            silence = (datetime.now(UTC) - value.active_at).total_seconds()
            self.active = monotonic() - max(silence, stale_after if value.presence == "stale" else 0)
