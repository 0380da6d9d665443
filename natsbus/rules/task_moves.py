"""Finding a task, and moving it: into the queue, out of it, and past what it waits for."""

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import ACTIVE_TASKS
from natsbus.protocol.ops.teams import ANY_ROLE
from natsbus.rules import seq_index
from natsbus.rules.decision import Decision
from natsbus.rules.events import FactNoted
from natsbus.rules.team_events import TaskDequeued, TaskMoved
from natsbus.rules.team_state import Task

LISTS = ("backlog", "needs_user")  # each of these statuses names a list: by priority, block and seq
FINISHED_ITEMS = "finished"  # the list of backlog items that are done or dropped: by block and seq


def task_number(task_id: str) -> int:
    """The seq of a task, given its id as someone typed it."""
    number = task_id.strip().lower().removeprefix("t")
    if not (number.isascii() and number.isdigit()):
        raise no_such_task(task_id)
    return int(number)


def task_key(task_id: str) -> str:
    """The fact that holds a task."""
    return f"task.t{task_number(task_id)}"


def latest_key(chain: str) -> str:
    """The fact that holds the id of a chain's latest task. Chains from before it existed lack it."""
    return f"latest.{chain}"


def place_key(place: int) -> str:
    """The fact that holds a task's id. At each end of a run of vacated places, it holds the other end."""
    return f"queue.{place}"


def no_such_task(task_id: str) -> BusError:
    fix = "Use an id such as t12 from a result."
    if "," in task_id or " " in task_id.strip():
        fix = "Give each id by itself; repeat the option for several."
    return BusError("invalid", f"There is no task {task_id!r} in this room.", fix)


def find(decision: Decision, task_id: str) -> Task:
    task = decision.fact(task_key(task_id), Task)
    if not task:
        raise no_such_task(task_id)
    return task


def latest(decision: Decision, task: Task) -> Task:
    """The latest task of this one's chain."""
    if task.successor and (noted := decision.fact(latest_key(task.chain), str)):
        task = find(decision, noted)
    while task.successor:
        task = find(decision, task.successor)
    return task


def move(decision: Decision, task: Task, was: str = "") -> None:
    """Store a task that is new or has changed. `was` is its status before."""
    before = decision.room.work.active.get(task.id)
    if was != task.status or (before and before.holder != task.holder):
        task = replace(task, since=decision.now, reported_stuck=False, to_wake=())
    decision.emit(TaskMoved(task, was))
    for status in LISTS:
        if status in (was, task.status):
            path = -task.priority, *seq_index.path_of(task.seq)
            seq_index.put(decision, status, path, present=status == task.status)
    finished = task.status in ("done", "dropped")
    if task.origin == "backlog" and finished != (was in ("done", "dropped")):
        seq_index.put(decision, FINISHED_ITEMS, seq_index.path_of(task.seq), present=finished)


def succeed(decision: Decision, task: Task, successor: Task) -> Task:
    """Complete a task, and give the next one of its chain, for the caller to move."""
    move(decision, replace(task, status="done", successor=successor.id), task.status)
    decision.emit(FactNoted(latest_key(task.chain), successor.id))
    return replace(
        successor,
        person=task.person,
        root=task.root or task.id,
        parent=task.id,
        part=task.part,
        part_of=task.part_of,
        returns_to=task.returns_to,
        after=task.after,
    )


def require_capacity(decision: Decision) -> None:
    work = decision.room.work
    if len(work.active) + len(work.blocked) >= ACTIVE_TASKS:
        problem = f"A team has at most {ACTIVE_TASKS} tasks and parts in hand."
        raise BusError("too_large", problem, "Let it finish some.")


def start(decision: Decision, task: Task, was: str = "") -> None:
    """Make a task pending, or blocked if it waits for others.

    One for no role goes to the best-ranked role that waits, or else to the first that asks.
    """
    if task.waits_for:
        move(decision, replace(task, status="blocked"), was)
        return
    room, role = decision.room, task.role
    if role == ANY_ROLE:
        busy = {task.sender, *(other.holder for other in room.work.active.values())}
        free = [name for name in room.members if name not in busy and decision.attendance.waiting(name)]
        roles = sorted({own for name in free for own in room.members[name].roles})
        role = min(roles, key=lambda role: room.kind.roles[role].priority, default=ANY_ROLE)
    move(decision, replace(task, status="pending", role=role), was)


def end_chains(decision: Decision, *chains: str) -> None:
    """Go on with what waited for these chains, or else with the queue."""
    for task in decision.room.work.by_chain().values():
        left = tuple(chain for chain in task.waits_for if chain not in chains)
        if left == task.waits_for:
            continue
        if task.status == "blocked":
            start(decision, replace(task, waits_for=left), task.status)
        else:
            move(
                decision,
                replace(task, waits_for=left, since=task.since if left else decision.now),
                task.status,
            )
    while decision.room.work.queued and not decision.room.work.active:
        _dequeue(decision)


def enqueue(decision: Decision, task: Task, was: str = "") -> None:
    """Start a task, or queue it behind unfinished work."""
    work = decision.room.work
    if work.active:
        decision.emit(FactNoted(place_key(work.enqueued), task.id))
        move(decision, replace(task, status="queued", place=work.enqueued), was)
    else:
        start(decision, task, was)


def vacate(decision: Decision, place: int) -> None:
    """Join a place to the vacant runs beside it, so that no reader of the queue wades through them."""
    first, last = _at(decision, place - 1), _at(decision, place + 1)
    if not isinstance(first, int) or place == decision.room.work.dequeued:
        first = place
    if not isinstance(last, int):
        last = place
    decision.emit(FactNoted(place_key(first), last))
    decision.emit(FactNoted(place_key(last), first))


def stands_at(task: Task, place: int) -> bool:
    """Whether a task is still queued at a place that names it. The first release vacated none."""
    return task.status == "queued" and task.place in (place, None)


def _dequeue(decision: Decision) -> None:
    place = decision.room.work.dequeued
    found = _at(decision, place)
    if isinstance(found, int):
        decision.emit(TaskDequeued(places=found - place + 1))
        return
    task = find(decision, str(found))
    decision.emit(TaskDequeued())
    if stands_at(task, place):
        start(decision, task, task.status)


def _at(decision: Decision, place: int) -> object:
    return decision.fact(place_key(place), object) if place >= 0 else None
