"""Work that runs side by side: the parts of a task, and what a task depends on."""

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import PARTS
from natsbus.rules.decision import Decision
from natsbus.rules.task_moves import find, latest, move, require_capacity, start
from natsbus.rules.team_state import Task


def add(
    decision: Decision, whole: Task, role: str, message: str, after: list[str], meant_for: str = ""
) -> int:
    """Make a part of a task, and give its seq."""
    if len(whole.parts) >= PARTS:
        fix = "Gather them, and hand the task on to go on with more."
        raise BusError("too_large", f"A task has at most {PARTS} parts.", fix)
    require_capacity(decision)
    chains, unfinished = dependencies(decision, after)
    for chain in unfinished:
        _require_independent(decision, chain, whole)
    seq = decision.post("task", message, to=role, type="delegate", reply_to=whole.seq)
    part = Task(
        seq=seq,
        status="pending",
        role=role,
        sender=whole.holder,
        sender_role=whole.role,
        person=whole.person,
        root=whole.root or whole.id,
        parent=whole.id,
        origin="delegate",
        part=f"t{seq}",
        part_of=whole.id,
        returns_to=whole.role,
        meant_for=meant_for,
        after=chains,
        waits_for=unfinished,
    )
    split = replace(
        whole,
        parts=(*whole.parts, part.id),
        waits_for=(*whole.waits_for, part.id),
        earlier_parts=len(whole.parts) if whole.gathered else whole.earlier_parts,
        gathered=False,
    )
    move(decision, split, whole.status)
    start(decision, part)
    return seq


def dependencies(decision: Decision, task_ids: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The chains that these tasks belong to, and the unfinished ones among them."""
    ends = {task.chain: task for task in [latest(decision, find(decision, each)) for each in task_ids]}
    for chain, task in ends.items():
        if task.status == "dropped":
            raise _never_met(f"{chain} was dropped")
        if task.status == "backlog":
            raise _never_met(f"{chain} is only in the backlog")
    return tuple(ends), tuple(chain for chain, task in ends.items() if not task.ends_chain)


def _require_independent(decision: Decision, dependency: str, whole: Task) -> None:
    """Refuse a dependency that cannot end before the delegator's own task does."""
    in_hand = decision.room.work.by_chain()
    reached = [dependency]
    for chain in reached:
        if chain == whole.chain:
            raise _never_met(f"{dependency} cannot end before your task {whole.id} does")
        if chain in in_hand:
            reached += [other for other in in_hand[chain].waits_for if other not in reached]
        elif find(decision, chain).status == "queued":
            raise _never_met(f"{chain} is queued behind your task {whole.id}")


def _never_met(cause: str) -> BusError:
    return BusError("invalid", f"That dependency could never be met: {cause}.", "Leave it out.")
