"""What `next_task` answers: a task with all that its holder needs, or why there is none."""

from collections.abc import Sequence

from msgspec import json
from msgspec.structs import replace

from natsbus.coordinator.gate.access import RoomAccess, now
from natsbus.coordinator.replies import paging
from natsbus.coordinator.replies.task_queries import ancestors, find, outcome, view
from natsbus.protocol.entries import PERSON
from natsbus.protocol.ops import teams as ops
from natsbus.protocol.text import some_of
from natsbus.rules import consent, stuck, tasks
from natsbus.rules.team_state import Task

CHAIN = 20  # the most earlier handoffs that are shown
STEP_BYTES = 900  # kept for an assignment's `next`, which spells out commands and the roles
BRIEF = 80  # bytes of a text that only reminds
STUCK_SHOWN = 5


async def with_task(access: RoomAccess, task: Task) -> ops.Assignment:
    """In slices, the task gets half of the page, the request a quarter, and the handoffs what is left.

    Results that come with the task get up to three quarters of the page first.
    """
    bytes_left = access.call.budget - STEP_BYTES
    sliced = access.call.sliced
    earlier = [await outcome(access, part, BRIEF) for part in task.parts[: task.earlier_parts]]
    chains = [*task.after, *task.parts[task.earlier_parts :]]
    results = await _outcomes(access, chains, bytes_left * 3 // 4 - len(json.encode(earlier)))
    if sliced:
        bytes_left -= len(json.encode([earlier, results]))
    own = await view(access, task, bytes_left // 2 if sliced else None)
    request = None
    if task.root:
        request = await view(access, await find(access, task.root), bytes_left // 4 if sliced else None)
    if sliced:
        bytes_left -= len(json.encode([own, request]))
    handoffs: list[ops.TaskView] = []
    for step in reversed([each for each in await ancestors(access, task, CHAIN) if each.parent]):
        row = await view(access, step)
        bytes_left -= len(json.encode(row))
        if bytes_left < 0:
            break
        handoffs.insert(0, row)
    assignment = replace(
        _without_task(access, "task", ""),
        task=own,
        request=request,
        handoffs=handoffs,
        after=results[: len(task.after)],
        parts=results[len(task.after) :],
        earlier_parts=earlier,
        surface_to_user=bool(access.room.surface_from),
        unread=access.cursor.unread,
    )
    assignment.next = " ".join([*_remarks(access, assignment, own), _how_to_finish(access, task)])
    return assignment


async def _outcomes(access: RoomAccess, chains: Sequence[str], size: int) -> list[ops.Outcome]:
    """Their last messages within this many bytes in all. What a short one leaves goes to the longer ones."""
    found = [await outcome(access, chain, None) for chain in chains]
    size -= sum(len(json.encode(replace(row, body="", truncated=True))) + 1 for row in found)
    for done, row in enumerate(sorted(found, key=lambda row: len(row.body))):
        body = paging.cut(row.body, size // (len(found) - done))
        row.truncated = body != row.body
        row.body = body
        size -= len(json.encode(body))
    return found


def _remarks(access: RoomAccess, assignment: ops.Assignment, task: ops.TaskView) -> list[str]:
    hint, results = access.hint, [*assignment.after, *assignment.parts]
    remarks = []
    if task.truncated:
        remarks.append(f"The task goes on: {hint('recap', after=task.seq - 1, offset=len(task.body))}.")
    if cut := next((row for row in (*results, *assignment.earlier_parts) if row.truncated), None):
        remarks.append(f"Read a cut result whole with, for {cut.id}, {hint('recap', after=cut.seq - 1)}.")
    shown: list[ops.TaskView | ops.Outcome] = [task, *results, *reversed(assignment.handoffs)]
    shown.append(assignment.request or task)
    if seq := next((row.seq for row in shown if row.files), 0):
        remarks.append(f"Get attached files by their `seq`, such as with {hint('fetch', str(seq))}.")
    if dropped := [row.id for row in results if row.status == "dropped"]:
        remarks.append(f"Dropped, and not done: {some_of(dropped, 5)}.")
    return remarks


def _how_to_finish(access: RoomAccess, task: Task) -> str:
    def finish(target: str) -> str:
        return access.hint("handoff", role=task.role, task_id=task.id, next_role=target, message="MESSAGE")

    team = access.room.kind
    roles = ", ".join(team.roles)
    if task.part:
        return (
            f"When done: {finish(task.returns_to)}. That ends this part of {task.part_of}; "
            f"another role passes it on. Roles: {roles}, user."
        )
    if access.room.surface_from:
        return f"When done: {finish(PERSON)}. Many handoffs have passed with no person."
    step = f"When done: {finish('ROLE')}."
    if task.role == team.entry and len(team.roles) > 2 and not (task.parts or task.after):
        split = access.hint("delegate", role=task.role, next_role="ROLE", message="MESSAGE")
        step += f" To have parts done side by side first: {split}."
    return f"{step} Roles: {roles}, user."


async def with_no_task(access: RoomAccess, role: str, *, woken: bool) -> ops.Assignment:
    """`woken`: the wait ends early, since work that the caller gave has become stuck."""
    room = access.room
    if access.call.waiter.ended:
        step = "A newer wait under this name took over; stop this one. If that is another agent, take a name."
        return _without_task(access, "superseded", step)
    if room.ended:
        return _without_task(access, room.state, "The team's work is over.")
    status = "notice" if woken else "timeout" if room.state == "open" else room.state
    again = f"Run {access.hint('get-next-task', role=role)} again."
    answer = _without_task(access, status, f"No task yet. {again}")
    if own := tasks.held_by(room, access.name):
        answer.waits_for = own.waits_for
        answer.next = f"{own.id} has {len(own.waits_for)} of its {len(own.parts)} parts to come. {again}"
    elif (member := room.members.get(access.name)) and not consent.takes_tasks(member, access.attendance):
        answer.next = "Your user has allowed no more tasks of this team. Stop here."
    found = stuck.find_all(room, access.attendance, now()).values()
    if given := [each for each in found if access.name in stuck.givers(room, each.task)][:STUCK_SHOWN]:
        answer.stuck = [await view(access, each.task, BRIEF, stuck=each.cause) for each in given]
        reassign = access.hint("reassign", given[0].task.id, role=role, agent="AGENT")
        answer.next = f"Work that you gave is stuck: give it to another with {reassign}. {answer.next}"
    return answer


def _without_task(access: RoomAccess, status: str, step: str) -> ops.Assignment:
    return ops.Assignment(status, access.ref, name=access.own_name, next=step)
