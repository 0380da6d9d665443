"""Messages and signals: the reply guard, the hard cap and pauses."""

from msgspec import json

from natsbus.protocol.entries import PERSON, EntryKind, Run
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import QUESTIONS
from natsbus.protocol.ops.rooms import Signal
from natsbus.protocol.ops.talk import Send
from natsbus.protocol.text import some_of
from natsbus.rules import answering, asks, questions
from natsbus.rules.decision import Decision
from natsbus.rules.events import BallotRejected, StateChanged
from natsbus.rules.keys import Posted, entry_with_key, record_key
from natsbus.rules.names import checked_label
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.state import Room


def send(
    decision: Decision, op: Send, seen: int, asked: tuple[str, ...] = (), run: Run | None = None
) -> Posted:
    """Post a message. A topic takes one from any name that no other machine holds."""
    actor = decision.actor
    if not (actor.person or decision.room.kind.named):
        decision.member()
    if first := entry_with_key(decision, op):
        return Posted(first, duplicate=True)
    label = checked_label(op.type, "type")
    metadata = json.encode(op.metadata).decode() if op.metadata else ""
    refuse_secrets(op.body, op.key, label, metadata, allow=op.allow_secret)
    reopen_if_passed_over(decision)
    decision.require_open()
    room = decision.room
    _check_address(room, op)
    settles = _settled_by(decision, op)
    kind: EntryKind = "message"
    if room.at_cap:
        if not (settles or _answers_ask(decision, op)):
            raise cap_reached(decision, seen)
        kind, label = "signal", "answer"  # which does not count, so that an answer always reaches its asker
    if op.guard and room.kind.guarded:
        guard(decision, seen)
    seq = decision.post(
        kind,
        op.body,
        seen if actor.name in room.members else 0,
        settles=settles,
        to=op.to.strip(),
        type=label,
        reply_to=op.reply_to,
        asked=asked,
        human=op.human,
        key=op.key,
        metadata=op.metadata,
        run=run,
    )
    if actor.person and settles and "close" in room.votes:  # those votes were cast without the answer
        decision.emit(BallotRejected("close"))
    record_key(decision, op.key, seq)
    return Posted(seq)


def _answers_ask(decision: Decision, op: Send) -> bool:
    owed = [ask.seq for ask in asks.owed_by(decision.room, decision.actor.name)]
    settles_one = bool(owed) and op.reply_to in (0, *owed) and op.to.strip() in ("", *decision.room.between)
    return decision.room.is_conversation and settles_one and op.type != "question"


def _check_address(room: Room, op: Send) -> None:
    to = op.to.strip()
    if to not in ("", PERSON) and to not in room.members:
        problem = f"{to!r} is not a member. Members: {some_of(room.members)}."
        raise BusError("invalid", problem, "Send to one.")
    if op.reply_to and not room.has_entry(op.reply_to):
        step = f"Reply to one that the room has. Its last is {room.head}."
        raise BusError("invalid", f"There is no entry {op.reply_to}.", step)


def _settled_by(decision: Decision, op: Send) -> tuple[int, ...]:
    """The question that a message settles, as the person's reply to it or as its asker's relay."""
    if not decision.actor.person:
        return questions.relayed(decision.room, decision.actor.name, op.reply_to) if op.human else ()
    question = questions.find(decision.room, op.reply_to)
    person = question and answering.for_agent(decision.room, question.sender, decision.people)
    if question and person != decision.people.person_of(decision.actor.machine):
        problem = f"Entry {question.seq} is a question for {person}, and only they can answer it."
        raise BusError("forbidden", problem, "To comment on it, post without `reply_to`.")
    if question and op.to.strip() not in ("", question.sender):
        problem = f"Entry {question.seq} is a question from {question.sender}, who would not get this answer."
        raise BusError("invalid", problem, f"Send it to {question.sender}, or to everyone.")
    return (question.seq,) if question else ()


def guard(decision: Decision, seen: int) -> None:
    """Refuse a member that has not read the latest message. The coordinator adds the entries."""
    member = decision.room.members.get(decision.actor.name)
    if member and member.last_message > seen:
        raise BusError("unseen_messages", "Nothing was posted: someone wrote after your `seen`.", "Read on.")


def reopen_if_passed_over(decision: Decision) -> None:
    """Reopen a room that closed while the actor was silent, since it may have been working."""
    room, actor = decision.room, decision.actor
    went_quiet = room.is_conversation and room.passed_over
    if room.state == "closed" and (actor.name in room.passed_over or (actor.person and went_quiet)):
        decision.emit(StateChanged("open", decision.now))
        if not decision.room.is_conversation:  # whose end was not announced either
            decision.post("notice", "Reopened by a member that the close passed over.", type="reopened")


def signal(decision: Decision, op: Signal) -> None:
    if not decision.actor.person:
        decision.member()
    elif op.type not in ("pause", "wake"):
        raise BusError("invalid", f"Only an agent signals {op.type}.", "A person may pause or wake.")
    if op.type == "waiting_user":
        reopen_if_passed_over(decision)
    decision.require_not_ended()
    refuse_secrets(op.text)
    if op.type == "waiting_user":
        _ask_person(decision, op)
    elif op.type == "withdraw":
        _withdraw(decision, op)
    elif op.type == "fold":
        named = op.reply_to if decision.room.has_entry(op.reply_to) else 0
        decision.post("signal", op.text, type=op.type, reply_to=named)
    elif op.type == "blocker_real_work":
        decision.post("signal", op.text, type=op.type)
    if op.type in ("pause", "blocker_real_work") and decision.room.state == "open":
        decision.emit(StateChanged("paused", decision.now, op.text))
        decision.post("notice", op.text or "Paused.", type="paused")
    elif op.type == "wake" and decision.room.state == "paused":
        decision.emit(StateChanged("open", decision.now))
        decision.post("notice", op.text or "Awake again.", type="woken")


def _ask_person(decision: Decision, op: Signal) -> None:
    if not op.text.strip():
        raise BusError("invalid", "waiting_user needs the question.", "Give it as text (--question).")
    if len(decision.room.questions) >= QUESTIONS:
        problem = f"A room holds at most {QUESTIONS} open questions."
        raise BusError("too_large", problem, "Wait for answers, or withdraw some.")
    decision.post("signal", op.text, type=op.type, severity=op.severity)


def _withdraw(decision: Decision, op: Signal) -> None:
    own = tuple(question.seq for question in questions.asked_by(decision.room, decision.actor.name))
    withdrawn = tuple(seq for seq in own if op.reply_to in (0, seq))
    if not withdrawn:
        raise BusError("invalid", "You have no such question open.", f"Yours: {some_of(map(str, own))}.")
    decision.post("signal", op.text, settles=withdrawn, type=op.type, reply_to=op.reply_to)


def cap_reached(decision: Decision, seen: int) -> BusError:
    room, hint = decision.room, decision.hint
    fix = f"Vote to go on with {hint('extend', seen=seen)}, or to stop with {hint('close', seen=seen)}."
    if room.is_conversation:
        fix = "Stop, and tell your user: it goes on once they type in either agent's window."
        if hint.view != "mcp":
            new = "--new" if hint.view == "cli" else "new=True"
            fix = f"If this is work and no loop, ask with {new}, which begins another conversation."
    if decision.actor.person:
        fix = f"Raise it with `natsbus extend {room.id} --force`."
    problem = f"{room.id} has reached its cap of {room.hard_cap} messages."
    return BusError("cap_reached", problem, fix, room=room.id)
