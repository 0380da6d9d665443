"""Looking up a team's tasks, and showing them to a caller."""

from collections.abc import AsyncIterator

import msgspec
from msgspec.structs import replace

from natsbus.coordinator.gate.access import RoomAccess, now
from natsbus.coordinator.replies import paging
from natsbus.protocol.ops import teams as ops
from natsbus.rules import task_moves, tasks
from natsbus.rules.team_state import Task

EXCERPT = 400  # bytes of a task's text, where it is one of many
LONG_EXCERPT = 2000  # the same on the board and in a prompt
LISTED = 50  # the most tasks of one status that are shown where there is no paging


def task_for(access: RoomAccess) -> Task | None:
    """The task that the caller, a member, could take now."""
    room = access.room
    return tasks.offered(room, access.name, room.members[access.name].roles, access.attendance, now())


async def find(access: RoomAccess, task_id: str) -> Task:
    fact = await access.fact(task_moves.task_key(task_id))
    if not fact:
        raise task_moves.no_such_task(task_id)
    return msgspec.convert(fact, Task)


async def latest(access: RoomAccess, task: Task) -> Task:
    """The latest task of this one's chain."""
    if task.successor and (noted := await access.fact(task_moves.latest_key(task.chain))):
        task = await find(access, noted)
    while task.successor:
        task = await find(access, task.successor)
    return task


async def in_list(
    access: RoomAccess, status: ops.TaskStatus, skip: int = 0, *, backward: bool = False
) -> AsyncIterator[Task]:
    """The backlog, or what was handed to the user: the highest priority first, then the oldest."""
    async for task in _tasks(access, access.walk(status, depth=3, backward=backward), skip):
        if task.status == status:  # and not moved during the walk
            yield task


async def finished_items(access: RoomAccess, skip: int) -> AsyncIterator[Task]:
    """The backlog's items whose work has ended, the newest first, each as done or dropped.

    A promoted item is itself done at its first handoff, so the end of its chain decides.
    """
    async for item in _tasks(access, access.walk(task_moves.FINISHED_ITEMS, depth=2, backward=True), 0):
        last = await latest(access, item)
        if last.ends_chain and (skip := skip - 1) < 0:
            yield replace(item, status="dropped" if last.status == "dropped" else "done", successor="")


async def _tasks(access: RoomAccess, seqs: AsyncIterator[int], skip: int) -> AsyncIterator[Task]:
    async for seq in seqs:
        if skip:
            skip -= 1
        else:
            yield await find(access, f"t{seq}")


async def listed(access: RoomAccess, status: ops.TaskStatus, *, last: bool = False) -> list[Task]:
    """The first few of such a list, or the last few."""
    found = []
    async for task in in_list(access, status, backward=last):
        found.append(task)
        if len(found) == LISTED:
            break
    return found[::-1] if last else found


async def queued(access: RoomAccess) -> list[Task]:
    """The first few in the queue."""
    work = access.room.work
    found: dict[str, Task] = {}
    place = work.dequeued
    while place < work.enqueued and len(found) < min(LISTED, work.queued):
        held = await access.fact(task_moves.place_key(place))
        if isinstance(held, int):  # a vacant run, which may have grown during the walk
            place = max(place, held)
        elif task_moves.stands_at(task := await find(access, held), place):
            found.setdefault(task.id, task)
        place += 1
    return list(found.values())


async def view(
    access: RoomAccess, task: Task, size: int | None = EXCERPT, *, stuck: str = ""
) -> ops.TaskView:
    entry = await access.entry(task.seq)
    body = entry.body if size is None else paging.cut(entry.body, size)
    people = access.call.people
    return ops.TaskView(
        id=task.id,
        seq=task.seq,
        status=task.status,
        role=task.role,
        sender=entry.sender if entry.by else access.call.shown(task.sender),
        by=entry.by,
        whose=access.call.shown(task.person or people.first) if people.is_team else "",
        at=entry.at,
        body=body,
        truncated=len(body) < len(entry.body),
        holder=access.call.shown(task.holder),
        parent=task.parent,
        successor=task.successor,
        priority=task.priority,
        files=entry.files,
        since=task.since or entry.at,
        root=task.root,
        part=task.part,
        part_of=task.part_of,
        after=task.after,
        waits_for=task.waits_for,
        holder_state=_holder_state(access, task),
        stuck=stuck,
        meant_for=access.call.shown(task.meant_for),
        failure=paging.cut((await access.entry(task.failed_at)).body, LONG_EXCERPT) if task.failed_at else "",
    )


def _holder_state(access: RoomAccess, task: Task) -> str:
    if task.status not in ("pending", "working") or task.holder not in access.seats:
        return ""
    standing = access.attendance.standing(task.holder)
    return "blocked" if standing.blocked else standing.presence


async def outcome(access: RoomAccess, chain: str, size: int | None) -> ops.Outcome:
    """Where a chain stands, and its last message."""
    task = await latest(access, await find(access, chain))
    entry = await access.entry(task.dropped_at or task.failed_at or task.seq)
    body = entry.body if size is None else paging.cut(entry.body, size)
    status = "done" if task.ends_chain and task.status == "needs_user" else task.status
    return ops.Outcome(
        id=chain,
        status="failed" if task.failed_at else status,
        seq=entry.seq,
        sender=entry.sender,
        body=body,
        truncated=len(body) < len(entry.body),
        files=entry.files,
    )


async def ancestors(access: RoomAccess, task: Task, most: int) -> list[Task]:
    """The tasks that led to this one, oldest first."""
    chain: list[Task] = []
    while task.parent and len(chain) < most:
        task = await find(access, task.parent)
        chain.insert(0, task)
    return chain
