"""Clearing away what the agents of a revoked person hold, and a moved machine's seats in conversations.

The roster is the commit point. This follows from it, and runs again in each term, so that a crash in between
or the restore of an older backup leaves nothing behind.
"""

from natsbus.coordinator.gate.access import Call
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.supervision import service
from natsbus.rules import members
from natsbus.rules.audience import is_left_behind
from natsbus.rules.decision import Decision
from natsbus.rules.people import People
from natsbus.rules.state import Room


def _leavers(people: People, room: Room) -> list[str]:
    return [
        member.name
        for member in room.members.values()
        if people.has_left(member.machine) or is_left_behind(people, room, member.machine)
    ]


def _remove_members(decision: Decision) -> None:
    """Their claims and questions go with them, and their tasks go back to their roles."""
    members.remove(decision, _leavers(decision.people, decision.room))


@service
async def remove_leavers(rooms: RoomRegistry) -> None:
    """It covers every room, also conversations that the owner who revoked them may not see."""
    people = rooms.people
    if not (people.left or people.is_team):
        return
    for live in [*rooms.unended.values(), *rooms.closed.values()]:  # a closed room may be reopened
        if _leavers(people, live.room):
            await live.apply(_remove_members)
    for agent in rooms.directory:
        if people.has_left(agent.listing.machine):
            await rooms.directory.forget(agent)


async def remove_leavers_for(call: Call) -> None:
    await remove_leavers(call.rooms)
