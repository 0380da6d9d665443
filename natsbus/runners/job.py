"""One message or task, as it is given to a worker: a command, a host or a Python function."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from natsbus.protocol.entries import Entry
from natsbus.protocol.ops.teams import Assignment


class Failed(Exception):
    """A run has failed. The text is its reason, in full sentences, which the asker reads."""


@dataclass
class Job:
    runner: str  # its name
    room: str
    entry: Entry  # a task is an entry of the kind `task`
    folder: Path  # where it runs
    scratch: Path  # an empty folder, which is removed after the run
    earlier: Callable[[int], Awaitable[list[Entry]]]  # the room's latest messages after a seq and before this
    assignment: Assignment | None = None
    redactions: int = 0  # changes when text in the room is erased
    files: dict[int, list[Path]] = field(default_factory=dict)  # the attached ones, by their entry's seq

    # A worker sets these, also when it fails.
    tokens: int | None = None
    cost: float | None = None

    @property
    def thread(self) -> str:
        """What is remembered together: a room's messages, or a task as it passes from role to role."""
        task = self.assignment.task if self.assignment else None
        return f"{self.room} {task.part or task.root or task.id}" if task else self.room

    @property
    def subject(self) -> str:
        return f"task t{self.entry.seq}" if self.assignment else f"{self.entry.kind} {self.entry.seq}"


@dataclass
class Reply:
    text: str
    files: list[Path] = field(default_factory=list)


class Worker:
    label = ""  # its `host` in the directory
    environment: Mapping[str, str] = os.environ  # of its runs, whose credentials no reply may hold
    serial = False  # two jobs of one thread may not run at once
    reads_context = False  # it is also given the files of the results and the request that a task comes with
    skips_prompts = False  # it runs whatever commands a caller asks for, so tokens need consent too

    async def run(self, job: Job) -> Reply:
        """Do a job, or raise `Failed`. A job that is no longer wanted is cancelled."""
        raise NotImplementedError
