"""Closing and extending, by vote or by a person."""

from msgspec import Struct

from natsbus.protocol.entries import Motion
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.rooms import Vote
from natsbus.rules.decision import Attendance, Decision
from natsbus.rules.declining import decline
from natsbus.rules.events import BallotRejected, CapExtended, StateChanged, VoteCast
from natsbus.rules.messages import guard, reopen_if_passed_over
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.state import Room

EXTENSION = 20


class Tally(Struct, frozen=True):
    votes: int
    needed: int
    held: bool = False  # by a question to the person

    @property
    def passed(self) -> bool:
        return self.votes >= self.needed and not self.held


def tally(room: Room, motion: Motion, attendance: Attendance) -> Tally:
    """Absent members count on neither side. A lone agent may close a room, but not lift its own cap."""
    # One that another person brought in may not have been told of the vote, so nobody waits for it.
    voters = room.votes.get(motion, ())
    present = {
        name for name in attendance.present(room) if name in voters or not room.members[name].brought_by
    }
    votes = len(present.intersection(voters))
    if motion == "extend":
        return Tally(votes, max(len(present), 2))
    needed = 1 if room.kind.closes_by == "member" else max(len(present), 1)
    return Tally(votes, needed, held=bool(room.questions))


def vote(decision: Decision, op: Vote, seen: int) -> Tally:
    name = decision.actor.name if decision.actor.person else decision.member().name
    refuse_secrets(op.reason)
    if op.motion == "close" and decision.room.ended:
        return Tally(0, 0)
    reopen_if_passed_over(decision)
    decision.require_not_ended()
    room = decision.room
    if op.motion == "extend" and room.hard_cap is None:
        raise BusError("invalid", f"{room.id} has no cap to extend.", "Carry on.")
    if decision.actor.person:
        return _decide_as_person(decision, op)
    if op.motion == "close" and room.kind.closes_by == "person":
        raise BusError("forbidden", "Only a person ends this kind of room.", "Hand your task to `user`.")
    if op.motion == "extend" and room.is_conversation:  # or a loop of asks would never stop
        raise BusError("forbidden", "Only a person extends a conversation.", "Tell your user.")
    if op.guard:
        guard(decision, seen)
    if name not in room.votes.get(op.motion, ()):
        decision.emit(VoteCast(name, op.motion))
        decision.post("vote", op.reason, seen, type=op.motion)
    return _count(decision, op.motion, op.reason)


def _decide_as_person(decision: Decision, op: Vote) -> Tally:
    room = decision.room
    if op.cap and op.cap != room.hard_cap:
        problem = f"The cap is now {room.hard_cap}, and not {op.cap}."
        raise BusError("conflict", problem, "Nothing was changed. Look at the room again.")
    if not op.reject:
        _carry(decision, op.motion, "by a person, with no vote", op.reason, forced=True)
        return Tally(1, 1)
    if op.motion not in room.votes:
        raise BusError("conflict", f"No vote to {op.motion} is open.", "Look at the room again.")
    decision.emit(BallotRejected(op.motion))
    text = f"A person turned down the vote to {op.motion}. {op.reason}".strip()
    decision.post("notice", text, type="rejected")
    return Tally(0, 1)


def recount(decision: Decision) -> None:
    """A ballot can pass with no new vote, when a member leaves, goes stale or stays offline."""
    for motion in sorted(decision.room.votes):
        if not decision.room.ended:
            _count(decision, motion)


def _count(decision: Decision, motion: Motion, reason: str = "") -> Tally:
    counted = tally(decision.room, motion, decision.attendance)
    if counted.passed:
        _carry(decision, motion, f"by {counted.votes} of {counted.needed} votes", reason)
    return counted


def _carry(decision: Decision, motion: Motion, how: str, reason: str, *, forced: bool = False) -> None:
    room = decision.room
    if motion == "extend":
        cap = (room.hard_cap or 0) + EXTENSION
        decision.emit(CapExtended(cap))
        decision.post("notice", f"The cap was raised to {cap} {how}.", type="extended")
        return
    by_consensus = room.kind.closes_by == "consensus" and not forced
    absent = tuple(name for name in room.members if name not in room.votes["close"]) if by_consensus else ()
    for hold in room.holds:
        decline(decision, hold.seq, "is withdrawn, since the room was closed.")
    decision.emit(StateChanged("closed", decision.now, reason, absent))
    decision.post("notice", f"Closed {how}. {reason}".strip(), type="closed")
