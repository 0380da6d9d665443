"""Random tasks, handoffs and claims."""

from itertools import combinations

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import claims as claim_ops
from natsbus.protocol.ops import teams
from natsbus.protocol.ops.board import Backlog
from natsbus.protocol.ops.steering import Dismiss
from natsbus.rules import backlog, claims, globs, members, steering, tasks
from natsbus.rules.team_events import TaskMoved
from tests.rules.world import World

CREW = {"b1": "builder", "b2": "builder", "r": "reviewer"}
NAMES = st.sampled_from(list(CREW))
PATHS = ["src/a.py", "src/b.js", "src/deep/a.py", "docs/a.md"]


class Teamwork(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World("pair")
        self.retries = []

    def all_tasks(self, *statuses):
        return [
            f"t{t['seq']}"
            for key, t in self.world.facts.items()
            if key.startswith("task.") and t["status"] in statuses
        ]

    @rule()
    def give(self):
        self.world.do("user", tasks.give, teams.GiveTask("room", "work"))

    @rule(data=st.data(), answer=st.booleans())
    def answer_or_dismiss(self, data, answer):
        if (
            open_tasks := self.all_tasks("needs_user")
            if answer
            else self.all_tasks("needs_user", "queued", "working")
        ):
            chosen = data.draw(st.sampled_from(open_tasks))
            reply, dismissal = (
                teams.GiveTask("room", "answer", reply_to=chosen),
                Dismiss("room", chosen),
            )
            outcome = self.world.do(
                "user", *((tasks.give, reply) if answer else (steering.dismiss, dismissal))
            )
            assert not isinstance(outcome, BusError)

    @rule()
    def promote(self):
        seq = self.world.do("r", backlog.change, Backlog("room", "add", content="later")).seq
        self.world.do("r", backlog.change, Backlog("room", "promote", task_id=f"t{seq}"))

    @rule(name=NAMES)
    def take(self, name):
        self.world.join(name, CREW[name])
        before = self.world.room.work.active
        self.world.do(name, tasks.take, CREW[name])
        for event in [event for event in self.world.last if isinstance(event, TaskMoved)]:
            earlier = before[event.task.id].holder
            assert not earlier or self.world.attendance.silence(earlier) >= 3600

    @rule(name=NAMES, next_role=st.sampled_from(["Builder", "reviewer", "user", "any"]))
    def hand_off(self, name, next_role):
        held = tasks.held_by(self.world.room, name)
        op = teams.Handoff(
            "room", CREW[name], f"done at {self.world.room.head}", next_role, held.id if held else ""
        )
        outcome = self.world.do(name, tasks.handoff, op)
        assert isinstance(outcome, BusError) == (not held)
        if held:
            self.retries.append((name, op, outcome.seq))

    @rule(data=st.data())
    def retry(self, data):
        if self.retries:
            name, op, seq = data.draw(st.sampled_from(self.retries))
            outcome = self.world.do(name, tasks.handoff, op)
            assert self.world.last == []
            assert name not in self.world.room.members or (outcome.seq, outcome.duplicate) == (seq, True)

    @rule(name=NAMES)
    def leave(self, name):
        self.world.do(name, members.leave)

    @rule(
        name=NAMES,
        wanted=st.lists(st.sampled_from([*PATHS, "src/**", "**/*.py", "src", "*/a.*"]), max_size=2),
        shared=st.booleans(),
    )
    def claim(self, name, wanted, shared):
        read = claims.Wanted()
        list(read.read(wanted))
        self.world.do(name, claims.claim, claim_ops.Claim("room", wanted, 600, shared), read, {})

    @rule(name=NAMES)
    def release(self, name):
        self.world.do(name, claims.release, [], None)
        assert all(lease.holder != name for lease in claims.in_force(self.world.room, self.world.now))

    @rule(seconds=st.sampled_from([1, 599, 3600]))
    def time_passes(self, seconds):
        self.world.pass_time(seconds)

    @invariant()
    def the_counts_are_true_and_the_queue_never_stalls(self):
        work = self.world.room.work
        assert set(work.active) == set(self.all_tasks("pending", "working"))
        assert (work.queued, work.needs_user) == (
            len(self.all_tasks("queued")),
            len(self.all_tasks("needs_user")),
        )
        assert work.active or not work.queued
        holders = [task.holder for task in work.active.values() if task.holder]
        assert len(holders) == len(set(holders)) and set(holders) <= set(self.world.room.members)

    @invariant()
    def no_path_has_two_holders_unless_both_share(self):
        for one, other in combinations(claims.in_force(self.world.room, self.world.now), 2):
            if one.holder != other.holder and not (one.shared and other.shared):
                assert not any(
                    globs.covers(one.glob, path) and globs.covers(other.glob, path) for path in PATHS
                )

    def teardown(self):
        self.world.check_replay()
        moves = [event for event in self.world.log if isinstance(event, TaskMoved)]
        completed = [move.task.id for move in moves if move.task.status == "done"]
        started = [move.task.seq for move in moves if move.was == "queued" and move.task.status == "pending"]
        assert len(completed) == len(set(completed))
        assert started == sorted(started)


TestTeamwork = Teamwork.TestCase
TestTeamwork.settings = settings(max_examples=100, stateful_step_count=50)
