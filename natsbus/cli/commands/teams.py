"""Tasks and the backlog."""

from collections.abc import Iterable

from natsbus.cli import output
from natsbus.cli.commands.board import stuck_lines, task_lines, task_table, text_lines
from natsbus.cli.declare import ACTIONS, GROUPS, action, expose
from natsbus.cli.session import Session
from natsbus.protocol.ops import Result
from natsbus.protocol.ops import teams as ops
from natsbus.protocol.ops.board import Backlog, BacklogResult
from natsbus.protocol.ops.steering import Complete
from natsbus.protocol.text import escape_controls, one_line
from natsbus.protocol.views import AsCommand


@action("complete")
async def _complete(session: Session, op: Complete) -> Result:
    session.confirm(f"end {op.room}", only_on_a_terminal=True)
    return await session.call(op)


GROUPS["backlog"] = "Keep a team's work for later."
ACTIONS["backlog list"] = Session.call_for_all
for verb, text, options, example in (
    ("list", "List the backlog, the highest priority first.", "done", ""),
    ("add", "Add an item.", "content priority key allow_secret", ' --content "Cache the avatars"'),
    ("complete", "Mark an item as done.", "task_id", " --task-id t12"),
    ("reopen", "Put a finished item back.", "task_id priority", " --task-id t12"),
    ("promote", "Make an item a task for the entry role.", "task_id", " --task-id t12"),
):
    declared = AsCommand(
        f"backlog {verb}",
        "Teams",
        f"backlog {verb} ROOM --role builder{example}",
        help=text,
        options=f"role {options}",
        fixed={"action": verb},
        text="content" if verb == "add" else "",
        team=True,
    )
    expose(Backlog, declared)


def _outcomes(title: str, outcomes: list[ops.Outcome]) -> Iterable[str]:
    for outcome in outcomes:
        yield output.styled(
            one_line(f"{title} {outcome.id}: {outcome.status}, from {outcome.sender}"), bold=True
        )
        yield from text_lines(outcome)


@output.lines.register
def _(result: ops.Assignment) -> Iterable[str]:
    if not result.task:
        yield f"status: {result.status}"
        yield from stuck_lines(result.stuck)
        return
    if result.request:
        yield from task_lines("The user's request", result.request)
    for handoff in result.handoffs:
        yield from task_lines("Handoff", handoff)
    yield from _outcomes("It comes after", result.after)
    yield from task_lines("Your task", result.task)
    yield from _outcomes("Earlier part", result.earlier_parts)
    yield from _outcomes("Part", result.parts)
    if result.unread:
        yield f"You also have {result.unread} unread in this room."


@output.lines.register
def _(result: ops.TaskResult) -> Iterable[str]:
    task = result.task
    line = f"Task {task.id} for {task.holder or task.role} is {task.status}."
    if task.status == "needs_user":
        line = f"Handed {task.id} to the user."
    elif task.status == "blocked":
        line = f"Task {task.id} for {task.role} is blocked by {', '.join(task.waits_for)}."
    elif task.status == "done" and task.part:
        line = f"Part {task.part} of {task.part_of} is done."
    yield one_line(f"{line} It was stored before." if result.duplicate else line)


@output.lines.register
def _(result: BacklogResult) -> Iterable[str]:
    return task_table(("", task) for task in ([result.task] if result.task else result.tasks))


@output.lines.register
def _(result: ops.Prompt) -> Iterable[str]:
    return [escape_controls(result.prompt)]
