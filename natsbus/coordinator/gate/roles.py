"""Taking up a role in a team, under the role's name if the caller gave none."""

from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import teams as ops
from natsbus.rules import aliases


def require_role(access: RoomAccess) -> None:
    """Refuse to pass on a task for a caller that is no member. Advice to join would give it no role."""
    call, op = access.call, access.call.op
    if not isinstance(op, ops.Delegate | ops.Handoff) or call.as_person:
        return
    if access.room.kind.roles and access.name not in access.room.members:
        take = access.hint_for("" if call.unnamed else call.name)("get-next-task", role=op.role)
        step = f"Take a task with {take}. If you have one, pass the {call.hint.option('as')} that took it."
        raise BusError("not_a_member", f"{access.name!r} has no role in {access.id}.", step)


async def take_up(access: RoomAccess, role: str) -> RoomAccess:
    """Make the caller a member in a role, and give that member's access.

    Of two that choose one name at once, the second chooses again.
    """
    call, agent = access.call, access.call.actor
    while True:
        if call.unnamed:
            access = call.named_room = access.as_member(aliases.name_to_take(access.room, agent, role))
        member = access.room.members[access.name] if access.is_member else None
        if member and member.agent and role in member.roles:
            return access
        try:
            await access.commit(aliases.take_up, role, "" if access.name == agent.name else agent.name)
            return access
        except BusError as refusal:
            if refusal.code != "name_taken" or access.name == agent.name or not call.unnamed:
                raise
