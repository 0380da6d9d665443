"""Pushing: waking an agent with the message itself, which saves the model a request.

A push is the result of the `wait` that a notice would have asked for. A carrier gives it to the host in a
form that has only a peer's authority. Whatever is not pushed, or not proved, stays due and gets a notice.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Protocol

import msgspec
from msgspec.structs import replace

from natsbus.client.bus import Bus
from natsbus.hosts.host import Payload
from natsbus.hosts.runtime.identity import Identity
from natsbus.hosts.runtime.mailbox import InboxRow
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.talk import Ack, Delivery, Wait

SETTLING_SECONDS = 5  # for which a push waits for the host to be idle; its user's stop hooks may be slow
ACCEPT_SECONDS = 5  # within which a host shows that it has taken a push
PAUSE_SECONDS = 600  # for which a host that has not taken one gets notices
ESCAPED_PAGES = 1.2  # escaping may make a page this much longer before a host would cut it

# What could open a tag, what looks like that, and the line ends that JSON leaves as they are.
_MARKUP = re.compile("[<\u02c2\u1438\u2039\u2329\u276e\u27e8\u3008\ufe64\uff1c\x85\u2028\u2029]")


@dataclass
class Push:
    row: InboxRow
    reader: Bus  # under the member's name
    page: Delivery
    result: str  # the page as JSON, in which no peer's text can be taken for markup
    conversation: str
    prompt: str = ""  # with which the host starts the turn
    accepted: bool = False  # the host has put it in the conversation
    processed: bool = False  # the model has since called a tool or ended its turn

    def covers(self, row: InboxRow) -> bool:
        """Whether nothing has come to this row that the page does not hold or announce."""
        unchanged = row.fingerprint == self.row.fingerprint or row.awaiting.head <= self.page.seen
        return row.key == self.row.key and unchanged


class Carrier(Protocol):
    """One host's way of taking a push."""

    own_only: bool  # the host tells the model that the text comes from its own user's agents
    acknowledges: bool  # the host answers `carry`; otherwise only its prompt hook shows that it took a push

    async def is_ready(self) -> bool:
        """Whether the host would take a push now."""

    def prompt_for(self, push: Push) -> str: ...

    async def carry(self, push: Push) -> None:
        """Start a turn with it. A failure is an `OSError`."""


class Pusher:
    """An agent's latest push, from reading its page until its cursor has moved."""

    def __init__(self, bus: Bus, identity: Identity, on_change: Callable[[], None]) -> None:
        self.carrier: Carrier | None = None
        self.unproved: Push | None = None
        self._bus = bus.with_traits(sliced=True, wakeable=True)  # it reads as the model's own call would
        self._bus.view, self._bus.page = "mcp", bus.settings.page_bytes
        self._identity = identity
        self._on_change = on_change
        self._latest: Push | None = None
        self._pushed: dict[str, str] = {}  # fingerprints by row, until a push is confirmed
        self._paused_until = 0.0
        self._confirming: asyncio.Task[None] | None = None

    @property
    def in_flight(self) -> bool:
        """Whether another wake must wait, since it might bring the same entries again."""
        return bool(self._confirming or (self.unproved and not self.unproved.accepted))

    def as_read(self, rows: list[InboxRow]) -> list[InboxRow]:
        """The rows as they will be once the push is proved."""
        if not (push := self.unproved):
            return rows
        return [
            row._replace(awaiting=replace(row.awaiting, unread=0, seen=push.page.seen))
            if push.covers(row)
            else row
            for row in rows
        ]

    async def prepare(self, rows: list[InboxRow]) -> Push | None:
        """Read the first room that has mail, if its page may be pushed. The same mail is pushed only once."""
        agent = self._identity.record
        row = next((row for row in rows if row.awaiting.unread), None)
        if not (row and (carrier := self.carrier)) or agent.dialect or monotonic() < self._paused_until:
            return None
        if self._pushed.get(row.key) == row.fingerprint:
            return None
        # Another site's coordinator has no say in who is this machine's person.
        if (carrier.own_only and FullName.parse(row.awaiting.room).site) or not await carrier.is_ready():
            return None
        reader = self._bus.named(agent.name).aliased(row.name)
        try:
            page = await reader.call(Wait(row.awaiting.room, timeout=0, own_only=carrier.own_only))
        except BusError:
            return None
        result = _MARKUP.sub(lambda found: f"\\u{ord(found[0]):04x}", msgspec.json.encode(page).decode())
        if not page.entries or len(result.encode()) > ESCAPED_PAGES * self._bus.page:
            return None
        return Push(row, reader, page, result, self._identity.origin.conversation)

    async def send(self, push: Push) -> bool:
        """Start a turn with a push, and say whether that may have worked."""
        self.unproved = self._latest = push
        self._pushed[push.row.key] = push.row.fingerprint
        if carrier := self.carrier:
            push.prompt = carrier.prompt_for(push)
            with suppress(OSError):
                async with asyncio.timeout(ACCEPT_SECONDS):
                    await carrier.carry(push)
                push.accepted |= carrier.acknowledges
                asyncio.get_running_loop().call_later(ACCEPT_SECONDS, self._give_up_unless_accepted, push)
                return True
        self._give_up_unless_accepted(push)
        return push.accepted

    async def on_hook(self, event: str, payload: Payload, patience: float) -> None:
        """Take what a hook proves. Hooks that run in the background may come in any order."""
        if not ((push := self._latest) and self.carrier):
            return
        is_its_prompt = push.prompt in (payload.prompt or "")
        if is_its_prompt and not self.carrier.acknowledges:  # even a late one shows that this way works
            push.accepted, self._paused_until = True, 0
        push.processed |= event in ("tool", "stop")
        if self.unproved and not self._confirming:
            # After Esc or an API error the notice waits for the next prompt, so that the agent stays stopped.
            passed_over = push.accepted and payload.prompt is not None and not is_its_prompt
            out_of_context = (
                payload.source == "compact" or push.conversation != self._identity.origin.conversation
            )
            if passed_over or out_of_context:
                self.unproved = None
            elif push.accepted and push.processed:
                self._confirming = asyncio.create_task(self._confirm(push))
        if self._confirming:
            await asyncio.wait([self._confirming], timeout=patience)

    async def _confirm(self, push: Push) -> None:
        try:
            with suppress(BusError):  # a notice then follows
                if (await push.reader.call(Ack(push.page.room, push.page.seen))).seen >= push.page.seen:
                    del self._pushed[push.row.key]
        finally:
            self.unproved = self._confirming = None
            self._on_change()

    def _give_up_unless_accepted(self, push: Push) -> None:
        """A host that holds, refuses or drops a push does not say so."""
        if self.unproved is push and not push.accepted:
            self.unproved = None
            self._paused_until = monotonic() + PAUSE_SECONDS
            self._on_change()
