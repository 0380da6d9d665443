"""An agent's turn as a state machine: when it may be woken, and what it is taken to have in hand.

It does no I/O. Its callers pass in each event, the time and the host's status, and act on the answers.
"""

from dataclasses import dataclass, field
from math import inf

from natsbus.hosts.host import HostStatus
from natsbus.hosts.runtime.proof import Returned
from natsbus.hosts.runtime.typed_prompts import is_typed

PROOF_SECONDS = 3  # after which a result that no hook has shown is taken to have been dropped
WAKE_SECONDS = 1  # within which a wake becomes a prompt
KEPT = 16  # results; the entries of an older one are confirmed by the agent's own `seen`, or come again


@dataclass
class Turn:
    wakes_in_turn: bool  # the host takes a wake during a turn well
    hears_of_tools: bool  # a hook is known to run after each tool call
    begun: bool = False  # as far as hooks and calls have shown
    calls: int = 0  # of natsbus tools, being served now
    last_call: float = 0  # when one last ended
    unproved: list[Returned] = field(default_factory=list)  # results that no hook has shown yet
    trusted_until: float = 0  # until then, what results have returned is taken to be in hand
    woken_at: float = -inf
    wake_held: bool = False  # the host holds a notice, and will start its next turn with it
    asked_to_listen: int = 0  # times, since a waker last ran
    typed: bool | None = None  # the user has typed in this turn. None until a prompt or a wake is known of
    typed_at: float = -inf  # when the user last did
    hears_of_prompts: bool = False  # a hook has reported one
    awaits_wake: bool = False  # a wake has been sent, and the host has yet to report its prompt

    # Events

    def prompt(self, now: float, text: str | None = None) -> bool:
        """Begin a new turn, and say whether its prompt is the notice of a wake."""
        woken, self.woken_at = now - self.woken_at < WAKE_SECONDS, -inf
        awaited = self.awaits_wake
        self.end()
        self.begun, self.awaits_wake = True, awaited
        self.hear(text, now)
        return woken

    def hear(self, prompt: str | None, now: float) -> None:
        """The host has reported a prompt. Where its hook gives no text, all but a wake's count as typed."""
        self.typed = not self.awaits_wake if prompt is None else is_typed(prompt)
        self.hears_of_prompts, self.awaits_wake = True, False
        if self.typed:
            self.typed_at = now

    def begin_call(self) -> None:
        self.calls += 1
        self.begun = True

    def end_call(self, now: float) -> None:
        self.calls -= 1
        self.last_call = now

    def give(self, result: Returned | None, now: float) -> None:
        """A call has returned. `result` is None if it held no entries."""
        self.wake_held = False
        self.trusted_until = now + PROOF_SECONDS if self.hears_of_tools else inf
        if result:
            self.unproved = [*self.unproved, result][-KEPT:]

    def prove(self, shown: object) -> list[Returned]:
        """The hook after a tool has run. Remove and give the results that it was shown."""
        self.hears_of_tools = True
        proved = [result for result in self.unproved if result.lies_within(shown)]
        self.unproved = [result for result in self.unproved if result not in proved]
        return proved

    def stop(self) -> None:
        """The agent has said its last word, so no proof can come now. A hook may still hold it."""
        self.trusted_until = 0
        self.unproved = []
        if self.typed:
            self.typed = False

    def end(self) -> None:
        self.stop()
        self.begun = self.wake_held = self.awaits_wake = False

    def wake(self, status: HostStatus, now: float) -> None:
        self.wake_held = self.running(status)
        self.woken_at = now
        self.awaits_wake = True
        self.typed = self.wake_held and bool(self.typed)  # a turn that goes on is still the user's
        self.asked_to_listen = 1  # the notice asks
        self.begun = True

    def ask_to_listen(self, times: int) -> bool:
        """Count a request to start a waker, unless the agent has had this many."""
        asked, self.asked_to_listen = self.asked_to_listen, max(self.asked_to_listen, times)
        return asked < times

    # Decisions

    def running(self, status: HostStatus) -> bool:
        """A turn that the user interrupts may end with no hook, so the host's own word goes first."""
        return self.begun and status != "idle"

    def can_wake(self, status: HostStatus) -> bool:
        """A host that cannot say whether a turn still runs is woken regardless, if it takes that well."""
        return not self.calls and (not self.running(status) or (self.wakes_in_turn and not status))

    def trusts_results(self, status: HostStatus, now: float) -> bool:
        return now < self.trusted_until and self.running(status)
