"""A room's state: what its log adds up to. Nothing here grows with history."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from natsbus.protocol.entries import Motion, State
from natsbus.protocol.names import digest
from natsbus.protocol.ops.claims import PathClaim
from natsbus.protocol.ops.overview import Question
from natsbus.protocol.seqs import Gaps, is_skipped
from natsbus.rules.kinds import Kind
from natsbus.rules.team_state import TaskQueue


class Member(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    machine: str
    reclaim_token: str
    joined_at: datetime
    start: int = 0  # its cursor when it joined
    model: str = ""
    roles: tuple[str, ...] = ()
    last_entry: int = 0  # the latest entry for it
    last_message: int = 0  # the latest message for it
    last_packet: int = 0  # the latest packet for it, or answer that was given at the cap
    proved: tuple[int, int] = (0, 0)  # the `seen` that came with its latest entry, and that entry
    last_handoff: str = ""  # the task that its latest handoff created
    agent: str = ""  # the agent's own name, where this member is its alias or its role name
    chosen_at: datetime | None = None  # when that agent last turned to it from another name
    brought_by: str = ""  # the machine that brought it into an open room, if that took consent
    one_task: bool = False  # its person allowed that once, and it has yet to take its task


class Hold(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An ask, a role or a task that awaits the consent of an agent's person. Its entry has the text."""

    seq: int
    at: datetime
    sender: str
    machine: str  # the sender's
    by: str = ""  # the person who sent it, if one did
    to: str  # the agent's name in this room
    agent: str  # its own name
    agent_machine: str
    role: str = ""  # that it is to be assigned
    task_id: str = ""  # that it is to be given


class OpenAsk(Struct, frozen=True, omit_defaults=True):
    """A question that one agent has yet to answer."""

    seq: int
    asker: str
    agent: str  # empty while the room awaits it
    at: datetime
    by: str = ""  # which person the asker is, if it is one
    passed_over: bool = False  # the agent has read it, and has written something else since


class Room(Struct, frozen=True, kw_only=True):
    id: str
    subject: str
    kind: Kind
    between: tuple[str, ...] = ()  # in a conversation: who began it, and the agent that was asked
    awaits: str = ""  # the repository whose next agent is to be that one
    awaits_party: str = ""  # the person whose agent it must be
    parties: tuple[str, ...] = ()  # for whom a conversation was opened; see `rules/audience.py`
    brought_in: tuple[str, ...] = ()  # the parties that it has been shown to since
    metadata: dict[str, Any] | None = None
    opened_by: str  # the command's id, so that a retry finds this room
    opener: tuple[str, str] | None = None  # the name and machine that opened it over MCP, until it joins
    opened_at: datetime
    active_at: datetime
    closed_at: datetime | None = None
    state: State = "open"
    deleted: bool = False
    unerased: bool = False  # deleted on a disk that was too full to erase it
    reason: str = ""
    head: int = 0
    gaps: Gaps = ()
    opened_above: int = 0  # the site's floor when it was opened, which therefore does not apply to it
    messages: int = 0
    last_message: int = 0  # the latest one for everybody
    last_addressed: int = 0  # the latest one for a single member
    hard_cap: int | None
    unattended: int = 0  # messages, or a team's handoffs, in a row with no person involved
    surface_from: int = 0  # the entry at which that run met the soft cap
    members: dict[str, Member] = field(default_factory=dict)
    votes: dict[Motion, tuple[str, ...]] = field(default_factory=dict)
    passed_over: tuple[str, ...] = ()  # stale at the close, so they may reopen it
    questions: dict[str, Question] = field(default_factory=dict)
    asks: tuple[OpenAsk, ...] = ()  # the oldest first
    shared_with: tuple[str, ...] = ()
    holds: tuple[Hold, ...] = ()
    work: TaskQueue = TaskQueue()
    claims: tuple[PathClaim, ...] = ()

    @property
    def ended(self) -> bool:
        return self.state in ("closed", "archived")

    @property
    def newest_message(self) -> int:
        """The latest message, whoever it was for."""
        return max(self.last_message, self.last_addressed)

    @property
    def at_cap(self) -> bool:
        return self.hard_cap is not None and self.messages >= self.hard_cap

    @property
    def is_conversation(self) -> bool:
        """Whether `ask` began it. It then ends by itself, with no vote and no notice."""
        return bool(self.between)

    @property
    def key(self) -> str:
        """Stands for the id in the buckets that cannot be erased. `opened_by` is random, and goes with it."""
        return digest(self.id, self.opened_by, length=20)

    def hold_at(self, seq: int) -> Hold | None:
        return next((hold for hold in self.holds if hold.seq == seq), None)

    def has_entry(self, seq: int) -> bool:
        return 0 < seq <= self.head and not is_skipped(seq, self.gaps)
