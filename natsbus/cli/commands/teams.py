"""Tasks and the backlog."""

from collections.abc import Iterable

from natsbus.cli import output
from natsbus.cli.commands.board import stuck_lines, task_lines, task_table, text_lines
from natsbus.cli.declare import GROUPS, expose
from natsbus.cli.session import Session
from natsbus.protocol.limits import WAIT_MAX
from natsbus.protocol.ops import Result
from natsbus.protocol.ops import teams as ops
from natsbus.protocol.ops.board import Backlog, BacklogResult
from natsbus.protocol.ops.steering import Complete, Dismiss, Reassign
from natsbus.protocol.text import escape_controls, one_line


async def _complete(session: Session, op: Complete) -> Result:
    session.confirm(f"end {op.room}", only_on_a_terminal=True)
    return await session.call(op)


expose(
    "get-next-task",
    ops.NextTask,
    "Teams",
    "get-next-task ROOM --role builder",
    options="role timeout",
    defaults={"timeout": WAIT_MAX},
    team=True,
)
expose(
    "delegate",
    ops.Delegate,
    "Teams",
    'delegate ROOM --role manager --next-role tester --message "Try the login" --after t2',
    options="role next_role message after key allow_secret files:attach",
    text="message",
    team=True,
)
expose(
    "handoff",
    ops.Handoff,
    "Teams",
    'handoff ROOM --role builder --next-role reviewer --message "Done; see tests/test_login.py"',
    options="role next_role message task_id allow_secret files:attach",
    text="message",
    team=True,
)
expose(
    "get-system-prompt",
    ops.SystemPrompt,
    "Teams",
    "get-system-prompt ROOM --role builder",
    options="role",
    team=True,
)
expose(
    "reassign",
    Reassign,
    "Teams",
    "reassign ROOM t12 --agent builder-2",
    arguments="room task_id",
    options="agent role",
    team=True,
)
expose(
    "dismiss",
    Dismiss,
    "Teams",
    "dismiss ROOM t12",
    arguments="room task_id",
    options="role",
    team=True,
)
expose("complete", Complete, "Teams", "complete ROOM", team=True, asks=True, action=_complete)

GROUPS["backlog"] = "Keep a team's work for later."
for action, text, options, example in (
    ("list", "List the backlog, the highest priority first.", "done", ""),
    ("add", "Add an item.", "content priority key allow_secret", ' --content "Cache the avatars"'),
    ("complete", "Mark an item as done.", "task_id", " --task-id t12"),
    ("reopen", "Put a finished item back.", "task_id priority", " --task-id t12"),
    ("promote", "Make an item a task for the entry role.", "task_id", " --task-id t12"),
):
    expose(
        f"backlog {action}",
        Backlog,
        "Teams",
        f"backlog {action} ROOM --role builder{example}",
        help=text,
        options=f"role {options}",
        fixed={"action": action},
        text="content" if action == "add" else "",
        team=True,
        action=Session.call_for_all if action == "list" else None,
    )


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
