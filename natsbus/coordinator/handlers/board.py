"""A team's backlog and its board."""

from collections.abc import Iterable

from msgspec.structs import replace

from natsbus.coordinator.gate.access import RoomAccess, handler, now
from natsbus.coordinator.replies import paging
from natsbus.coordinator.replies import task_queries as queries
from natsbus.coordinator.replies.task_queries import EXCERPT, LISTED, LONG_EXCERPT, find, view
from natsbus.protocol.ops import teams as ops
from natsbus.protocol.ops.board import Backlog, BacklogResult, Board, BoardResult
from natsbus.rules import backlog, stuck, tasks
from natsbus.rules.keys import Posted
from natsbus.rules.team_state import Task

PARTS_SHOWN = 300


@handler
async def keep_backlog(access: RoomAccess, op: Backlog) -> BacklogResult:
    tasks.role_in(access.room, op.role or access.room.kind.entry)
    if op.action == "list":
        return await _backlog_page(access, op)
    changed = await access.commit(backlog.change, op)
    landed = changed if isinstance(changed, Posted) else Posted(changed)
    item = await find(access, f"t{landed.seq}")
    step = _promote(access, item.id) if item.status == "backlog" else f"{item.id} is {item.status}."
    return BacklogResult(access.ref, [], await view(access, item), duplicate=landed.duplicate, next=step)


async def _backlog_page(access: RoomAccess, op: Backlog) -> BacklogResult:
    rows = paging.Rows[ops.TaskView](access.call)
    items = (
        queries.finished_items(access, op.skip) if op.done else queries.in_list(access, "backlog", op.skip)
    )
    async for item in items:
        if not rows.take(await view(access, item)):
            step = f"There is more: skip {op.skip + len(rows.taken)}."
            return BacklogResult(access.ref, rows.taken, more=True, next=step)
    step = "Each can be reopened." if op.done else _promote(access, "ID")
    return BacklogResult(access.ref, rows.taken, next=step if rows.taken else "It is empty.")


def _promote(access: RoomAccess, task_id: str) -> str:
    return f"When its turn comes, make it a task with {access.hint('backlog promote', task_id=task_id)}."


@handler
async def board(access: RoomAccess, op: Board) -> BoardResult:
    tasks.role_in(access.room, access.room.kind.entry)
    work = access.room.work
    causes = {key: each.cause for key, each in stuck.find_all(access.room, access.attendance, now()).items()}

    async def column(listed: Iterable[Task]) -> list[ops.TaskView]:
        return [await view(access, task, LONG_EXCERPT, stuck=causes.get(task.id, "")) for task in listed]

    last_id = op.task_id or work.latest
    last = await find(access, last_id) if last_id else None
    chain = [*await queries.ancestors(access, last, LISTED), last] if last else []
    shown = BoardResult(
        room=access.ref,
        active=await column(work.active.values()),
        blocked=await column(work.blocked.values()),
        queued=await column(await queries.queued(access)),
        needs_user=await column(await queries.listed(access, "needs_user", last=True)),
        chain=await column(chain),
        parts=await _parts(access, [*work.active.values(), *chain], causes),
        state=access.room.state,
        in_queue=work.queued,
    )
    hint = access.hint_for()
    if access.room.ended:
        shown.next = "The team's work is over."
    elif shown.needs_user and shown.needs_user[0].failure:
        shown.next = f"Give it again with {hint('task', retry=shown.needs_user[0].id)}."
    elif shown.needs_user:
        shown.next = f"Answer with {hint('task', 'BODY', reply_to=shown.needs_user[0].id)}."
    elif causes:
        reassign = hint.for_person()("reassign", next(iter(causes)), agent="AGENT")
        shown.next = f"Give stuck work to another with {reassign}."
    else:
        shown.next = f"Give work with {hint('task', 'BODY')}."
    return shown


async def _parts(access: RoomAccess, wholes: list[Task], causes: dict[str, str]) -> list[ops.TaskView]:
    """Each part under its own id and text, as it stands now."""
    rows = []
    for part in list(dict.fromkeys(part for whole in wholes for part in whole.parts))[:PARTS_SHOWN]:
        first = await find(access, part)
        current = await queries.latest(access, first)
        begun = await view(access, first)
        moved_on = current is not first or current.dropped_at
        row = replace(
            await view(access, current, stuck=causes.get(current.id, "")),
            id=begun.id,
            seq=begun.seq,
            sender=begun.sender,
            at=begun.at,
            body=begun.body,
            truncated=begun.truncated,
            files=begun.files,
            parent=begun.parent,
            current=current.id,
            result=(await queries.outcome(access, part, EXCERPT)).body if moved_on else "",
        )
        if current.status == "done":  # show who finished it, and not whom the result went to
            row.role = current.sender_role
            row.holder = access.call.shown(current.sender)
        rows.append(row)
    return sorted(rows, key=lambda row: row.seq)
