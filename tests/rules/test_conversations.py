"""Random commands and clocks, judged against a plain model of the promises."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.rooms import Signal, Vote
from natsbus.protocol.ops.talk import Send
from natsbus.rules import ballots, lifecycle, members, messages
from natsbus.rules.events import CapExtended, EntryPosted, MemberLeft, StateChanged
from tests.rules.world import World

NAMES = st.sampled_from(["a", "b", "c", "Agent: Ü.1"])
MOTIONS = st.sampled_from(["close", "extend"])


class Conversation(RuleBasedStateMachine):
    @initialize(cap=st.integers(1, 4), names=st.sets(NAMES, min_size=1))
    def open(self, cap, names):
        self.world = World(hard_cap=cap)
        self.cap, self.votes, self.keys = cap, {"close": set(), "extend": set()}, {}
        for name in sorted(names):
            self.world.join(name)

    def do(self, name, rule, *arguments):
        """Every ballot that passes is checked against the votes that the model knows of."""
        world = self.world
        present = set(world.room.members)
        outcome = world.do(name, rule, *arguments)
        for event in world.last:
            awake = {member for member in present if world.attendance.is_here(member)}
            match event:
                case EntryPosted(entry) if entry.kind == "vote":
                    self.votes[entry.type].add(entry.sender)
                case EntryPosted(entry) if entry.kind == "message":
                    self.withdraw(entry.sender)
                case MemberLeft(gone):
                    present.discard(gone)
                    self.withdraw(gone)
                case CapExtended():
                    assert name == "user" or (awake <= self.votes["extend"] and len(awake) >= 2)
                    self.cap += 20
                    self.votes["extend"].clear()
                case StateChanged("closed" | "archived" as state):
                    assert state == "archived" or name == "user" or (awake and awake <= self.votes["close"])
                    self.votes = {"close": set(), "extend": set()}
        return outcome

    def withdraw(self, name):
        for voters in self.votes.values():
            voters.discard(name)

    @rule(name=NAMES, machine=st.sampled_from(["desk", "laptop"]))
    def join(self, name, machine):
        holder = self.world.room.members.get(name)
        outcome = self.world.join(name, machine=machine)
        assert isinstance(outcome, BusError) == bool(holder and holder.machine != machine)

    @rule(
        name=NAMES | st.just("user"),
        behind=st.sampled_from([0, 0, 0, 1, 5]),
        key=st.sampled_from(["", "", "k"]),
    )
    def send(self, name, behind, key):
        before, seen = self.world.room, max(0, self.world.room.head - behind)
        outcome = self.do(name, messages.send, Send("room", "text", key=key), seen)
        if isinstance(outcome, BusError):
            assert self.world.room is before
        elif key and (name, key) in self.keys:
            assert (outcome.seq, outcome.duplicate, self.world.last) == (self.keys[name, key], True, [])
        else:
            self.keys[name, key] = outcome.seq
            missed = [
                e for e in self.world.entries[seen : before.head] if e.kind == "message" and e.sender != name
            ]
            assert name == "user" or not missed

    @rule(name=NAMES, motion=MOTIONS)
    def vote(self, name, motion):
        self.do(name, ballots.vote, Vote("room", motion), self.world.room.head)

    @rule(motion=st.just("extend"))
    def force(self, motion):
        self.do("user", ballots.vote, Vote("room", motion, force=True), 0)

    @rule(name=NAMES, kind=st.sampled_from(["waiting_user", "fold", "pause", "wake", "wake"]))
    def signal(self, name, kind):
        self.do(name, messages.signal, Signal("room", kind, text="why"))

    @rule(name=NAMES, how=st.sampled_from([members.leave, members.prune]))
    def remove(self, name, how):
        self.do(name, how)

    @rule(seconds=st.sampled_from([1, 500, 899, 900, 15 * 86400]))
    def time_passes(self, seconds):
        self.world.pass_time(seconds)
        self.do("natsbus", ballots.recount)
        self.do("natsbus", lifecycle.archive, 14 * 86400)
        room = self.world.room
        assert not any(ballots.tally(room, motion, self.world.attendance).passed for motion in room.votes)

    @invariant()
    def no_cap_is_passed(self):
        stored = sum(entry.kind == "message" for entry in self.world.entries)
        assert stored == self.world.room.messages <= self.cap == self.world.room.hard_cap

    def teardown(self):
        if hasattr(self, "world"):
            self.world.check_replay()


TestConversation = Conversation.TestCase
TestConversation.settings = settings(max_examples=150, stateful_step_count=40)
