"""Counting a room's entries by their seqs, which rise by one except across a restore."""

from collections.abc import Iterator
from itertools import chain

# The runs of numbers that name no entry, in order. Each is the seq before the run, and the run's last number.
Gaps = tuple[tuple[int, int], ...]


def is_skipped(seq: int, gaps: Gaps) -> bool:
    return any(before < seq <= last for before, last in gaps)


def seqs_between(after: int, through: int, gaps: Gaps) -> Iterator[int]:
    return chain.from_iterable(runs_between(after, through, gaps))


def count_between(after: int, through: int, gaps: Gaps) -> int:
    return sum(map(len, runs_between(after, through, gaps)))


def before_last(count: int, through: int, gaps: Gaps) -> int:
    """The seq after which the last `count` entries up to `through` begin, or 0."""
    for run in reversed(runs_between(0, through, gaps)):
        if count < len(run):
            return run[-1 - count]
        count -= len(run)
    return 0


def runs_between(after: int, through: int, gaps: Gaps) -> list[range]:
    """The entries' seqs, as runs of consecutive numbers. None of the runs is empty."""
    runs = []
    for before, last in gaps:
        runs.append(range(after + 1, min(before, through) + 1))
        after = max(after, last)
    return [run for run in (*runs, range(after + 1, through + 1)) if run]
