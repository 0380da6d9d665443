"""A team's board and tasks, as a terminal shows them."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from natsbus.cli import output
from natsbus.protocol.ops import teams as ops
from natsbus.protocol.ops.board import BoardResult
from natsbus.protocol.text import one_line, quoted

TEXT_CHARS = 60


def task_lines(title: str, task: ops.TaskView) -> Iterable[str]:
    status = "waiting for an answer" if task.status == "needs_user" else task.status
    if task.failure:
        status = "failed"
    holder = f", held by {task.holder}" if task.status == "working" else ""
    part = f", a part of {task.part_of}" if task.part_of else ""
    heading = f"{title} {task.id}: from {task.sender} to {task.role}, {status}{holder}{part}"
    yield output.styled(one_line(heading), bold=True)
    yield from text_lines(task)
    if task.failure:
        yield output.styled(quoted(task.failure, "  ! "), fg="red")


def text_lines(shown: ops.TaskView | ops.Outcome) -> Iterable[str]:
    yield quoted(f"{shown.body} […]" if shown.truncated else shown.body, "  │ ")
    if shown.files:
        yield one_line(f"  Files of entry {shown.seq}: {', '.join(file.name for file in shown.files)}")


def task_table(rows: Iterable[tuple[str, ops.TaskView]]) -> Iterable[str]:
    """Each task comes with the lines that lead to it in a tree."""
    return output.table(
        [
            {
                "id": lead + task.id + (f" → {task.current}" if task.current not in ("", task.id) else ""),
                "status": "STUCK" if task.stuck else task.status,
                "age": _age(task.since or task.at),
                "priority": task.priority or None,
                "sender": None if task.part else task.sender,
                "role": task.role,
                "holder": (task.holder or task.meant_for)
                + (f" ({task.holder_state})" if task.holder_state else ""),
                "waits_for": _few(task.waits_for),
                "text": one_line(task.body)[:TEXT_CHARS],
            }
            for lead, task in rows
        ]
    )


def stuck_lines(tasks: Iterable[ops.TaskView]) -> Iterable[str]:
    for task in tasks:
        if task.stuck:
            yield output.styled(one_line(f"{task.id} is stuck: {task.stuck}."), fg="red")


@output.lines.register
def _(result: BoardResult) -> Iterable[str]:
    drawn = {part.current for part in result.parts}
    tops = [task for task in (*result.active, *result.blocked, *result.queued) if task.id not in drawn]
    ids = drawn | {task.id for task in tops}
    finished = (task for task in result.chain if task.id not in ids)
    tops += [task for task in finished if _parts_of(task, result.parts) and not task.part]
    yield from task_table(row for task in tops for row in [("", task), *_tree(task, result.parts, "")])
    if hidden := max(0, result.in_queue - len(result.queued)):
        yield f"{hidden} more in the queue."
    yield from stuck_lines(result.active)
    for task in result.needs_user:
        yield from task_lines("For you:", task)
    if result.chain:
        steps = [result.chain[0].sender, *(task.role for task in result.chain)]
        yield one_line("Latest chain: " + " → ".join(steps))


def _tree(whole: ops.TaskView, parts: list[ops.TaskView], indent: str) -> Iterator[tuple[str, ops.TaskView]]:
    own = _parts_of(whole, parts)
    for part in own:
        branch, below = ("└ ", "  ") if part is own[-1] else ("├ ", "│ ")
        yield indent + branch, part
        yield from _tree(part, parts, indent + below)


def _parts_of(whole: ops.TaskView, parts: list[ops.TaskView]) -> list[ops.TaskView]:
    return [part for part in parts if part.part_of == (whole.current or whole.id)]


def _few(ids: tuple[str, ...]) -> str:
    return " ".join(ids) if len(ids) <= 4 else f"{' '.join(ids[:3])} +{len(ids) - 3}"


def _age(since: datetime) -> str:
    seconds = max(0, int((datetime.now(UTC) - since).total_seconds()))
    unit, size = next(
        (u, s) for u, s in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)) if seconds >= s or s == 1
    )
    return f"{seconds // size}{unit}"
