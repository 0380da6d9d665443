"""Send keys: the same sender and key store one entry, however often they are sent."""

from msgspec import Struct

from natsbus.protocol.ops.packets import Packet
from natsbus.protocol.wire import digest
from natsbus.rules.decision import Decision
from natsbus.rules.events import FactNoted
from natsbus.rules.same_content import is_same, key_conflict


class Posted(Struct, frozen=True, omit_defaults=True):
    """Where a post is in its room, and whether it was there already."""

    seq: int
    duplicate: bool = False


class KeyFact(Struct, frozen=True):
    """The fact that a key was used."""

    seq: int


def key_fact(sender: str, key: str) -> str:
    return f"key.{digest(sender, key)}"


def entry_with_key(decision: Decision, key: str, content: str | Packet, to: str = "") -> int:
    """The entry that the actor already posted under this key, or 0. Refuse if it says something else."""
    first = decision.fact(key_fact(decision.actor.name, key), KeyFact) if key else None
    if first and not is_same(decision.entry(first.seq), content, decision.upload, to):
        raise key_conflict(first.seq)
    return first.seq if first else 0


def record_key(decision: Decision, key: str, seq: int) -> None:
    if key:
        decision.emit(FactNoted(key_fact(decision.actor.name, key), KeyFact(seq)))
