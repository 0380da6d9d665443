"""Waiting through timeouts, reconnects and a peer's absence, until something happens."""

from dataclasses import dataclass
from itertools import count
from time import monotonic

from natsbus.client.bus import Bus
from natsbus.protocol.errors import BusError, Cause
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops.talk import Delivery

HOLD = 3600.0
QUIET = ("timeout", "awaiting_counterpart", "counterpart_stale", "paused")
# Waiting may cure these.
PASSING: tuple[Cause, ...] = ("unreachable", "no_coordinator", "no_link", "store", "busy")


@dataclass(frozen=True)
class Bounds:
    max_polls: int = 0  # none
    poll_seconds: float = 50
    join_seconds: float = HOLD
    stale_seconds: float = HOLD

    def for_status(self, status: str) -> float:
        own = {"awaiting_counterpart": self.join_seconds, "counterpart_stale": self.stale_seconds}
        return own.get(status, max(HOLD, *own.values()))


def is_quiet(delivery: Delivery) -> bool:
    return not delivery.entries and delivery.status in QUIET


async def poll(bus: Bus, room: str = "", seen: int | None = None, bounds: Bounds = Bounds()) -> Delivery:
    started = monotonic()
    for polls in count(1):
        ahead = [left for status in QUIET if (left := started + bounds.for_status(status) - monotonic()) > 0]
        at_once = polls == 1 and len(ahead) < len(QUIET)  # a bound of 0 s may apply already
        try:
            delivery = await bus.wait(room, seen, 0 if at_once else min([bounds.poll_seconds, *ahead]))
        except BusError as error:
            if error.cause not in PASSING or polls == bounds.max_polls or not ahead:
                raise
            continue
        if not is_quiet(delivery):
            return delivery
        if polls == bounds.max_polls or monotonic() - started >= bounds.for_status(delivery.status):
            break
    again = Hints("cli", delivery.room, bus.name)("poll", **({"seen": delivery.seen} if room else {}))
    delivery.next = f"Nothing yet, and nothing is wrong. Start it again: {again}."
    return delivery
