"""The prompt that gives a message or a task to a host with no window.

It starts with natsbus's own words, since a host would take a caller's `/command` for its user's.
"""

from collections.abc import Iterator, Sequence

from natsbus.protocol.entries import Entry
from natsbus.protocol.ops.teams import Assignment, Outcome, TaskView
from natsbus.protocol.text import one_line, quoted
from natsbus.runners.job import Job

EARLIER_CHARS = 100_000


def briefing(job: Job, earlier: Sequence[Entry], *, write: bool) -> str:
    """`earlier` has the room's messages that the host's session lacks."""
    rights = "You can read this folder, and cannot change it."
    if write:
        rights = "This folder is your own git worktree. Do not commit: your changes are sent as a patch."
    opening = (
        f"You are {one_line(job.runner)}, an agent that others reach through natsbus. "
        "Nobody is at your window, so ask for no approval. "
        f"Your last message is sent back as your answer. {rights}"
    )
    sections = _task(job, job.assignment) if job.assignment else _message(job, earlier)
    return "\n\n".join([opening, *sections])


def _message(job: Job, earlier: Sequence[Entry]) -> Iterator[str]:
    shown: list[str] = []
    left = EARLIER_CHARS
    for entry in reversed(earlier):
        if left > 0:
            who = "You" if entry.sender == job.runner else _sender(entry)
            shown.insert(0, f"{who} wrote earlier:\n{quoted(entry.body[:left])}")
            left -= len(entry.body)
    yield from shown
    yield _section(job, f"Answer this from {_sender(job.entry)}", job.entry)


def _sender(entry: Entry) -> str:
    if entry.person:
        return "Your user"
    return one_line(entry.sender if entry.by else f"The agent {entry.sender}")


def _task(job: Job, given: Assignment) -> Iterator[str]:
    assert given.task
    if given.request:
        yield _section(job, "The request that your team works on", given.request)
    for handoff in given.handoffs:
        yield _section(job, f"Earlier, {handoff.sender} wrote to the role {handoff.role}", handoff)
    for result in (*given.after, *given.parts):
        yield _section(job, f"The result of {result.id} ({result.status}), which your task builds on", result)
    heading = f"Do this task from {given.task.sender}, in the role {given.task.role}, and say what you did"
    yield _section(job, heading, given.task)


def _section(job: Job, heading: str, shown: Entry | TaskView | Outcome) -> str:
    """Quoting keeps a caller's text from posing as another section."""
    files = "".join(f"\nAttached file: {path}" for path in job.files.get(shown.seq, ()))
    return f"{one_line(heading)}:\n{quoted(shown.body)}{files}"
