"""Delegating a part to one agent, which only that agent then takes."""

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.steering import Reassign
from natsbus.protocol.ops.teams import ANY_ROLE, Delegate
from natsbus.rules import consent, holds, tasks
from natsbus.rules.decision import Actor, Decision
from natsbus.rules.keys import Posted
from natsbus.rules.task_moves import find

USUAL_ROLE = "builder"


def to_agent(
    decision: Decision, op: Delegate, agent: Actor, new_token: str, check_limit: holds.CheckLimit
) -> Posted:
    """An agent that has no role gets the part's. A colleague's agent gets the part once that is allowed."""
    if agent.name == decision.actor.name:
        raise BusError("invalid", "You would wait for a part that only you may take.", "Name another agent.")
    member = decision.room.members.get(agent.name)
    roles = member.roles if member else ()
    role = tasks.role_in(decision.room, op.next_role, ANY_ROLE)
    posted = tasks.delegate(
        decision, op, agent.name, role if role != ANY_ROLE else _role_for(decision, op, roles)
    )
    if posted.duplicate:
        return posted
    part = find(decision, f"t{posted.seq}")
    if consent.is_lacking(decision, agent):
        if part.status == "blocked":
            problem = (
                f"{agent.name} needs its person's consent, which is asked only for a part that can start."
            )
            raise BusError("conflict", problem, "Delegate it once the tasks that it comes after are done.")
        holds.reassign(decision, Reassign(op.room, part.id), agent, new_token, check_limit)
    elif not roles:
        holds.assign(decision, part.role, agent, new_token, check_limit)
    return posted


def _role_for(decision: Decision, op: Delegate, own_roles: tuple[str, ...]) -> str:
    """Not the delegator's, in which the agent would go on to take the delegator's tasks."""
    ranked = decision.room.kind.ranked_roles()
    others = [role for role in ranked if role != op.role.strip().lower()]
    return [*own_roles, *(role for role in others if role == USUAL_ROLE), *others, *ranked][0]
