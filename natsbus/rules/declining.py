"""Ending a hold with nothing delivered. Its sender is always told."""

from natsbus.rules.decision import Actor, Decision
from natsbus.rules.events import FactNoted
from natsbus.rules.hold_events import HoldEnded


def outcome_of(seq: int) -> str:
    """The fact that holds what became of a held entry: the seq of its question, or of the notice."""
    return f"outcome.{seq}"


def decline(decision: Decision, seq: int, how: str) -> bool:
    """`how` ends the notice's sentence. Says whether that entry was still held."""
    hold = decision.room.hold_at(seq)
    if not hold:
        return False
    what = "The ask to"
    if hold.role or hold.task_id:
        what = f"The role {hold.role} for" if hold.role else f"Giving {hold.task_id} to"
    text = f"{what} {hold.to or hold.agent} {how}"
    actor, decision.actor = decision.actor, Actor()  # the bus says it, so that it reads as no person's order
    notice = decision.post("notice", text, to=hold.sender, type="declined", reply_to=seq)
    decision.actor = actor
    decision.emit(FactNoted(outcome_of(seq), notice))
    decision.emit(HoldEnded(seq))
    return True
