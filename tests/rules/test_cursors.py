"""A cursor never passes an entry that its member was not given, whatever numbers the member says."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from natsbus.rules.cursors import Cursor, LogEnd

SEQS = st.integers(0, 14)


class Reading(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cursor = Cursor()
        self.for_member = []  # seqs
        self.head = 0
        self.given = set()

    @property
    def end(self):
        return LogEnd(self.head, max(self.for_member, default=0))

    def give(self, after, size):
        through = min(after + size, self.head)
        self.given |= set(range(after + 1, through + 1))
        return through

    def forward(self, cursor):
        assert cursor.seq >= self.cursor.seq
        self.cursor = cursor

    @rule(for_member=st.booleans())
    def post(self, for_member):
        self.head += 1
        if for_member:
            self.for_member.append(self.head)
        else:
            self.forward(self.cursor.passed(self.head - 1, self.head))

    @rule(seen=SEQS, size=st.integers(1, 3))
    def wait(self, seen, size):
        self.forward(self.cursor.proved(seen, self.end))
        self.forward(self.cursor.delivered(self.give(self.cursor.handed, size)))

    @rule()
    def read_to_the_end_and_prove_it(self):
        self.forward(self.cursor.delivered(self.give(self.cursor.seq, self.head)))
        self.forward(self.cursor.proved(self.head, self.end))
        assert self.cursor.seq == self.head

    @rule(after=SEQS, size=st.integers(1, 3))
    def recap(self, after, size):
        self.forward(self.cursor.reread(after, self.give(after, size), self.end))

    @rule(seen=SEQS)
    def ack(self, seen):
        self.forward(self.cursor.acknowledged(seen, self.end))

    @rule(seq=SEQS)
    def rewind(self, seq):
        if seq <= self.cursor.seq:
            self.cursor = self.cursor.rewound(seq)
            assert self.cursor.provable == seq

    @rule()
    def restart_the_coordinator(self):
        self.cursor = Cursor.loaded(self.cursor.seq, self.cursor.provable, None, self.head)

    @invariant()
    def nothing_is_skipped(self):
        assert {seq for seq in self.for_member if seq <= self.cursor.provable} <= self.given
        assert self.cursor.provable <= self.head


TestReading = Reading.TestCase
TestReading.settings = settings(max_examples=60, stateful_step_count=30)
