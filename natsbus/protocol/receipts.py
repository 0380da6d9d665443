"""What a reader sends once it knows that a result's entries have arrived."""

from typing import Any, NamedTuple

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops.rooms import Joined
from natsbus.protocol.ops.talk import Ack, Delivery


class Receipt(NamedTuple):
    """`op` confirms the entries from `first` to `last`."""

    room: str
    first: int
    last: int
    op: Op[Any]


def receipt_of(outcome: Result | BusError | None) -> Receipt | None:
    """A refusal may carry entries too. A recap has no receipt, since its entries may follow unread ones."""
    if isinstance(outcome, Delivery | Joined) and outcome.entries:
        room, first, last = outcome.room, outcome.entries[0].seq, outcome.seen
    elif isinstance(outcome, BusError) and (page := outcome.details).get("entries"):
        room, first, last = page["room"], page["entries"][0]["seq"], page["seen"]
    else:
        return None
    return Receipt(room, first, last, Ack(room, last))
