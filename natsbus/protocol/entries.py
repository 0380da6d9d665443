"""What members read."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

PERSON = "user"  # the sender of what a person posts, and the role that stands for the person
COLLEAGUE = " (colleague)"  # a person who is not the reader's own is shown as a sender by name, with this
SYSTEM = "natsbus"  # the sender of a notice that no member caused

# Results declare these, and other statuses, with `| str`, so that a client reads what a newer hub adds.
EntryKind = Literal["message", "signal", "vote", "notice", "task", "packet", "held"]
State = Literal["open", "paused", "closed", "archived"]
Motion = Literal["close", "extend"]
RunStatus = Literal["done", "failed", "stopped"]
Presence = Literal["waiting", "live", "stale", "offline"]


class AttachedFile(Struct, frozen=True, omit_defaults=True):
    name: str  # the sender's text, and never a path
    size: int
    sha256: str
    text: str | None = None  # of a text file that fits the page; set on delivery and never stored


class Run(Struct, frozen=True, omit_defaults=True):
    """How one run of a runner ended. The figures are those that its host gave, if any."""

    status: RunStatus | str
    seconds: float = 0
    tokens: int | None = None
    cost: float | None = None  # in US dollars


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    seq: int
    kind: EntryKind | str
    sender: str
    machine: str = ""
    at: datetime
    body: str = ""
    to: str = ""  # a member, or a task's role
    type: str = ""  # a message's own label, or which signal, motion or notice this is
    reply_to: int = 0
    question: int = 0  # the one that this responds to, where its sender named none with `reply_to`
    asked: tuple[str, ...] = ()  # the members to whom one question is put, where they are several
    human: bool = False  # an agent relays its person's words
    # Stored for any person. Delivered only for the reader's own person, or the one whose task it holds.
    person: bool = False
    by: str = ""  # the person who posted this, if one did
    severity: str = ""
    key: str = ""
    metadata: dict[str, Any] | None = None
    files: tuple[AttachedFile, ...] = ()
    run: Run | None = None  # the one that this is the result of
    redacted: bool = False  # its text and files were erased
    withheld: tuple[str, ...] = ()  # members that it does not reach, for lack of their person's consent
    hidden_from: tuple[str, ...] = ()  # machines that are not shown its text, for the same reason

    # Set on delivery and never stored.
    repeat: bool = False
    truncated: bool = False  # `body` stops short; recap gives the rest from `offset + len(body)`
    offset: int = 0

    def is_for(self, name: str) -> bool:
        """Whether a wait delivers this to a member. Tasks are taken by roles, not delivered."""
        is_mail = self.kind not in ("task", "held") and name not in self.withheld
        return self.sender != name and self.to in ("", name) and is_mail
