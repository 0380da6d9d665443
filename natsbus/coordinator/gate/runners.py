"""The rooms in which runners' pauses are kept, and letting one runner attend under a name."""

from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.rooms.room import now
from natsbus.protocol.errors import BusError
from natsbus.rules import pauses


def supersede_attendance(call: Call) -> None:
    """End the call with which another runner attends the same rooms under the caller's name."""
    key = "attend", call.machine, call.actor.name, call.named_room.id if call.named_room else ""
    if not call.waiter.ended:  # or an abandoned try would supersede its own successor
        call.rooms.wakeups.supersede(key)
        call.listen(key)


def pause_room(call: Call, pause_id: str) -> RoomAccess:
    """The room of the caller's pause, which the first commit opens."""
    opening = pauses.opening(call.people, call.actor, pause_id, call.rooms.numbering, call.command_id, now())
    return RoomAccess(call, call.rooms.with_id(opening.id), opening)


def note_resumed(call: Call, paused: RoomAccess) -> None:
    """Show a runner as free before it says so itself, so that the very next `ask` waits for its answer."""
    for member in paused.room.members.values():
        agent = call.directory.on_machine(member.machine, member.name)
        if agent and agent.reported == "paused":
            agent.reported = "standby" if agent.listing.runner == "offer" else "idle"


def pause_rooms_of(call: Call, name: str) -> list[RoomAccess]:
    """The open pauses of this machine's runner of that name. A person has those of all their machines."""

    def is_own(machine: str) -> bool:
        return machine == call.machine or (
            call.as_person and call.people.rights_of(machine).answerer == call.person
        )

    def is_meant(access: RoomAccess) -> bool:
        runner = access.room.members.get(name) if pauses.is_pause(access.room) else None
        return bool(runner and is_own(runner.machine))

    found = list(filter(is_meant, call.unended_rooms()))
    if not (found or any(agent.name == name and is_own(agent.listing.machine) for agent in call.directory)):
        whose = "yours" if call.as_person else "this machine's"
        raise BusError("invalid", f"No agent of {whose} is called {name!r}.", f"See {call.hint('agents')}.")
    return found
