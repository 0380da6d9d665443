"""Stepping into a team's work: dropping a task, giving it to another agent, and giving an agent a role."""

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.steering import Dismiss, Reassign
from natsbus.protocol.ops.teams import TaskStatus
from natsbus.rules import aliases, claims, members, stuck, tasks
from natsbus.rules.decision import Actor, Decision
from natsbus.rules.task_moves import end_chains, find, latest, move, vacate
from natsbus.rules.team_state import Task


def dismiss(decision: Decision, op: Dismiss) -> int:
    """Accept a task that is with the person, or drop one that is unfinished, with its parts."""
    task = _not_handed_on(decision, op.task_id)
    if task.status in ("done", "dropped"):
        return task.seq
    if not decision.actor.person:
        whole = decision.room.work.active.get(task.part_of)
        if not whole or whole.holder != decision.member().name:
            raise BusError("forbidden", f"{task.id} is no part of your task.", "Ask your user to drop it.")
    elif task.status == "needs_user":
        status: TaskStatus = "dropped" if task.failed_at else "done"
        move(decision, replace(task, status=status, dropped_at=task.failed_at), task.status)
        end_chains(decision, *filter(None, [task.part]))
        return task.seq
    decision.require_not_ended()
    dropping = [task]
    for each in dropping:
        if each.status != "blocked":
            dropping += [latest(decision, find(decision, part)) for part in each.waits_for]
    for each in dropping:
        _drop(decision, each)
    end_chains(decision, *(each.chain for each in dropping))
    return task.seq


def _drop(decision: Decision, task: Task) -> None:
    text = f"{task.id} was dropped by {_who(decision)}."
    if task.status == "working":
        stop = f"{text} Its holder stops work on it, and its claims for it are freed."
        seq = decision.post("notice", stop, to=task.holder, type="dropped", reply_to=task.seq)
    else:
        seq = decision.post("task", text, to=task.role, type="dropped", reply_to=task.seq)
    claims.pass_on(decision, task)
    if task.status == "queued" and task.place is not None:
        vacate(decision, task.place)
    move(decision, replace(task, status="dropped", holder="", waits_for=(), dropped_at=seq), task.status)


def reassign(decision: Decision, op: Reassign, agent: Actor | None, new_token: str) -> int:
    """Take a task from its holder, and keep it for an agent or for anyone in its role. Claims go with it."""
    decision.require_not_ended()
    task = _not_handed_on(decision, op.task_id)
    if task.id not in decision.room.work.active:
        problem = f"{task.id} is {task.status}, so nobody can take it now."
        raise BusError("conflict", problem, "Reassign a task that is pending or working.")
    if not decision.actor.person and decision.member().name not in stuck.givers(decision.room, task):
        raise BusError("forbidden", f"You did not give {task.id}.", "Ask whoever did, or your user.")
    heir = agent.name if agent else ""
    if heir == task.holder and (heir or not (task.meant_for or task.failed_by)):
        return task.seq
    if (own := tasks.held_by(decision.room, heir)) and task.chain in own.waits_for:
        problem = f"{heir} waits for {task.id} to finish {own.id}, so it would never take it."
        raise BusError("conflict", problem, "Give it to another agent, or drop it.")
    if agent and not (heir in decision.room.members and decision.room.members[heir].roles):
        role = task.role if task.role in decision.room.kind.roles else decision.room.kind.entry
        assign(decision, role, agent, new_token)
    text = f"{task.id} was given to {heir or f'the role {task.role}'} by {_who(decision)}."
    if task.status == "working":
        stop = f"{text} {task.holder} stops work on it, and loses its claims for it."
        decision.post("notice", stop, to=task.holder, type="reassigned", reply_to=task.seq)
    else:
        decision.post("task", text, to=task.role, type="reassigned", reply_to=task.seq)
    claims.pass_on(decision, task, heir)
    meant_for = heir if task.meant_for else ""
    move(
        decision, replace(task, status="pending", holder=heir, meant_for=meant_for, failed_by=()), task.status
    )
    return task.seq


def assign(decision: Decision, role: str, agent: Actor, new_token: str) -> None:
    """Give an agent a role, and tell it so, which wakes it."""
    decision.require_not_ended()
    members.admit(decision, agent, Joining(role=role), new_token, start=decision.room.head)
    aliases.keep_for(decision, agent.name, decision.room.members[agent.name].agent or agent.name)
    tool = Hints("mcp", decision.room.id)("get-next-task", role=role, prompt=True)
    command = Hints("cli", decision.room.id, agent.name)("get-system-prompt", role=role)
    text = f"You now have the role {role} in this team. Get its instructions with {tool} or {command}."
    decision.post("notice", text, to=agent.name, type="assigned")


def _who(decision: Decision) -> str:
    """A site with several people names the person, since `user` would read as each reader's own."""
    return (decision.people.is_team and decision.actor.by) or decision.actor.name


def _not_handed_on(decision: Decision, task_id: str) -> Task:
    task = find(decision, task_id)
    if task.successor:
        now = latest(decision, task)
        problem = (
            f"{task.id} was handed on meanwhile. Its work is now {now.id}, for {now.role}: {now.status}."
        )
        fix = (
            "Nothing was changed."
            if now.status in ("done", "dropped")
            else f"Name {now.id} if you mean that."
        )
        raise BusError("conflict", problem, fix, task_id=now.id)
    return task
