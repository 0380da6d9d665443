"""Giving, taking, delegating and handing off a team's tasks."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from natsbus.protocol import limits
from natsbus.protocol.entries import AttachedFile
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import WAIT_MAX
from natsbus.protocol.ops import AllowSecret, Joining, Line, Op, Result, RoomRef, Timeout, check_body
from natsbus.protocol.ops.files import Paths, Upload
from natsbus.protocol.ops.talk import Key, WaitStatus
from natsbus.protocol.views import AsCommand, AsTool

ANY_ROLE = "any"

Role = Annotated[Line, Meta(description="Your role in the team.")]
TaskId = Annotated[Line, Meta(description="A task's id, such as t12.")]
TaskStatus = Literal["backlog", "queued", "blocked", "pending", "working", "needs_user", "done", "dropped"]
After = Annotated[list[TaskId], Meta(max_length=limits.PARTS, description="Tasks that must be done first.")]
Unnamed = Annotated[
    bool, Meta(description="Your name is only a default, so go by your role: builder, builder-2 and so on.")
]


class TaskView(Struct, kw_only=True, omit_defaults=True):
    id: str
    seq: int  # of the entry that holds its text
    status: TaskStatus | str
    role: str
    sender: str
    at: datetime
    body: str
    truncated: bool = False  # recap gives the whole text
    by: str = ""  # the person who wrote it, if one did
    whose: str = ""  # the person whose request it serves, on a site with several
    holder: str = ""
    parent: str = ""
    successor: str = ""  # the task that it was handed on as
    priority: int = 0
    files: tuple[AttachedFile, ...] = ()
    since: datetime | None = None  # when it got its status or holder
    root: str = ""  # the person's request that it serves
    part: str = ""  # the id of the part that it is, which stays as the part passes from role to role
    part_of: str = ""  # the delegator's task
    after: tuple[str, ...] = ()
    waits_for: tuple[str, ...] = ()  # what is unfinished: of `after`, or of its own parts
    holder_state: str = ""  # waiting, live, stale or offline; or blocked, at a dialog
    stuck: str = ""  # why it cannot go on
    meant_for: str = ""  # the one agent that may take it
    failure: str = ""  # why its last run failed, once that is with the person
    current: str = ""  # among a board's `parts`: the task that the part has become
    result: str = ""  # and its last message


class Outcome(Struct, kw_only=True, omit_defaults=True):
    """How a part or a dependency ended, and its last message."""

    id: str
    status: TaskStatus | str  # or `failed`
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
    status: str = ""  # "held", if a reassignment awaits the consent of the agent's person


class GiveTask(Op[TaskResult], frozen=True):
    """Give a team work, or answer what it handed to you."""

    verb = "task"
    access = "person"
    writes = keyed = True
    command = AsCommand(
        "task",
        "Teams",
        'task ROOM "Add rate limiting to the login route"',
        arguments="room body",
        options="now after reply_to retry role key allow_secret files:attach",
        text="body",
        textless="retry",
        team=True,
    )

    room: RoomRef
    body: Annotated[str, Meta(description="What you want done.")] = ""
    reply_to: Annotated[Line, Meta(description="The task that this answers.")] = ""
    role: Annotated[Line, Meta(description="Who starts: a role, or `any`. Default: the entry role.")] = ""
    key: Key = ""
    allow_secret: AllowSecret = False
    now: Annotated[bool, Meta(description="Start beside unfinished work, and do not queue.")] = False
    after: After = []  # noqa: RUF012
    files: Paths = []  # noqa: RUF012
    upload: Upload | None = None
    retry: Annotated[Line, Meta(description="A task that has failed, to give again as it is.")] = ""

    def __post_init__(self) -> None:
        if not self.retry:
            check_body(self.body)
        elif self.body or self.reply_to or self.role or self.after or self.files or self.upload:
            problem = "A retry gives a task again as it is, and takes nothing else."
            raise BusError("invalid", problem, "To add words, answer the task with `reply_to` (--reply-to).")
        if self.reply_to and self.after:
            raise BusError(
                "invalid", "An answer goes back at once, and waits for no task.", "Give one of the two."
            )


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
    command = AsCommand(
        "get-next-task",
        "Teams",
        "get-next-task ROOM --role builder",
        options="role timeout",
        defaults={"timeout": WAIT_MAX},
        team=True,
    )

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
    command = AsCommand(
        "delegate",
        "Teams",
        'delegate ROOM --role manager --next-role tester --message "Try the login" --after t2',
        options="role next_role agent message after key allow_secret files:attach",
        text="message",
        team=True,
    )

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
    agent: Annotated[Line, Meta(description="The one member or listed agent that is to take it.")] = ""

    def __post_init__(self) -> None:
        check_body(self.message, "message")


class Handoff(Op[TaskResult], frozen=True):
    """Complete your task and give the next one to a role, or to `user` to finish or to ask a question."""

    verb = "handoff"
    access = "member"
    writes = True
    command = AsCommand(
        "handoff",
        "Teams",
        'handoff ROOM --role builder --next-role reviewer --message "Done; see tests/test_login.py"',
        options="role next_role message task_id allow_secret files:attach",
        text="message",
        team=True,
    )
    tool = AsTool("handoff", "room role message next_role task_id allow_secret files")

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


class Prompt(Result):
    room: str
    prompt: str


class SystemPrompt(Op[Prompt], frozen=True):
    """Print all that an agent needs to take up a role, or to take it up again after a compaction."""

    verb = "system_prompt"
    access = "reader"
    command = AsCommand(
        "get-system-prompt", "Teams", "get-system-prompt ROOM --role builder", options="role", team=True
    )

    room: RoomRef
    role: Role
    unnamed: Unnamed = False
