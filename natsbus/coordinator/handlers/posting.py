"""Messages, votes and signals."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice

from msgspec.structs import asdict, replace

from natsbus.coordinator.gate.access import RoomAccess, handler
from natsbus.coordinator.replies import next_steps, paging
from natsbus.protocol.entries import PERSON
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.rooms import Changed, Signal, Vote, Voted
from natsbus.protocol.ops.talk import Recipient, Say, Send, Sent
from natsbus.protocol.text import some_of
from natsbus.rules import answering, ballots, consent, messages, questions

RECIPIENTS_SHOWN = 20


@asynccontextmanager
async def guarded(access: RoomAccess, seen: int) -> AsyncIterator[None]:
    """Add the missed entries to a refusal by the reply guard."""
    try:
        yield
    except BusError as refusal:
        if refusal.code == "unseen_messages" and not access.is_member:  # an opener, which a wait admits
            refusal.next = f"Read it with {access.hint('wait', seen=0)}."
        elif refusal.code == "unseen_messages":
            page = await paging.deliver(access, seen)
            step = f"Read these entries, then try again with {access.hint.option('seen', page.seen)}."
            if any(entry.type == "question" for entry in page.entries):
                step += f" Name the question that you answer with {access.hint.option('reply_to')}."
            refusal.next = next_steps.rest_of(access, page.entries) + step
            refusal.details |= {"room": access.ref, **page._asdict()}
        raise


async def _prove(access: RoomAccess, seen: int | None) -> int:
    """Move the caller's cursor as far as `seen` proves. Only a member has one."""
    return await access.cursor.prove(seen) if access.has_cursor else 0


def _seen_now(access: RoomAccess, proved: int) -> int:
    """The `seen` for a result, which passes the caller's own entries where nothing else has come."""
    return access.cursor.skip_others(proved) if access.has_cursor else access.room.head


@handler
async def send(access: RoomAccess, op: Send) -> Sent:
    proved = await _prove(access, op.seen)
    if op.to:
        op = replace(op, to=access.member_name(op.to))
    async with guarded(access, proved):
        posted = await access.commit(messages.send, op, proved)
    reaches_all = not consent.unconsenting(access.room, access.call.machine, access.attendance)
    withheld = () if reaches_all else (await access.entry(posted.seq)).withheld
    others = (name for name in access.seats if name not in (access.name, *withheld) and op.to in ("", name))
    recipients = [
        Recipient(access.call.shown(name), access.attendance.presence(name), access.agent_state(name))
        for name in islice(others, RECIPIENTS_SHOWN)
    ]
    seen = _seen_now(access, proved)
    return Sent(
        room=access.ref,
        seq=posted.seq,
        seen=seen,
        unread=await access.cursor.unread_after(seen) if access.has_cursor else 0,
        duplicate=posted.duplicate,
        recipients=recipients,
        next=_withheld_note(withheld) + _after_send(access, op, recipients, seen),
    )


def _withheld_note(names: tuple[str, ...]) -> str:
    return f"It does not reach {some_of(names, 3)}, whose person has not allowed you. " if names else ""


def _after_send(access: RoomAccess, op: Send, recipients: list[Recipient], seen: int) -> str:
    room, hint = access.room, access.hint
    if room.ended:
        return f"It is stored, and the room is {room.state}."
    notes = []
    if unwoken := [one.name for one in recipients if one.state == "unreachable" or one.presence == "offline"]:
        notes.append(f"{some_of(unwoken, 3)} cannot be woken now, and will get it later.")
    if blocked := [one.name for one in recipients if one.state == "blocked"]:
        notes.append(f"{some_of(blocked, 3)} will get it once a dialog in its window has been answered.")
    call = access.call
    own = (
        q for q in room.questions.values() if answering.for_agent(room, q.sender, call.people) == call.person
    )
    if call.as_person and (question := next(own, None)):
        notes.append(
            f"Question {question.seq} is still open: {hint('say', 'ANSWER', reply_to=question.seq)}."
        )
    if op.to == PERSON and not (op.reply_to or access.call.as_person):
        notes.append(f"This does not alert the person. To ask them: {hint.ask_person()}.")
    if not access.has_cursor:
        return " ".join(["It is stored.", *notes])
    if owed := next_steps.still_owed(access, seen):
        return " ".join(["It is sent.", *notes, owed])
    if room.is_conversation:
        later = "Any further mail will wake you." if access.call.request.wakeable else ""
        return " ".join(filter(None, ["It is sent, and you need not wait or vote.", later, *notes]))
    if not recipients and not op.to:
        notes.append(next_steps.nobody_else(access))
    return " ".join([*notes, next_steps.await_mail(access, seen)])


@handler
async def say(access: RoomAccess, op: Say) -> Sent:
    return await send(access, Send(**asdict(op)))


@handler
async def vote(access: RoomAccess, op: Vote) -> Voted:
    proved = await _prove(access, op.seen)
    async with guarded(access, proved):
        counted = await access.commit(ballots.vote, op, proved)
    room, hint = access.room, access.hint
    seen = _seen_now(access, proved)
    if room.ended:
        step = f"The room is {room.state}."
    elif access.call.as_person:
        step = "The members can go on."
    elif counted.held:
        step = (
            f"It stays open until a question to the person is answered. {next_steps.await_mail(access, seen)}"
        )
    elif counted.passed:
        step = f"Go on with {hint('send', 'BODY', seen=seen)}."
    else:
        step = f"The others have yet to vote. {next_steps.await_mail(access, seen)}"
    return Voted(
        room=access.ref,
        state=room.state,
        passed=counted.passed,
        hard_cap=room.hard_cap,
        votes=counted.votes,
        needed=counted.needed,
        seen=seen,
        next=step,
    )


@handler
async def signal(access: RoomAccess, op: Signal) -> Changed:
    await access.commit(messages.signal, op)
    hint = access.hint
    seen = await _prove(access, None)
    if access.room.state == "paused":
        step = f"It stays paused until {hint('wake')}."
    elif access.call.as_person:
        step = "The members can go on."
    elif op.type == "waiting_user" and (asked := questions.asked_by(access.room, access.name)):
        relay = hint("send", "BODY", seen=seen, human=True, reply_to=asked[-1].seq)
        step = f"Ask your user, and relay the answer with {relay}. An answer from the console comes as mail."
    else:
        step = next_steps.await_mail(access, seen)
    return Changed(access.ref, access.room.state, next=step)
