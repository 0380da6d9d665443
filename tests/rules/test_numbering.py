"""Counting across gaps agrees with a plain list, and no restore lets a seq or an id be given twice."""

from datetime import timedelta
from itertools import accumulate, pairwise

from hypothesis import given
from hypothesis import strategies as st

from natsbus.protocol.limits import SEQ_MAX
from natsbus.protocol.seqs import before_last, count_between, is_skipped, seqs_between
from natsbus.rules.numbering import EPOCH, SEQS_A_SECOND, Numbering

START = EPOCH + timedelta(days=400)
STEPS = st.lists(st.sampled_from([1, 1, 1, 2, 5, 10**12]), max_size=12)


@given(STEPS, st.data())
def test_counting_across_gaps_agrees_with_the_list_of_seqs(steps, data):
    seqs = list(accumulate(steps))
    gaps = tuple((before, seq - 1) for before, seq in pairwise([0, *seqs]) if seq > before + 1)
    near = sorted({seq + off for seq in [0, *seqs] for off in (-1, 0, 1)})[1:-1]
    after, through = data.draw(st.sampled_from(near)), data.draw(st.sampled_from(near))
    between = [seq for seq in seqs if after < seq <= through]
    assert list(seqs_between(after, through, gaps)) == between
    assert count_between(after, through, gaps) == len(between)
    assert is_skipped(after, gaps) == (after not in [0, *seqs])
    earlier = [0, *(seq for seq in seqs if seq <= through)]
    for count in range(len(earlier) + 1):
        assert before_last(count, through, gaps) == earlier[max(0, len(earlier) - 1 - count)]


@given(st.lists(st.tuples(st.sampled_from([0.05, 0.3, 1, 86400]), st.floats(0, 1), st.integers(0, 20))))
def test_no_order_of_restores_gives_a_seq_or_a_salt_twice(rounds):
    """In each round a room takes up to half of SEQS_A_SECOND and is backed up, and any backup is restored."""
    now, numbering, head = START, Numbering(), 0
    backups, salts = [(numbering, head)], {numbering.salt}
    for seconds, load, chosen in rounds:
        now += timedelta(seconds=seconds)
        highest = head = max(head, numbering.floor) + int(seconds * load * SEQS_A_SECOND / 2)
        backups.append((numbering, head))
        numbering, head = backups[chosen % len(backups)]
        numbering = numbering.after_restore(now, head)
        assert numbering.floor >= highest and numbering.salt not in salts
        salts.add(numbering.salt)


@given(st.integers(-3000, 3000), st.integers(0, 10**13), st.integers(0, 10**13))
def test_the_floor_rises_and_the_salt_changes_whatever_the_clock_says(days, floor, highest):
    before = Numbering(floor, START)
    after = before.after_restore(START + timedelta(days=days), highest)
    assert after.floor > max(floor, highest) and after.salt != before.salt


def test_seqs_stay_exact_in_javascript_for_a_thousand_years():
    assert Numbering().after_restore(EPOCH + timedelta(days=366_000), 0).floor < SEQ_MAX // 2
