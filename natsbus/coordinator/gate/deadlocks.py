"""Whether an ask would wait for an agent that is itself waiting for the asker."""

from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.rooms.seats import ParkedAsk
from natsbus.rules.state import Member

Who = tuple[str, str]  # a machine, and an agent's own name on it


def waits_for_caller(access: RoomAccess, agent: str) -> bool:
    """Follow the open asks from a member, through any number of agents, and look for the caller."""
    members = access.room.members
    if not (agent in members and access.is_member):
        return False
    caller = _who(members[access.name])
    reached = {_who(members[agent])}
    pending = list(reached)
    while pending and caller not in reached:
        awaited = _awaited_by(access, pending.pop()) - reached
        reached |= awaited
        pending += awaited
    return caller in reached


def _who(member: Member) -> Who:
    return member.machine, member.agent or member.name


def _awaited_by(access: RoomAccess, agent: Who) -> set[Who]:
    """Those whose answers an agent is waiting for. None, if it can take a question meanwhile."""
    awaited = set()
    for live, name in access.call.rooms.memberships.of(*agent):
        if not access.call.may_see(live):  # or the verdict would tell of other people's conversations
            continue
        seat, room = live.seats[name], live.room
        parked = [wait.question for wait in seat.waits if isinstance(wait, ParkedAsk)]
        is_interrupted = room.id == access.id and parked and _has_question_after(access, name, max(parked))
        if seat.runner or len(parked) < len(seat.waits) or is_interrupted:
            return set()
        owing = (ask.agent for ask in room.asks if ask.seq in parked)
        awaited |= {_who(room.members[name]) for name in owing if name in room.members}
    return awaited


def _has_question_after(access: RoomAccess, name: str, seq: int) -> bool:
    """A question to an asker ends its wait in that room."""
    return any(ask.agent == name and ask.seq > seq for ask in access.room.asks)
