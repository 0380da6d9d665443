"""A team's tasks, as its log adds them up.

A handoff ends one task and makes the next. Those that follow each other are a chain, which is known by
the id of its first task: the person's request, or a part that was delegated.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from natsbus.protocol.ops.teams import TaskStatus


class Task(Struct, frozen=True, kw_only=True, omit_defaults=True):
    seq: int  # of the entry that holds its text
    status: TaskStatus
    since: datetime | None = None  # when it got its status or holder, or its last part ended
    role: str
    sender: str
    sender_role: str = ""
    holder: str = ""  # while it is pending: the one member that may take it
    root: str = ""  # the person's request that it serves
    parent: str = ""
    successor: str = ""
    priority: int = 0
    origin: Literal["user", "reply", "handoff", "backlog", "delegate"]
    place: int | None = None  # in the queue
    dropped_at: int = 0  # the entry that says who dropped it
    failed_by: tuple[str, ...] = ()  # the runners whose runs of it failed, and which do not take it again
    failed_at: int = 0  # the entry that says why, once the failure is with the person
    meant_for: str = ""  # the one agent that its delegator chose

    # The same all along a chain
    person: str = ""  # whose request it serves; none for the site's first person
    part: str = ""  # the chain's id, if it is a part
    part_of: str = ""  # the delegator's task
    returns_to: str = ""  # the delegator's role
    after: tuple[str, ...] = ()  # the chains that it depends on

    waits_for: tuple[str, ...] = ()  # unfinished chains: of `after` while it is blocked, later of `parts`
    parts: tuple[str, ...] = ()
    earlier_parts: int = 0  # how many of them were gathered before it delegated again
    gathered: bool = False  # its holder has been given the results of all of them

    reported_stuck: bool = False
    to_wake: tuple[str, ...] = ()  # its givers whose `next_task` has yet to say that it is stuck

    @property
    def id(self) -> str:
        return f"t{self.seq}"

    @property
    def chain(self) -> str:
        return self.part or self.root or self.id

    @property
    def ends_chain(self) -> bool:
        """For a chain's latest task. A part that is with the person is a question, and goes on."""
        return self.status in ("done", "dropped") or (self.status == "needs_user" and not self.part)


class TaskQueue(Struct, frozen=True, omit_defaults=True):
    """A team's tasks in hand. Queued and finished ones are facts with keys of their own."""

    active: dict[str, Task] = field(default_factory=dict)  # pending or working
    blocked: dict[str, Task] = field(default_factory=dict)
    enqueued: int = 0  # the queue's places run from `dequeued` up to this
    dequeued: int = 0
    queued: int = 0
    needs_user: int = 0
    latest: str = ""

    def by_chain(self) -> dict[str, Task]:
        """The active and the blocked tasks."""
        return {task.chain: task for task in (*self.active.values(), *self.blocked.values())}
