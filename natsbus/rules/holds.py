"""Asks, roles and tasks that wait until an agent's person allows them.

A held ask is an entry of the kind `held`, which is delivered to nobody. Allowing it posts the question anew,
since cursors have passed its number by then.
"""

from collections.abc import Callable
from dataclasses import replace as copy_with
from datetime import timedelta

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import HOLDS_PER_ROOM
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.steering import Reassign
from natsbus.rules import attachments, consent, members, steering
from natsbus.rules.decision import Actor, Decision
from natsbus.rules.events import EntryPosted, FactNoted
from natsbus.rules.hold_events import HoldBegan, HoldEnded
from natsbus.rules.state import Hold, Room

HELD_FOR = timedelta(days=14)  # as long as an agent that is offline stays listed

NewToken = Callable[[], str]
RequireRoom = Callable[[Actor], None]  # refuses a sender that has too much held for that agent's person


def outcome_of(seq: int) -> str:
    """The fact that holds what became of a held entry: the seq of its question, or of the notice."""
    return f"outcome.{seq}"


def original_of(seq: int) -> str:
    """The fact that holds the seq of the held entry from which a question was copied."""
    return f"original.{seq}"


def find(room: Room, seq: int) -> Hold | None:
    return next((hold for hold in room.holds if hold.seq == seq), None)


def agent_of(hold: Hold) -> Actor:
    """The agent itself, for which allowances are given."""
    return Actor(hold.agent, hold.agent_machine)


# Holding


def assign(decision: Decision, role: str, agent: Actor, new_token: str, require_room: RequireRoom) -> int:
    """As `steering.assign`. Gives the seq of the held entry, or 0 if the agent has the role now."""
    if not consent.is_lacking(decision, agent):
        _assign(decision, role, agent, new_token)
        return 0
    decision.require_not_ended()
    text = f"Take the role {role} in this team, and its tasks."
    return _held_already(decision, agent, role=role) or _hold(
        decision, agent, require_room, "assign", text, to=agent.name, role=role
    )


def reassign(
    decision: Decision, op: Reassign, agent: Actor | None, new_token: str, require_room: RequireRoom
) -> tuple[int, int]:
    """As `steering.reassign`. Gives the task's seq, and that of the held entry or 0."""
    if not (agent and consent.is_lacking(decision, agent)):
        return _reassign(decision, op, agent, new_token), 0
    trial = _trial(decision, decision.actor)  # so that what would be refused later is refused now
    seq = steering.reassign(trial, op, agent, new_token)
    if trial.events == decision.events:  # the agent has that task already
        return seq, 0
    task_id = f"t{seq}"
    held = _held_already(decision, agent, task_id=task_id)
    text = f"Take {task_id}."
    return seq, held or _hold(decision, agent, require_room, "reassign", text, to=agent.name, task_id=task_id)


def _assign(decision: Decision, role: str, agent: Actor, new_token: str) -> None:
    is_new = agent.name not in decision.room.members
    steering.assign(decision, role, agent, new_token)
    consent.note_brought(decision, agent.name, is_new=is_new, one_task=True)


def _reassign(decision: Decision, op: Reassign, agent: Actor | None, new_token: str) -> int:
    known = decision.room.members
    seq = steering.reassign(decision, op, agent, new_token)
    if agent:
        consent.note_brought(decision, agent.name, is_new=agent.name not in known)
    return seq


def _held_already(decision: Decision, agent: Actor, *, role: str = "", task_id: str = "") -> int:
    """The same request of the same machine, if it waits already."""
    wanted = decision.actor.machine, agent.name, role, task_id
    same = (
        hold for hold in decision.room.holds if (hold.machine, hold.to, hold.role, hold.task_id) == wanted
    )
    return next((hold.seq for hold in same), 0)


def _hold(
    decision: Decision,
    agent: Actor,
    require_room: RequireRoom,
    what: str,
    text: str,
    *,
    to: str,
    key: str = "",
    role: str = "",
    task_id: str = "",
) -> int:
    require_room(agent)
    if len(decision.room.holds) >= HOLDS_PER_ROOM:
        problem = f"A room holds at most {HOLDS_PER_ROOM} asks that await consent."
        raise BusError("too_large", problem, "Wait until some are allowed or declined.")
    actor, member = decision.actor, decision.room.members.get(agent.name)
    own = consent.agent_of(member) if member and member.machine == agent.machine else agent
    seq = decision.post("held", text, to=to, type=what, key=key, hidden_from=(agent.machine,))
    hold = Hold(
        seq=seq,
        at=decision.now,
        sender=actor.name,
        machine=actor.machine,
        by=actor.by,
        to=to,
        agent=own.name,
        agent_machine=own.machine,
        role=role,
        task_id=task_id,
    )
    decision.emit(HoldBegan(hold))
    return seq


# Ending a hold


def release(decision: Decision, seq: int, new_token: NewToken) -> bool:
    """Do what was held, in its sender's name, and say whether it was done. If it cannot be, say why."""
    hold = find(decision.room, seq)
    if not hold:
        return False
    trial = _trial(decision, Actor(hold.sender, hold.machine, hold.by))
    agent = Actor(hold.to, hold.agent_machine)
    try:
        if hold.task_id:
            _reassign(trial, Reassign(decision.room.id, hold.task_id), agent, new_token())
        elif hold.role:
            _assign(trial, hold.role, agent, new_token())
        else:
            _deliver(trial, hold, agent, new_token())
    except BusError as refusal:
        end(decision, seq, f"was allowed too late. {refusal.message}")
        return False
    for event in trial.events[len(decision.events) :]:
        decision.emit(event)  # type: ignore[arg-type]
    decision.emit(HoldEnded(seq))
    return True


def _trial(decision: Decision, actor: Actor) -> Decision:
    """A copy on which a rule can run, and be refused, with no effect on the decision."""
    return copy_with(decision, actor=actor, events=list(decision.events), facts=dict(decision.facts))


def _deliver(decision: Decision, hold: Hold, agent: Actor, new_token: str) -> None:
    held = decision.entry(hold.seq)
    if held.kind != "held" or held.redacted:  # the store has lost it
        raise BusError("conflict", "Its text is gone.", "Ask again.")
    if hold.to:
        is_new = members.admit(decision, agent, Joining(), new_token, start=decision.room.head)
        consent.note_brought(decision, agent.name, is_new=is_new)
    seq = max(decision.room.head, decision.floor) + 1
    question = replace(held, seq=seq, kind="message", at=decision.now, hidden_from=())
    decision.emit(EntryPosted(question, settles=() if decision.room.questions else None))
    decision.emit(FactNoted(outcome_of(hold.seq), seq))
    decision.emit(FactNoted(original_of(seq), hold.seq))
    if upload := decision.fact(attachments.upload_of(hold.seq), str):
        decision.emit(FactNoted(attachments.upload_of(seq), upload))


def end(decision: Decision, seq: int, how: str) -> bool:
    """End a hold with nothing delivered, and tell its sender. Says whether there was one."""
    hold = find(decision.room, seq)
    if not hold:
        return False
    what = f"The role {hold.role} for" if hold.role else f"Giving {hold.task_id} to"
    text = f"{what if hold.role or hold.task_id else 'The ask to'} {hold.to or hold.agent} {how}"
    actor, decision.actor = decision.actor, Actor()
    notice = decision.post("notice", text, to=hold.sender, type="declined", reply_to=seq)
    decision.actor = actor
    decision.emit(FactNoted(outcome_of(seq), notice))
    decision.emit(HoldEnded(seq))
    return True


def settle(
    decision: Decision, is_gone: Callable[[str], bool], new_token: NewToken, *, ages: bool = False
) -> int:
    """End the holds that have lost their point, and release those that are now allowed. Counts the latter.

    `is_gone` says whether a machine was revoked, or its token has expired. With `ages`, old holds end too.
    """
    released = 0
    for hold in decision.room.holds:
        if is_gone(hold.machine) or is_gone(hold.agent_machine):
            end(decision, hold.seq, "is withdrawn, since one side's access has ended.")
        elif hold.task_id and hold.task_id not in decision.room.work.active:
            end(decision, hold.seq, "is withdrawn, since that task was finished or dropped.")
        elif decision.attendance.consent(hold.machine, agent_of(hold)) != "lacking":
            released += release(decision, hold.seq, new_token)
        elif ages and decision.now - hold.at >= HELD_FOR:
            end(decision, hold.seq, f"is withdrawn, since nobody allowed it in {HELD_FOR.days} days.")
    return released
