"""What a reader sends once it knows that a result's entries have arrived."""

from typing import Any, NamedTuple

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops.asking import Answer
from natsbus.protocol.ops.rooms import Joined
from natsbus.protocol.ops.talk import Ack, Delivery


class Receipt(NamedTuple):
    """`op` confirms the entries from `first` to `last`."""

    room: str
    first: int
    last: int
    op: Op[Any]


def receipts_of(outcome: Result | BusError | None) -> list[Receipt]:
    """A refusal may carry entries too. A recap has no receipt, since its entries may follow unread ones."""
    if isinstance(outcome, Answer):
        return _of_answers(outcome)
    if isinstance(outcome, Delivery | Joined) and outcome.entries:
        room, first, last = outcome.room, outcome.entries[0].seq, outcome.seen
    elif isinstance(outcome, BusError) and (page := outcome.details).get("entries"):
        room, first, last = page["room"], page["entries"][0]["seq"], page["seen"]
    else:
        return []
    return [Receipt(room, first, last, Ack(room, last))]


def _of_answers(answer: Answer) -> list[Receipt]:
    """One for each room. An answer may lie beyond `seen`, where an earlier entry is unread."""
    pages = [(row.room, row.seen, row.entries) for row in answer.answers]
    if answer.room:
        in_rows = [entry for row in answer.answers for entry in row.entries]
        pages = [(answer.room, answer.seen, [*answer.entries, *in_rows])]
    receipts = []
    for room, seen, entries in pages:
        if seqs := sorted(entry.seq for entry in entries):
            ahead = tuple(seq for seq in seqs if seq > seen)
            receipts.append(Receipt(room, seqs[0], seen, Ack(room, seen, ahead)))
    return receipts
