"""Letting an agent's default name stand for the seat that it has under a role's name."""

from msgspec.structs import replace

from natsbus.coordinator.rooms.call import Call
from natsbus.coordinator.rooms.room_access import RoomAccess
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import teams as ops
from natsbus.protocol.ops.steering import RoleOp
from natsbus.rules import role_seats
from natsbus.rules.decision import Actor


def use_own_seat(access: RoomAccess) -> None:
    """Go on under the name of the caller's seat. The gate does this before it checks the caller's access."""
    call, op, room = access.call, access.call.op, access.room
    if not room.kind.roles or call.person or not call.request.name:
        return
    if not (isinstance(op, RoleOp) and op.unnamed):
        seat = role_seats.seat_of(room, call.actor)
    elif isinstance(op, ops.NextTask):  # `take_up` chooses
        return
    elif op.access == "member":
        seat = role_seats.seat_to_act_in(room, call.actor, op.role.strip().lower())
    else:
        seat = role_seats.seat_of(room, call.actor, op.role.strip().lower())
    if seat:
        _act_as(call, seat)
    elif isinstance(op, ops.Delegate | ops.Handoff):  # a plain join would give it no role and no task
        take = access.hint_for("" if op.unnamed else call.request.name)("get-next-task", role=op.role)
        step = f"Take a task with {take}. If you have one, pass the {access.hint.option('as')} that took it."
        raise BusError("not_a_member", f"{access.name!r} has no role in {room.id}.", step)


async def take_up(access: RoomAccess, role: str, *, unnamed: bool) -> None:
    """Make the caller a member in a role. Of two that choose one name at once, the second chooses again."""
    agent = access.call.actor
    while True:
        if unnamed:
            _act_as(access.call, role_seats.seat_to_take(access.room, agent, role))
        member = access.room.members[access.name] if access.is_member else None
        if member and member.agent and role in member.roles:
            return None
        try:
            return await access.commit(
                role_seats.take_up, role, "" if access.name == agent.name else agent.name
            )
        except BusError as refusal:
            if refusal.code != "name_taken" or access.name == agent.name:
                raise


def _act_as(call: Call, name: str) -> None:
    if name != call.actor.name:
        call.request = replace(call.request, name=name.removesuffix(f"@{call.origin}"))
        call.actor = Actor(name, call.machine)
