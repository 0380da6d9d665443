"""Work that a team keeps for later."""

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.board import Backlog
from natsbus.rules.decision import Decision
from natsbus.rules.keys import Posted, entry_with_key, record_key
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.task_moves import enqueue, find, latest, move
from natsbus.rules.tasks import held_by
from natsbus.rules.team_state import Task


def change(decision: Decision, op: Backlog) -> Posted | int:
    """Add an item, or complete, reopen or promote one and give its seq.

    The first release gave a bare seq for an added item too, which a retry may read from the log.
    """
    if op.action == "add":
        return _add(decision, op)
    decision.require_not_ended()
    if not op.task_id:
        raise BusError("invalid", f"To {op.action} an item, name it.", "Give its task_id (--task-id).")
    item = find(decision, op.task_id)
    if item.origin != "backlog":
        raise BusError("invalid", f"{item.id} is not a backlog item.", "A task is completed by its handoff.")
    if item.successor and not (now := latest(decision, item)).ends_chain:
        problem = f"{item.id} was handed on, and its work goes on as {now.id}."
        raise BusError("conflict", problem, f"Let {now.id} finish, or drop it.")
    match op.action, item.status:
        case "complete", "backlog":
            move(decision, replace(item, status="done"), item.status)
        case "promote", "backlog":
            enqueue(decision, item, item.status)
        case "reopen", "done" | "dropped":
            move(decision, _item(decision, item.seq, item.sender, op.priority or item.priority), item.status)
        case ("promote", "done") | (_, "dropped"):
            raise BusError("conflict", f"{item.id} is {item.status}.", "Reopen it first.")
        case "complete", status if status != "done":
            problem = f"{item.id} has become a task and is {item.status}."
            raise BusError("conflict", problem, "Its handoff completes it.")
    return item.seq


def _add(decision: Decision, op: Backlog) -> Posted:
    options = f"priority={op.priority}"
    if first := entry_with_key(decision, op, options):
        return Posted(first, duplicate=True)
    decision.require_not_ended()
    refuse_secrets(op.content, allow=op.allow_secret)
    seq = decision.post("task", op.content, type="backlog")
    move(decision, _item(decision, seq, decision.actor.name, op.priority))
    record_key(decision, op.key, seq, options)
    return Posted(seq)


def _item(decision: Decision, seq: int, sender: str, priority: int) -> Task:
    role = decision.room.kind.entry
    held = held_by(decision.room, decision.actor.name)  # an agent notes it for the person that it works for
    person = held.person if held else decision.colleague
    return Task(
        seq=seq,
        status="backlog",
        role=role,
        sender=sender,
        priority=priority,
        origin="backlog",
        person=person,
    )
