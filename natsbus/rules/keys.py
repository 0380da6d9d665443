"""Send keys: the same sender and key store one entry, however often they are sent."""

from msgspec import Struct

from natsbus.protocol.entries import COLLEAGUE
from natsbus.protocol.names import digest
from natsbus.protocol.ops.board import Backlog
from natsbus.protocol.ops.packets import SendPacket
from natsbus.protocol.ops.talk import Send
from natsbus.protocol.ops.teams import Delegate, GiveTask
from natsbus.rules.decision import Actor, Decision
from natsbus.rules.events import FactNoted
from natsbus.rules.people import People
from natsbus.rules.same_content import key_conflict, require_same_content


class Posted(Struct, frozen=True, omit_defaults=True):
    """Where a post is in its room, and whether it was there already."""

    seq: int
    duplicate: bool = False


class KeyFact(Struct, frozen=True, omit_defaults=True):
    """The fact that a key was used."""

    seq: int
    options: str = ""  # those of the command that its entry does not show. Format 1 did not store them


def key_fact(sender: str, key: str) -> str:
    return f"key.{digest(sender, key)}"


def key_sender(actor: Actor, people: People) -> str:
    """All people post under one name, but each has keys of their own."""
    return actor.name if actor.by in ("", people.first) else actor.by + COLLEAGUE


def entry_with_key(
    decision: Decision, op: Send | GiveTask | Delegate | Backlog | SendPacket, options: str = ""
) -> int:
    """The entry that the actor already posted under this key, or 0. Refuse if it says something else."""
    first = (
        decision.fact(key_fact(key_sender(decision.actor, decision.people), op.key), KeyFact)
        if op.key
        else None
    )
    if not first:
        return 0
    require_same_content(op, decision.entry(first.seq), decision.upload)
    if first.options not in ("", options):
        raise key_conflict(first.seq)
    return first.seq


def record_key(decision: Decision, key: str, seq: int, options: str = "") -> None:
    if key:
        decision.emit(
            FactNoted(key_fact(key_sender(decision.actor, decision.people), key), KeyFact(seq, options))
        )
