"""Clearing away what the agents of a revoked person hold.

The roster is the commit point. This follows from it, and runs again in each term, so that a crash in between
or the restore of an older backup leaves nothing behind.
"""

from natsbus.coordinator.gate.access import Call
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.supervision import service
from natsbus.rules import members
from natsbus.rules.decision import Decision


def _remove_members(decision: Decision) -> None:
    """Their claims and questions go with them, and their tasks go back to their roles."""
    joined = decision.room.members.values()
    members.remove(decision, [member.name for member in joined if decision.people.has_left(member.machine)])


@service
async def remove_leavers(rooms: RoomRegistry) -> None:
    """It covers every room, also conversations that the owner who revoked them may not see."""
    people = rooms.people
    if not people.left:
        return
    for live in [*rooms.unended.values(), *rooms.closed.values()]:  # a closed room may be reopened
        if any(people.has_left(member.machine) for member in live.room.members.values()):
            await live.apply(_remove_members)
    for agent in rooms.directory:
        if people.has_left(agent.listing.machine):
            await rooms.directory.forget(agent)


async def remove_leavers_for(call: Call) -> None:
    await remove_leavers(call.rooms)
