"""Asks, roles and tasks that wait until an agent's person allows them.

A held ask is an entry of the kind `held`, which is delivered to nobody. Allowing it posts the question anew,
since cursors have passed its number by then.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace as copy_with
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import HOLDS_PER_ROOM
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.steering import Reassign
from natsbus.protocol.ops.talk import Send
from natsbus.rules import attachments, audience, consent, conversations, members, messages, steering
from natsbus.rules.decision import Actor, Decision
from natsbus.rules.declining import decline, outcome_of
from natsbus.rules.events import CountRestarted, EntryPosted, FactNoted
from natsbus.rules.hold_events import HoldBegan, HoldEnded
from natsbus.rules.keys import Posted, entry_with_key, record_key
from natsbus.rules.same_content import key_conflict
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.state import Hold

HELD_FOR = timedelta(days=14)  # as long as an agent that is offline stays listed

NewToken = Callable[[], str]
CheckLimit = Callable[[Actor], None]  # refuses a sender that has too much held for that agent's person


def original_of(seq: int) -> str:
    """The fact that holds the seq of the entry from which this one's text was copied."""
    return f"original.{seq}"


def copies_of(original: int) -> str:
    """The fact that holds the seqs of all those copies, which a redaction must find."""
    return f"copies.{original}"


# Holding


def ask(
    decision: Decision,
    op: Send,
    agents: Mapping[Actor, str],
    seen: int,
    finished: Collection[str],
    uncapped: bool,
    awaited: Actor | None,
    check_limit: CheckLimit,
) -> Posted:
    """As `conversations.ask`, but hold the question for each agent whose person has not consented.

    `awaited` stands for the repository's next agent, if that is the one asked. A conversation with a runner
    is `uncapped`, since the runner has a budget of its own.
    """
    if uncapped and decision.room.is_conversation and decision.room.hard_cap:
        decision.emit(CountRestarted(None))
    targets = [awaited] if awaited else list(agents)
    consent.note_parties(decision, targets)
    in_return = consent.owes_answer(decision, op.to, seen)
    lacking = [agent for agent in targets if consent.is_lacking(decision, agent) and not in_return]
    asked = conversations.names_if_several(agents)
    first = entry_with_key(decision, op)
    if first and (lacking or decision.entry(first).kind == "held"):
        if decision.entry(first).asked != asked:
            raise key_conflict(first)
        return Posted(first, duplicate=True)
    if not lacking:
        known = decision.room.members
        posted = conversations.ask(decision, op, agents, seen, finished)
        for agent in agents:
            consent.note_brought(decision, agent.name, is_new=agent.name not in known)
        return posted
    refuse_secrets(op.body, op.key, allow=op.allow_secret)
    messages.reopen_if_passed_over(decision)
    decision.require_open()
    if decision.room.at_cap:
        raise messages.cap_reached(decision, seen)
    if decision.room.is_conversation and not awaited:
        for agent in lacking:  # it gets no mail, and as a member it is protected from what else is said
            members.admit(decision, agent, Joining(), agents[agent], decision.room.head)
    machines = tuple(sorted({agent.machine for agent in lacking}))
    seq = decision.post(
        "held", op.body, to=op.to, asked=asked, type="question", key=op.key, hidden_from=machines
    )
    record_key(decision, op.key, seq)
    for agent in lacking:  # each person decides on an entry of their own
        own = _copy(decision, seq, to=agent.name, asked=()) if asked else seq
        _hold(decision, own, agent, check_limit)
    if others := {agent: token for agent, token in agents.items() if asked and agent not in lacking}:
        _put_to(decision, seq, others)
    return Posted(seq)


def assign(decision: Decision, role: str, agent: Actor, new_token: str, check_limit: CheckLimit) -> int:
    """As `steering.assign`. Gives the seq of the held entry, or 0 if the agent has the role now."""
    if not consent.is_lacking(decision, agent):
        _assign(decision, role, agent, new_token)
        return 0
    decision.require_not_ended()
    text = f"Take the role {role} in this team, and its tasks."
    return _hold_work(decision, agent, check_limit, text, role=role)


def reassign(
    decision: Decision, op: Reassign, agent: Actor | None, new_token: str, check_limit: CheckLimit
) -> tuple[int, int]:
    """As `steering.reassign`. Gives the task's seq, and that of the held entry or 0."""
    if not (agent and consent.is_lacking(decision, agent)):
        return _reassign(decision, op, agent, new_token), 0
    trial = _trial(decision, decision.actor)  # so that what would be refused later is refused now
    seq = steering.reassign(trial, op, agent, new_token)
    if trial.events == decision.events:  # the agent has that task already
        return seq, 0
    return seq, _hold_work(decision, agent, check_limit, f"Take t{seq}.", task_id=f"t{seq}")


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


def _hold_work(
    decision: Decision,
    agent: Actor,
    check_limit: CheckLimit,
    text: str,
    *,
    role: str = "",
    task_id: str = "",
) -> int:
    """Hold a role or a task, unless the same request of the same machine waits already."""
    wanted = decision.actor.machine, agent.name, role, task_id
    for hold in decision.room.holds:
        if (hold.machine, hold.to, hold.role, hold.task_id) == wanted:
            return hold.seq
    what = "assign" if role else "reassign"
    seq = decision.post("held", text, to=agent.name, type=what, hidden_from=(agent.machine,))
    _hold(decision, seq, agent, check_limit, role=role, task_id=task_id)
    return seq


def _hold(
    decision: Decision,
    seq: int,
    agent: Actor,
    check_limit: CheckLimit,
    *,
    role: str = "",
    task_id: str = "",
) -> None:
    check_limit(agent)
    if len(decision.room.holds) >= HOLDS_PER_ROOM:
        problem = f"A room holds at most {HOLDS_PER_ROOM} asks that await consent."
        raise BusError("too_large", problem, "Wait until some are allowed or declined.")
    actor, member = decision.actor, decision.room.members.get(agent.name)
    own = consent.agent_of(member) if member and member.machine == agent.machine else agent
    hold = Hold(
        seq=seq,
        at=decision.now,
        sender=actor.name,
        machine=actor.machine,
        by=actor.by,
        to=decision.entry(seq).to,
        agent=own.name,
        agent_machine=own.machine,
        role=role,
        task_id=task_id,
    )
    decision.emit(HoldBegan(hold))


def _copy(decision: Decision, seq: int, *, screened: bool = False, **changes: Any) -> int:
    """Post an entry again, with its files, and give the new seq."""
    entry = replace(
        decision.entry(seq), seq=max(decision.room.head, decision.floor) + 1, at=decision.now, **changes
    )
    entry = decision.screen(decision, entry) if screened else entry
    decision.emit(EntryPosted(entry, settles=() if decision.room.questions else None))
    original = decision.fact(original_of(seq), int) or seq
    decision.emit(FactNoted(original_of(entry.seq), original))
    decision.emit(
        FactNoted(copies_of(original), [*(decision.fact(copies_of(original), list[int]) or ()), entry.seq])
    )
    if upload := decision.fact(attachments.upload_of(seq), str):
        decision.emit(FactNoted(attachments.upload_of(entry.seq), upload))
    return entry.seq


def _put_to(decision: Decision, seq: int, agents: Mapping[Actor, str]) -> None:
    """Admit these agents, and post a held entry as their question. With none, it is for an awaited one."""
    for agent, new_token in agents.items():
        is_new = members.admit(decision, agent, Joining(), new_token, start=decision.room.head)
        consent.note_brought(decision, agent.name, is_new=is_new)
    names = tuple(sorted(agent.name for agent in agents))
    to, asked = ("", names) if len(names) > 1 else ("".join(names), ())
    question = _copy(decision, seq, screened=bool(asked), kind="message", hidden_from=(), to=to, asked=asked)
    decision.emit(FactNoted(outcome_of(seq), question))


# Ending a hold


def release(decision: Decision, seq: int, new_token: NewToken) -> bool:
    """Do what was held, in its sender's name, and say whether it was done. If it cannot be, say why."""
    hold = decision.room.hold_at(seq)
    if not hold:
        return False
    trial = _trial(decision, Actor(hold.sender, hold.machine, hold.by))
    agent = Actor(hold.to, hold.agent_machine)
    try:
        if hold.task_id:
            _reassign(trial, Reassign(decision.room.id, hold.task_id), agent, new_token())
        elif hold.role:
            _assign(trial, hold.role, agent, new_token())
        elif (held := decision.entry(seq)).kind != "held" or held.redacted:  # the store has lost it
            raise BusError("conflict", "Its text is gone.", "Ask again.")
        else:
            _put_to(trial, seq, {agent: new_token()} if hold.to else {})
    except BusError as refusal:
        decline(decision, seq, f"was allowed too late. {refusal.message}")
        return False
    for event in trial.events[len(decision.events) :]:
        decision.emit(event)  # type: ignore[arg-type]
    decision.emit(HoldEnded(seq))
    return True


def _trial(decision: Decision, actor: Actor) -> Decision:
    """A copy on which a rule can run, and be refused, with no effect on the decision."""
    return copy_with(decision, actor=actor, events=list(decision.events), facts=dict(decision.facts))


def settle(
    decision: Decision, is_gone: Callable[[str], bool], new_token: NewToken, *, ages: bool = False
) -> int:
    """Withdraw the holds that can no longer be met, release those that are now allowed, and count these.

    `is_gone` says whether a machine was revoked, or its token has expired. With `ages`, old holds end too.
    """

    def has_lost_access(machine: str) -> bool:
        return is_gone(machine) or audience.is_left_behind(decision.people, decision.room, machine)

    released = 0
    for hold in decision.room.holds:
        if has_lost_access(hold.machine) or has_lost_access(hold.agent_machine):
            decline(decision, hold.seq, "is withdrawn, since one side's access has ended.")
        elif hold.task_id and hold.task_id not in decision.room.work.active:
            decline(decision, hold.seq, "is withdrawn, since that task was finished or dropped.")
        elif _is_allowed(decision, hold):
            released += release(decision, hold.seq, new_token)
        elif ages and decision.now - hold.at >= HELD_FOR:
            decline(decision, hold.seq, f"is withdrawn, since nobody allowed it in {HELD_FOR.days} days.")
    return released


def _is_allowed(decision: Decision, hold: Hold) -> bool:
    """A token's ask stays held when its agent stops skipping prompts, which may be only for a moment."""
    verdict = decision.attendance.consent(hold.machine, Actor(hold.agent, hold.agent_machine))
    return verdict == "given" or (verdict == "needless" and not decision.people.is_token(hold.machine))
