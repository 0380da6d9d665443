"""A cursor never passes an entry that its member was not given, whatever it says, and across gaps."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from natsbus.protocol.seqs import before_last, is_skipped, seqs_between
from natsbus.rules.cursors import Cursor, LogEnd

SEQS = st.integers(0, 24)


class Reading(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cursor = Cursor()
        self.for_member = []  # seqs
        self.head = 0
        self.gaps = ()
        self.given = set()

    @property
    def end(self):
        return LogEnd(self.head, max(self.for_member, default=0))

    def give(self, after, size):
        page = list(seqs_between(after, self.head, self.gaps))[:size]
        self.given |= set(page)
        return page[-1] if page else self.head

    def entry_at(self, seq):
        return before_last(0, seq, self.gaps)

    def forward(self, cursor):
        assert cursor.seq >= self.cursor.seq
        self.cursor = cursor

    @rule(for_member=st.booleans(), skipped=st.sampled_from([0, 0, 0, 4]))
    def post(self, for_member, skipped):
        previous = self.head
        self.gaps += ((previous, previous + skipped),) if skipped else ()
        self.head += skipped + 1
        if for_member:
            self.for_member.append(self.head)
        else:
            was_at_end = self.cursor.seq == previous
            self.forward(self.cursor.passed(previous, self.head))
            assert (self.cursor.seq == self.head) == was_at_end

    @rule(seen=SEQS, size=st.integers(1, 3))
    def wait(self, seen, size):
        after = self.end.skip_others(self.cursor.seq)
        if not is_skipped(seen, self.gaps):
            self.forward(self.cursor.proved(seen, self.end))
            after = self.cursor.handed
        self.forward(self.cursor.delivered(self.give(after, size)))

    @rule()
    def read_to_the_end_and_prove_it(self):
        self.forward(self.cursor.delivered(self.give(self.cursor.seq, self.head)))
        self.forward(self.cursor.proved(self.head, self.end))
        assert self.cursor.seq == self.head

    @rule(after=SEQS, size=st.integers(1, 3))
    def recap(self, after, size):
        self.forward(self.cursor.reread(self.entry_at(after), self.give(after, size), self.end))

    @rule(seen=SEQS)
    def ack(self, seen):
        if not is_skipped(seen, self.gaps):
            self.forward(self.cursor.acknowledged(seen, self.end))

    @rule(seq=SEQS)
    def rewind(self, seq):
        if seq <= self.cursor.seq:
            self.cursor = self.cursor.rewound(self.entry_at(seq))
            assert self.cursor.provable == self.entry_at(seq)

    @rule()
    def restart_the_coordinator(self):
        self.cursor = Cursor.loaded(self.cursor.seq, self.cursor.provable, None, self.head)

    @invariant()
    def nothing_is_skipped(self):
        assert {seq for seq in self.for_member if seq <= self.cursor.provable} <= self.given
        assert self.cursor.provable <= self.head

    @invariant()
    def it_never_rests_in_a_gap(self):
        assert not is_skipped(self.cursor.seq, self.gaps) and not is_skipped(self.cursor.handed, self.gaps)


TestReading = Reading.TestCase
TestReading.settings = settings(max_examples=60, stateful_step_count=30)
