"""What a runner asks of the coordinator, and what its person asks about its runs."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from natsbus.protocol.entries import Run, RunStatus, State
from natsbus.protocol.ops import Line, Name, Op, Result, RoomRef, Seq, Timeout, check_body
from natsbus.protocol.ops.files import Paths, Upload
from natsbus.protocol.ops.teams import Assignment, TaskId
from natsbus.protocol.views import AsCommand

FAILURE = "run_failed"  # the type of an entry that reports a failed run
HOW_TO_OFFER = "To have one start when it is asked, run `natsbus offer --host HOST` in its repository."
PauseCause = Literal["failures", "budget"]


class ServedRoom(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A room as its runner must know it."""

    room: str
    mark: str  # differs whenever any of the rest may
    version: int  # grows with each record in its log
    state: State | str
    seen: int
    unread: int
    conversation: bool = False
    is_party: bool = False  # the conversation is with this runner, which was not brought in as a third
    start: int = 0  # a run is shown no entry up to this one, since its person was not asked about those
    ended: bool = False  # for good: a late answer opens a conversation again that has ended by itself
    full: bool = False  # its cap keeps a reply out, which that of a conversation never does
    close_proposed: bool = False  # and this member has yet to vote
    redactions: int = 0
    holding: tuple[str, ...] = ()  # the tasks that this member has taken
    task_offered: bool = False  # there is another that it could take

    @property
    def has_work(self) -> bool:
        return bool(self.unread or self.holding or self.task_offered or self.close_proposed)


class WorkNews(Result):
    changed: list[ServedRoom]
    gone: list[str]  # known rooms that it was removed from, or that have ended and hold nothing for it
    superseded: bool = False


class AwaitWork(Op[WorkNews], frozen=True):
    """As a runner, wait until a room has work for you, or one that you know has changed.

    In a room that you name, you are present while this call is open, and offline once you stop repeating it.
    """

    verb = "await_work"
    access = "member"
    waits = True

    room: RoomRef = ""  # none: each room of yours that no running runner has named
    timeout: Timeout = 0
    known: dict[str, str] = {}  # noqa: RUF012 - the last `mark` that you got, by room
    unnamed_only: bool = False  # also leave out the rooms of a runner that has ended


class Taken(Result):
    assignment: Assignment | None
    version: int  # of the room, once the task was taken


class TakeTask(Op[Taken], frozen=True):
    """As a runner, take one more task in any of your roles. One that you hold and do not run comes first."""

    verb = "take_task"
    access = "member"
    writes = idempotent = True

    room: RoomRef
    running: list[TaskId] = []  # noqa: RUF012


class Reported(Result):
    room: str
    seq: int
    status: RunStatus | str  # `stopped` where the task was no longer the runner's


class ReportRun(Op[Reported], frozen=True):
    """As a runner, store how a run ended: its reply, its handoff or the reason for its failure."""

    verb = "report_run"
    access = "member"
    writes = idempotent = True

    room: RoomRef
    run: Run
    key: Annotated[Line, Meta(min_length=1)]  # a second report under it stores nothing
    seq: Seq  # of the message or the task
    body: str = ""
    is_task: bool = False
    next_role: Line = "user"
    files: Paths = []  # noqa: RUF012
    upload: Upload | None = None
    allow_secret: Literal[False] = False  # nobody is there to judge

    def __post_init__(self) -> None:
        if self.body:
            check_body(self.body)


class PauseState(Result):
    paused: bool


class PauseRunner(Op[PauseState], frozen=True):
    """As a runner, tell your person that you have paused, and wait until they end the pause."""

    verb = "pause_runner"
    access = "reader"
    local_only = writes = idempotent = waits = True

    id: Line  # the same in each call for one pause
    cause: PauseCause
    count: Seq  # the failures in a row, or the runs in the budget
    timeout: Timeout = 0


class Resume(Op[Result], frozen=True):
    """End the pause of an offer or a runner, and start its budget anew."""

    verb = "resume"
    access = "reader"
    local_only = writes = idempotent = True

    agent: Annotated[Name, Meta(description="Its full name.")]
    person: Annotated[bool, Meta(description="As the person, for another machine's.")] = False


class RunRow(Struct, kw_only=True):
    agent: str
    machine: str
    room: str
    seq: int  # of the entry that reports it
    request_seq: int  # of the message or the task
    at: datetime  # its end
    status: RunStatus | str
    seconds: float
    tokens: int | None
    cost: float | None  # in US dollars
    reason: str  # why it failed or was stopped
    request: str  # the start of the message or the task
    task_id: str = ""


class RunTotals(Struct, kw_only=True):
    runs: int = 0
    failed: int = 0
    seconds: float = 0
    tokens: int | None = None  # of the runs that reported any
    cost: float | None = None


class RunList(Result):
    runs: list[RunRow]
    totals: RunTotals  # of all pages
    more: bool


class Runs(Op[RunList], frozen=True):
    """List the runs of your offers and runners on all of your machines: failures first, then the latest."""

    verb = "runs"
    access = "reader"
    local_only = True
    command = AsCommand(
        "runs", "Agent hosts", "runs --since 12h --failed", arguments="", options="since failed"
    )

    since: Annotated[float, Meta(gt=0, le=1e9, description="How far to look back, such as 12h or 7d.")] = (
        86400
    )
    failed: Annotated[bool, Meta(description="Only the runs that failed.")] = False
    skip: Annotated[int, Meta(ge=0, description="Leave out this many from the start.")] = 0
