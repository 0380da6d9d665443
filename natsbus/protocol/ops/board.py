"""A team's backlog and its board."""

from typing import Annotated, Literal

from msgspec import Meta

from natsbus.protocol.ops import AllowSecret, Line, Op, Result, RoomRef, Seq, check_body
from natsbus.protocol.ops.talk import Key
from natsbus.protocol.ops.teams import (
    Role,
    TaskId,
    TaskView,
)
from natsbus.protocol.views import AsCommand, AsTool


class BacklogResult(Result):
    room: str
    tasks: list[TaskView]
    task: TaskView | None = None
    more: bool = False
    duplicate: bool = False


class Backlog(Op[BacklogResult], frozen=True):
    """Keep a team's work for later. `promote` makes an item a task."""

    verb = "backlog"
    access = "reader"
    writes = keyed = True
    tool = AsTool(
        "backlog", "room action role content task_id priority skip allow_secret key", help={"key": ""}
    )

    room: RoomRef
    action: Literal["list", "add", "complete", "reopen", "promote"] = "list"
    role: Role = ""
    content: Annotated[str, Meta(description="The item to add.")] = ""
    task_id: TaskId = ""
    priority: Annotated[int, Meta(ge=-1000, le=1000, description="Higher is listed first.")] = 0
    skip: Annotated[Seq, Meta(description="Leave out this many from the list's start.")] = 0
    allow_secret: AllowSecret = False
    person: bool = False
    key: Key = ""
    done: Annotated[bool, Meta(description="List the finished items, the newest first.")] = False

    def __post_init__(self) -> None:
        if self.action == "add":
            check_body(self.content, "content")

    @property
    def is_write(self) -> bool:
        return self.action != "list"


class BoardResult(Result):
    room: str
    active: list[TaskView]
    queued: list[TaskView]
    needs_user: list[TaskView]
    chain: list[TaskView]  # the latest task, after those that led to it
    blocked: list[TaskView] = []  # noqa: RUF012
    parts: list[TaskView] = []  # noqa: RUF012 - of the active tasks and the one asked for, finished ones too
    state: str = "open"  # the room's
    in_queue: int = 0  # `queued` holds only the first of them


class Board(Op[BoardResult], frozen=True):
    """Show a team's tasks: their parts, holders and ages, what is stuck, and what was handed to you."""

    verb = "board"
    access = "reader"
    command = AsCommand("board", "Teams", "board ROOM", options="task_id", team=True)

    room: RoomRef
    task_id: Annotated[Line, Meta(description="Show this task's parts, and the chain that led to it.")] = ""
