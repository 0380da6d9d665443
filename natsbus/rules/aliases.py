"""Which member an agent is in a room: itself, an alias, or a role name such as `builder` or `builder-2`.

The `agent` of an alias or a role name is the agent's own name, by which it finds that member again.
"""

import re
from itertools import count

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.names import FullName
from natsbus.rules import tasks
from natsbus.rules.decision import Actor, Decision
from natsbus.rules.events import MemberJoined
from natsbus.rules.state import Member, Room


def name_of(room: Room, agent: Actor, role: str = "") -> str:
    """The member that an agent acts as, or "".

    Of several, it prefers that of the role, the one that it chose last, its own name, and one with a task.
    """
    own = [
        member
        for member in room.members.values()
        if agent.name in (member.agent, member.name) and member.machine == agent.machine
    ]

    def fitness(member: Member) -> tuple[float, ...]:
        chosen_at = member.chosen_at.timestamp() if member.chosen_at else 0
        has_task = bool(tasks.held_by(room, member.name))
        return role in member.roles, chosen_at, member.name == agent.name, has_task

    if len(own) > 1:
        return max(own, key=fitness).name
    return own[0].name if own else ""


def choose(decision: Decision, name: str, agent: Actor) -> None:
    """Make this the member that an agent acts as when it gives no name."""
    room = decision.room
    member = room.members.get(name)
    if member and member.machine == agent.machine and name_of(room, agent) != member.name:
        owner = member.agent if member.name == agent.name else agent.name
        decision.emit(MemberJoined(replace(member, agent=owner, chosen_at=decision.now)))


def has_role_name(member: Member) -> bool:
    """Whether an agent goes by its role's name here, and not by a name of its own choice."""
    stem = re.sub(r"-\d+$", "", FullName.parse(member.name).name)
    return member.agent not in ("", member.name) and stem in member.roles


def name_to_act_as(room: Room, agent: Actor, role: str) -> str:
    """As `name_of`, or else the machine's member that is named as the role and is no other agent's name."""
    named = _named_as(room, agent, role)
    return name_of(room, agent, role) or (named.name if named and named.agent in ("", named.name) else "")


def name_to_take(room: Room, agent: Actor, role: str) -> str:
    """The name under which an agent takes up a role: its own here, or else the role's first free name."""
    own = name_of(room, agent, role)
    if own and (role in room.members[own].roles or not has_role_name(room.members[own])):
        return own
    # The first release did not note whose a name is, so the first agent to ask from its machine has it.
    if (named := _named_as(room, agent, role)) and not named.agent:
        return named.name
    site = FullName.parse(agent.name).site
    names = (str(FullName(f"{role}-{number}" if number > 1 else role, site)) for number in count(1))
    return next(name for name in names if name not in room.members)


def take_up(decision: Decision, role: str, agent: str) -> None:
    """Note under whose role name the actor joined, and take a task. No `agent` means its own."""
    member = decision.member()
    if agent and member.agent not in ("", agent):
        raise BusError("name_taken", f"Another agent has just become {member.name}.", "Try again.")
    keep_for(decision, member.name, agent or member.agent or member.name)
    tasks.take(decision, role)


def keep_for(decision: Decision, name: str, agent: str) -> None:
    member = decision.room.members[name]
    if member.agent != agent:
        decision.emit(MemberJoined(replace(member, agent=agent)))


def _named_as(room: Room, agent: Actor, role: str) -> Member | None:
    """The member on an agent's machine that has a role, and that role's name."""
    member = room.members.get(str(FullName(role, FullName.parse(agent.name).site)))
    return member if member and member.machine == agent.machine and role in member.roles else None
