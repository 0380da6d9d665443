"""Keeping a person to what is theirs, as an operation's `must_own` declares. An owner may touch anybody's."""

import msgspec

from natsbus.coordinator.gate.agents import agents_called
from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.protocol.errors import BusError
from natsbus.rules import task_moves
from natsbus.rules.people import opened_on
from natsbus.rules.team_state import Task


async def require_own(call: Call) -> None:
    """What does not exist is let through, so that its handler can say so."""
    op = call.op
    if not (call.as_person and op.must_own) or call.is_owner:
        return
    if op.must_own == "agent":
        for agent in agents_called(call, getattr(op, "agent")):  # noqa: B009
            _require(call, agent.name, agent.person)
        return
    access = call.named_room
    assert access
    if op.must_own == "room":
        _require_part_in(access)
    elif op.must_own == "member":
        if member := access.room.members.get(access.member_name(getattr(op, "member"))):  # noqa: B009
            _require(call, member.name, call.people.person_of(member.machine))
    elif op.must_own == "entry":
        if access.room.has_entry(seq := getattr(op, "seq")):  # noqa: B009
            _require(call, f"Entry {seq}", call.people.author_of(await access.entry(seq)))
    elif fact := await access.fact(task_moves.task_key(getattr(op, "task_id"))):  # noqa: B009
        task = msgspec.convert(fact, Task)
        _require(call, task.id, task.person or call.people.first)


def _require(call: Call, what: str, person: str) -> None:
    if person != call.person:
        raise BusError("forbidden", f"{what} is {person}'s.", f"Ask {person}, or the site's owner.")


def may_steer(access: RoomAccess) -> bool:
    """Whether the caller's person may pause, extend or end a room: an owner, or one who takes part."""
    call, room = access.call, access.room
    if call.is_owner or not call.may_act_as_person:
        return call.is_owner
    machines = [opened_on(room), *(member.machine for member in room.members.values())]
    return call.person in map(call.people.person_of, machines)


def _require_part_in(access: RoomAccess) -> None:
    if not may_steer(access):
        problem = f"You did not open {access.ref}, and have no agent in it."
        raise BusError("forbidden", problem, "Ask someone who takes part, or the site's owner.")
