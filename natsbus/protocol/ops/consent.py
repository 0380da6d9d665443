"""Letting another person's agents, or a token's jobs, reach one's own agents."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Line, Op, Result, RoomRef, Seq
from natsbus.protocol.views import AsCommand


class AllowanceRow(Struct, frozen=True, kw_only=True):
    who: str  # a person, or a token
    token: bool
    agent: str  # empty: all of the person's agents
    since: datetime


class Allowed(Result):
    allowances: list[AllowanceRow]  # all that the caller's person now gives
    released: int = 0  # held asks that this call has delivered
    declined: int = 0


class Allow(Op[Allowed], frozen=True):
    """Let a person's agents, or a token's jobs, reach your agents. With no argument, list what you allow."""

    verb = "allow"
    access = "person"
    local_only = writes = idempotent = True
    command = AsCommand(
        "allow", "For the person", "allow alice", arguments="who", options="agent once stop room seq"
    )

    who: Annotated[Line, Meta(description="A person or a token. Write token:NAME if both exist.")] = ""
    agent: Annotated[Line, Meta(description="Only this agent of yours. Default: all of them.")] = ""
    once: Annotated[bool, Meta(description="Deliver the one ask that is held, and no later one.")] = False
    stop: Annotated[bool, Meta(description="Decline what is held, and stop allowing them.")] = False
    room: Annotated[RoomRef, Meta(description="With `seq`: the held ask that you mean.")] = ""
    seq: Annotated[Seq, Meta(description="The held ask's number in that room.")] = 0

    def __post_init__(self) -> None:
        if self.once and self.stop:
            raise BusError("invalid", "An ask cannot be both allowed and declined.", "Give --once or --stop.")
        if bool(self.room.strip()) != bool(self.seq):
            raise BusError("invalid", "A held ask is named by its room and its seq.", "Give both.")
        if not self.is_write and (self.agent or self.once or self.stop):
            raise BusError("invalid", "Nobody was named.", "Name a person or a token, as in `allow alice`.")

    @property
    def is_write(self) -> bool:
        return bool(self.who.strip() or self.seq)
