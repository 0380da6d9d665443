"""Random graphs of parts, with drops, deaths and retries."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import teams
from natsbus.protocol.ops.steering import Dismiss, Reassign
from natsbus.rules import members, steering, stuck, tasks
from natsbus.rules.decision import Actor
from natsbus.rules.needs import needs
from natsbus.rules.team_events import TaskMoved
from tests.rules.world import World

CREW = {"m": "manager", "b1": "builder", "b2": "builder", "r": "reviewer", "t": "tester"}
NAMES = st.sampled_from(list(CREW))
ROLES = ["builder", "reviewer", "tester", "manager", "any", "architect"]  # nobody is the architect
UNFINISHED = ("queued", "blocked", "pending", "working", "needs_user")


class Graphs(RuleBasedStateMachine):
    """The test keeps its own record of the graph, and checks each event against that."""

    def __init__(self):
        super().__init__()
        self.world = world = World("squad")
        self.died = world.died
        self.tasks = {}  # each as it last moved
        self.chain_of = {}
        self.dependencies = {}  # by chain
        self.parts_of = {}  # by the delegator's task
        self.ended = set()  # chains that have ended at some time
        self.gatherings = Counter()  # by the delegator's task, its holder and how many parts it had
        self.retries = []

    def do(self, name, command, *arguments):
        outcome = self.world.do(name, command, *arguments)
        for event in self.world.last:
            if isinstance(event, TaskMoved):
                self.check_move(event.task)
        return outcome

    def check_move(self, task):
        before = self.tasks.get(task.id)
        self.tasks[task.id] = task
        follows = task.origin in ("handoff", "reply")
        chain = self.chain_of.setdefault(task.id, self.chain_of[task.parent] if follows else task.id)
        if not before and not follows:
            self.dependencies[chain] = {self.chain_of[other] for other in self.asked_after}
            if task.origin == "delegate":
                self.parts_of.setdefault(task.parent, []).append(chain)
        is_part = self.tasks[chain].origin == "delegate"
        if task.status in ("done", "dropped", *(() if is_part else ("needs_user",))) and not task.successor:
            self.ended.add(chain)
        assert not before or before.status in UNFINISHED or before.role == "user", "a finished task moved"
        if task.status in ("pending", "working"):
            assert self.dependencies[chain] <= self.ended, "it started before its dependencies"
        if before and before.status == task.status == "working" and before.holder != task.holder:
            assert self.world.attendance.silence(before.holder) >= 3600, "it has two holders"
        if task.status == "done":
            assert set(self.parts_of.get(task.id, ())) <= self.ended, "it ended before its parts"

    def some(self, data, *statuses):
        ids = [task.id for task in self.tasks.values() if not statuses or task.status in statuses]
        return data.draw(st.sampled_from(ids)) if ids else "t999"

    def after(self, data):
        self.asked_after = [self.some(data) for _ in range(data.draw(st.integers(0, 2)))]
        return self.asked_after

    def working(self):
        return [name for name in CREW if name not in self.died and tasks.held_by(self.world.room, name)]

    @initialize()
    def start(self):
        self.asked_after = []
        self.do("user", tasks.give, teams.GiveTask("room", "work"))
        for name in CREW:
            self.take(name)

    @rule(data=st.data(), now=st.booleans(), role=st.sampled_from(ROLES))
    def give(self, data, now, role):
        self.do(
            "user", tasks.give, teams.GiveTask("room", "work", role=role, now=now, after=self.after(data))
        )

    @rule(name=NAMES)
    def ask_for_work(self, name):
        self.take(name)

    def take(self, name):
        """As `next_task` does. Says whether there was anything new."""
        world = self.world
        self.died.pop(name, None)
        world.join(name, CREW[name])
        due = tasks.offered(world.room, name, (CREW[name],), world.attendance, world.now)
        self.do(name, tasks.take, CREW[name])
        if due and (parts := self.parts_of.get(due.id)) and set(parts) <= self.ended:
            assert self.tasks[due.id].gathered and self.tasks[due.id].parts == tuple(parts)
            if (due.status, due.holder) == ("working", name):
                self.gatherings[due.id, name, len(parts)] += 1
        assert not tasks.offered(world.room, name, (CREW[name],), world.attendance, world.now), (
            "it came twice"
        )
        return bool(due)

    @rule(data=st.data(), count=st.integers(1, 4))
    def delegate(self, data, count):
        for name in [data.draw(st.sampled_from(self.working() or ["m"]))] * count:
            role = data.draw(st.sampled_from(ROLES))
            op = teams.Delegate(
                "room", CREW[name], "part", role, self.after(data), f"key {len(self.retries)}"
            )
            self.remember(name, tasks.delegate, op)

    @rule(data=st.data(), next_role=st.sampled_from([*ROLES, "any", "any", "user"]))
    def hand_off(self, data, next_role):
        for name in self.working() and [data.draw(st.sampled_from(self.working()))]:
            self.finish(name, next_role)

    def finish(self, name, next_role):
        held = tasks.held_by(self.world.room, name)
        stored = self.remember(
            name, tasks.handoff, teams.Handoff("room", CREW[name], "done", next_role, held.id)
        )
        assert stored == (set(self.parts_of.get(held.id, ())) <= self.ended)
        return stored

    def remember(self, name, command, op):
        outcome = self.do(name, command, op)
        if not isinstance(outcome, BusError):
            self.retries.append((name, command, op, outcome.seq))
        return not isinstance(outcome, BusError)

    @rule(data=st.data())
    def retry(self, data):
        if self.retries:
            name, command, op, seq = data.draw(st.sampled_from(self.retries))
            outcome = self.do(name, command, op)
            assert self.world.last == []
            assert name not in self.world.room.members or (outcome.seq, outcome.duplicate) == (seq, True)

    @rule(data=st.data())
    def drop(self, data):
        task_id = self.some(data, *UNFINISHED)
        self.do("user", steering.dismiss, Dismiss("room", task_id))
        assert task_id not in self.tasks or self.chain_of[task_id] in self.ended

    @rule(data=st.data())
    def answer(self, data):
        self.do("user", tasks.give, teams.GiveTask("room", "answer", self.some(data, "needs_user")))

    @rule(data=st.data(), name=st.none() | NAMES)
    def reassign(self, data, name):
        op = Reassign("room", self.some(data, "pending", "working"))
        heir = Actor(name, "desk") if name in self.world.room.members else None
        self.do("user", steering.reassign, op, heir, "token")

    @rule(name=NAMES, leaves=st.booleans())
    def die(self, name, leaves):
        self.died.setdefault(name, self.world.now)
        if leaves:
            self.do(name, members.leave)

    @rule(seconds=st.sampled_from([1, 60, 3600]))
    def time_passes(self, seconds):
        world = self.world
        world.pass_time(seconds)
        self.do("natsbus", stuck.report)
        assert not stuck.report_due(world.room, world.attendance, world.now)

    @invariant()
    def each_task_has_one_holder_and_each_holder_one_task(self):
        holders = [task.holder for task in self.tasks.values() if task.status == "working"]
        assert len(holders) == len(set(holders)) and set(holders) <= set(self.world.room.members)
        live = Counter(self.chain_of[task.id] for task in self.tasks.values() if task.status in UNFINISHED)
        assert set(live.values()) <= {1}

    @invariant()
    def a_delegator_is_offered_its_results_once_and_only_when_all_have_ended(self):
        assert set(self.gatherings.values()) <= {1}
        for task in self.world.room.work.active.values():
            assert set(task.waits_for) == set(self.parts_of.get(task.id, ())) - self.ended
            assert not (task.gathered and task.waits_for)

    def work_until_nothing_moves(self):
        moved = True
        while moved:
            moved = False
            for name in [name for name in CREW if name not in self.died]:
                moved |= self.take(name)
                if held := tasks.held_by(self.world.room, name):
                    moved |= self.finish(name, "any" if held.part else "user")

    def teardown(self):
        """The living work on. Whatever is then left has a need, and acting on the needs ends it all."""
        world = self.world
        while self.tasks:
            self.work_until_nothing_moves()
            world.pass_time(60)
            left = [task for task in self.tasks.values() if task.status in UNFINISHED]
            if not left:
                break
            handed = [task for task in left if task.status == "needs_user"]
            found = needs(world.room, handed, world.attendance, world.now, Hints())
            about = [need.task_id for need in found if need.task_id]
            assert about, f"these hang with no need: {left}"
            self.do("user", steering.dismiss, Dismiss("room", about[0]))
        world.check_replay()


TestGraphs = Graphs.TestCase
TestGraphs.settings = settings(max_examples=100, stateful_step_count=40)
