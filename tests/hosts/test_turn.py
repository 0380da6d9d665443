"""Whatever a host reports, and in any order, an idle agent can be woken and no dropped result is trusted."""

import json

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from natsbus.hosts.runtime.proof import Returned
from natsbus.hosts.runtime.turn import KEPT, PROOF_SECONDS, WAKE_SECONDS, Turn

STATUSES = ("busy", "idle", "")


class Turns(RuleBasedStateMachine):
    @initialize(wakes_in_turn=st.booleans(), hooked=st.booleans())
    def start(self, wakes_in_turn, hooked):
        self.turn = Turn(wakes_in_turn, hooked)
        self.hooked = hooked
        self.now = 100.0
        self.in_turn = False
        self.calls = self.seq = self.requests = 0
        self.results = []  # of every turn
        self.provable = []
        self.returned_at = self.woken_at = None

    def lose_results(self):
        self.provable, self.returned_at = [], None

    @rule(seconds=st.sampled_from([0.25, WAKE_SECONDS, PROOF_SECONDS]))
    def pass_time(self, seconds):
        self.now += seconds

    @rule()
    def prompt(self):
        just_woken = self.woken_at is not None and self.now < self.woken_at + WAKE_SECONDS
        assert self.turn.prompt(self.now) == just_woken
        assert not self.turn.wake_held
        self.in_turn, self.woken_at = True, None
        self.lose_results()

    @rule()
    def call(self):
        self.turn.begin_call()
        self.calls += 1
        self.in_turn = True

    @precondition(lambda self: self.calls)
    @rule(with_entries=st.booleans())
    def answer(self, with_entries):
        self.seq += 1
        result = Returned(None, None, json.dumps({"seen": self.seq}), self.now, None)
        self.turn.give(result if with_entries else None, self.now)
        self.turn.end_call(self.now)
        self.calls -= 1
        self.returned_at = self.now
        if with_entries:
            self.results.append(result)
            self.provable = [*self.provable, result][-KEPT:]

    @precondition(lambda self: self.results)
    @rule(data=st.data(), cut=st.booleans())
    def hook_after_a_tool(self, data, cut):
        result = data.draw(st.sampled_from(self.results))
        proved = self.turn.prove([{"text": result.text[:-1] if cut else result.text}])
        assert proved == ([result] if result in self.provable and not cut else [])
        self.provable = [each for each in self.provable if each not in proved]
        if not self.hooked:  # a result from before the first hook is trusted for the rest of its turn
            self.hooked, self.returned_at = True, self.returned_at and float("inf")

    @rule(held=st.booleans())
    def stop(self, held):
        self.turn.stop()
        self.lose_results()
        if not held:
            self.turn.end()
            self.in_turn = False
            assert not self.turn.wake_held

    @rule(status=st.sampled_from(STATUSES))
    def mail_comes(self, status):
        if self.turn.can_wake(status):
            self.turn.wake(status, self.now)
            assert self.turn.wake_held == (self.in_turn and status != "idle")
            self.in_turn, self.woken_at, self.requests = True, self.now, 1

    @rule(times=st.sampled_from([1, 2]))
    def ask_to_listen(self, times):
        self.requests += self.turn.ask_to_listen(times)
        assert 1 <= self.requests <= 2
        assert not self.turn.ask_to_listen(times)

    @invariant()
    def an_idle_agent_can_be_woken_and_a_busy_one_is_left_alone(self):
        assert self.turn.can_wake("idle") == (not self.calls)
        assert self.turn.can_wake("busy") == (not self.calls and not self.in_turn)
        assert self.turn.can_wake("") == (not self.calls and (not self.in_turn or self.turn.wakes_in_turn))

    @invariant()
    def results_are_trusted_only_in_their_turn_and_until_a_hook_is_overdue(self):
        returned = self.in_turn and self.returned_at is not None
        trusted = returned and (not self.hooked or self.now < self.returned_at + PROOF_SECONDS)
        assert [self.turn.trusts_results(status, self.now) for status in STATUSES] == [
            trusted,
            False,
            trusted,
        ]


TestTurns = Turns.TestCase
TestTurns.settings = settings(max_examples=100, stateful_step_count=40)
