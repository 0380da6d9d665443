"""What can happen to an ask that waits for the consent of an agent's person."""

from msgspec.structs import replace

from natsbus.rules.change import Change
from natsbus.rules.state import Hold, Room


class HoldBegan(Change, frozen=True, tag="held"):
    hold: Hold

    def apply(self, room: Room) -> Room:
        return replace(room, holds=(*room.holds, self.hold))


class HoldEnded(Change, frozen=True, tag="unheld"):
    seq: int

    def apply(self, room: Room) -> Room:
        return replace(room, holds=tuple(hold for hold in room.holds if hold.seq != self.seq))


HoldEvent = HoldBegan | HoldEnded
