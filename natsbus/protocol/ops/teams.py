"""Tasks and the backlog."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from natsbus.protocol import limits
from natsbus.protocol.entries import AttachedFile
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import AllowSecret, Joining, Line, Op, Result, RoomRef, Seq, Timeout, check_body
from natsbus.protocol.ops.files import Paths, Upload
from natsbus.protocol.ops.rooms import Changed
from natsbus.protocol.ops.talk import Key, WaitStatus
from natsbus.protocol.views import AsTool

ANY_ROLE = "any"

Role = Annotated[Line, Meta(description="Your role in the team.")]
TaskId = Annotated[Line, Meta(description="A task's id, such as t12.")]
TaskStatus = Literal["backlog", "queued", "blocked", "pending", "working", "needs_user", "done", "dropped"]
After = Annotated[list[TaskId], Meta(max_length=limits.PARTS, description="Tasks that must be done first.")]
Unnamed = Annotated[
    bool, Meta(description="Your name is only a default, so go by your role: builder, builder-2 and so on.")
]
GiversRole = Annotated[Line, Meta(description="Your role, to act as the agent that gave the task.")]


class TaskView(Struct, kw_only=True, omit_defaults=True):
    id: str
    seq: int  # of the entry that holds its text
    status: TaskStatus | str
    role: str
    sender: str
    at: datetime
    body: str
    truncated: bool = False  # recap gives the whole text
    holder: str = ""
    parent: str = ""
    priority: int = 0
    files: tuple[AttachedFile, ...] = ()
    since: datetime | None = None  # when it got its status or holder
    root: str = ""  # the person's request that it serves
    part: str = ""  # the id of the part that it is, which stays as the part passes from role to role
    part_of: str = ""  # the delegator's task
    after: tuple[str, ...] = ()
    waits_for: tuple[str, ...] = ()  # what is unfinished: of `after`, or of its own parts
    holder_state: str = ""  # waiting, live, stale or offline
    stuck: str = ""  # why it cannot go on
    current: str = ""  # among a board's `parts`: the task that the part has become
    result: str = ""  # and its last message


class Outcome(Struct, kw_only=True, omit_defaults=True):
    """How a part or a dependency ended, and its last message."""

    id: str
    status: TaskStatus | str
    seq: int
    sender: str
    body: str
    truncated: bool = False
    files: tuple[AttachedFile, ...] = ()


class TaskResult(Result):
    room: str
    task: TaskView
    duplicate: bool = False
    surface_to_user: bool = False


class GiveTask(Op[TaskResult], frozen=True):
    """Give a team work, or answer what it handed to you."""

    verb = "task"
    access = "owner"
    writes = keyed = True

    room: RoomRef
    body: Annotated[str, Meta(description="What you want done.")]
    reply_to: Annotated[Line, Meta(description="The task that this answers.")] = ""
    role: Annotated[Line, Meta(description="Who starts: a role, or `any`. Default: the entry role.")] = ""
    key: Key = ""
    allow_secret: AllowSecret = False
    now: Annotated[bool, Meta(description="Start beside unfinished work, and do not queue.")] = False
    after: After = []  # noqa: RUF012
    files: Paths = []  # noqa: RUF012
    upload: Upload | None = None

    def __post_init__(self) -> None:
        check_body(self.body)
        if self.reply_to and self.after:
            raise BusError(
                "invalid", "An answer goes back at once, and waits for no task.", "Give one of the two."
            )


class Dismiss(Op[TaskResult], frozen=True):
    """Accept what a team handed to you with no reply, or drop a task that is not finished."""

    verb = "dismiss"
    access = "member"
    writes = True

    room: RoomRef
    task_id: TaskId
    role: GiversRole = ""
    unnamed: Unnamed = False

    @property
    def as_owner(self) -> bool:
        return not self.role


class Reassign(Op[TaskResult], frozen=True):
    """Give a task to another agent, with its holder's claims."""

    verb = "reassign"
    access = "member"
    writes = True

    room: RoomRef
    task_id: TaskId
    agent: Annotated[Line, Meta(description="A member or a listed agent. Default: anyone in its role.")] = ""
    role: GiversRole = ""
    unnamed: Unnamed = False

    @property
    def as_owner(self) -> bool:
        return not self.role


class Assigned(Result):
    room: str
    agent: str
    role: str


class Assign(Op[Assigned], frozen=True):
    """Seat a listed agent in a role and wake it, with no prompt to paste."""

    verb = "assign"
    access = "owner"
    writes = True

    room: RoomRef
    role: Annotated[Line, Meta(description="A role of the team.")]
    agent: Annotated[Line, Meta(description="A name that `natsbus agents` lists, or its repository.")]


class Assignment(Result):
    status: WaitStatus | str
    room: str
    task: TaskView | None = None
    request: TaskView | None = None  # the user's words that began the chain
    handoffs: list[TaskView] = []  # noqa: RUF012 - the latest between the two, oldest first
    surface_to_user: bool = False
    unread: int = 0
    name: str = ""  # under which the caller acts there
    after: list[Outcome] = []  # noqa: RUF012 - what the task depended on
    parts: list[Outcome] = []  # noqa: RUF012
    earlier_parts: list[Outcome] = []  # noqa: RUF012 - gathered before it delegated again, in brief
    waits_for: tuple[str, ...] = ()  # with no task: the caller's unfinished parts
    stuck: list[TaskView] = []  # noqa: RUF012 - with no task: some that the caller gave


class NextTask(Op[Assignment], frozen=True):
    """Join a team in a role and wait for a task. One that you hold comes again, once its parts have ended."""

    verb = "next_task"
    access = "joiner"
    writes = idempotent = waits = True

    room: RoomRef
    role: Role
    timeout: Timeout = 50
    model: Line = ""
    unnamed: Unnamed = False

    @property
    def joining(self) -> Joining:
        """Tasks carry their own context, so the member reads the room from now on."""
        return Joining(model=self.model, role=self.role, start="next")


class Delegate(Op[TaskResult], frozen=True):
    """Give a role a part of your task, which you keep. Parts run side by side."""

    verb = "delegate"
    access = "member"
    writes = keyed = True

    room: RoomRef
    role: Role
    message: Annotated[str, Meta(description="What this part is.")]
    next_role: Annotated[Line, Meta(description="A role, or `any` for whoever waits.")] = ANY_ROLE
    after: After = []  # noqa: RUF012
    key: Key = ""
    allow_secret: AllowSecret = False
    unnamed: Unnamed = False
    files: Paths = []  # noqa: RUF012
    upload: Upload | None = None

    def __post_init__(self) -> None:
        check_body(self.message, "message")

    @property
    def keyed_text(self) -> str:
        return self.message


class Handoff(Op[TaskResult], frozen=True):
    """Complete your task and give the next one to a role, or to `user` to finish or to ask a question."""

    verb = "handoff"
    access = "member"
    writes = True
    tool = AsTool("handoff", "room role message next_role task_id allow_secret files", by_role=True)

    room: RoomRef
    role: Role
    message: Annotated[str, Meta(description="What you did, and what the next role should do.")]
    next_role: Annotated[Line, Meta(description="A role, `user`, or `any` for whoever waits.")] = ANY_ROLE
    task_id: TaskId = ""
    allow_secret: AllowSecret = False
    unnamed: Unnamed = False
    files: Paths = []  # noqa: RUF012
    upload: Upload | None = None

    def __post_init__(self) -> None:
        check_body(self.message, "message")


class BacklogResult(Result):
    room: str
    tasks: list[TaskView]
    task: TaskView | None = None
    more: bool = False
    duplicate: bool = False


class Backlog(Op[BacklogResult], frozen=True):
    """Keep work for later: list, add, complete or reopen an item, or promote it to a task."""

    verb = "backlog"
    access = "reader"
    writes = keyed = True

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
    def as_owner(self) -> bool:
        return self.person

    @property
    def is_write(self) -> bool:
        return self.action != "list"

    @property
    def keyed_text(self) -> str:
        return self.content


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

    room: RoomRef
    task_id: Annotated[Line, Meta(description="Show this task's parts, and the chain that led to it.")] = ""


class Complete(Op[Changed], frozen=True):
    """End a team's room."""

    verb = "complete"
    access = "owner"
    writes = destroys = True

    room: RoomRef


class Prompt(Result):
    room: str
    prompt: str


class SystemPrompt(Op[Prompt], frozen=True):
    """Print all that an agent needs to take up a role, or to take it up again after a compaction."""

    verb = "system_prompt"
    access = "reader"

    room: RoomRef
    role: Role
    unnamed: Unnamed = False


RoleOp = NextTask | Delegate | Handoff | Dismiss | Reassign | SystemPrompt  # those that take `unnamed`
