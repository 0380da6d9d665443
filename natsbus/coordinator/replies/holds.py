"""What is said of a held ask: the need of the agent's person, and the next step for its sender."""

from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.replies import next_steps, paging
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops.person import Need, Needs
from natsbus.rules import declining, holds
from natsbus.rules.state import Hold


def is_decider(call: Call, person: str) -> bool:
    """Whether a call may be this person's own look at their needs, or is the hub's for a notification."""
    return not call.machine or (
        call.person == person and call.may_act_as_person and call.request.view != "mcp"
    )


async def held_need(access: RoomAccess, hold: Hold, excerpt: int) -> Need:
    """Only the person who decides is shown the text. `needs` shows all of it, since all of it is allowed."""
    call, consent = access.call, access.call.consent
    person, sender = consent.decider(hold.agent_machine), consent.sender(hold.machine)
    task = access.room.work.active.get(hold.task_id)
    entry = await access.entry(task.seq if task else hold.seq, unmasked=is_decider(call, person))
    body = entry.body if isinstance(call.op, Needs) else paging.cut(entry.body, excerpt)
    who = sender.name if hold.by else f"{hold.sender} of {sender}"
    what = f"gives {hold.task_id} to" if hold.task_id else "gives a role to" if hold.role else "asks"
    return Need(
        kind="held",
        id=f"held-{hold.seq}",
        title=f"{who} {what} {hold.agent}",
        at=hold.at,
        person=person,
        seq=hold.seq,
        sender=hold.sender,
        body=body,
        truncated=body != entry.body,
        files=entry.files,
        task_id=hold.task_id,
        who=sender.name,
        agent=hold.agent,
        room=access.ref,
        subject=access.room.subject,
        next=Hints("cli")("allow", room=access.ref, seq=hold.seq, once=True),
    )


async def question_and_statuses(access: RoomAccess, seq: int, names: list[str]) -> tuple[int, dict[str, str]]:
    """The question that an ask's entry is or has become, and a status for each agent that it has not reached.

    Of several, one that was allowed later has a question of its own, whose answer comes as mail.
    """
    entry = await access.entry(seq)
    if entry.kind != "held":
        return seq, {}
    status, question = await _outcome(access, seq)
    if not entry.asked:
        return question, {names[0]: status} if status else {}
    statuses = {}
    for copy in [await access.entry(each) for each in await access.fact(holds.copies_of(seq))]:
        if copy.kind == "held":
            statuses[copy.to] = (await _outcome(access, copy.seq))[0] or "timeout"
    return question, statuses


async def _outcome(access: RoomAccess, seq: int) -> tuple[str, int]:
    """A held entry's status and its seq, or no status and the seq of its question."""
    outcome = await access.fact(declining.outcome_of(seq))
    if not outcome:
        return "held", seq
    return ("declined", seq) if (await access.entry(outcome)).kind == "notice" else ("", outcome)


def after_holding(access: RoomAccess, seq: int) -> str:
    """For the sender. It must not wait in a loop, since the person may take days."""
    hold = access.room.hold_at(seq)
    if not hold:  # it was decided in the meantime
        return f"{access.hint('recap', after=seq)} shows what became of it."
    person = access.call.consent.decider(hold.agent_machine)
    step = f"It is held until {person} allows it, and {person} has been asked."
    if not access.is_member or hold.role or hold.task_id:
        return f"{step} The room will show what comes of it."
    later = next_steps.await_mail(access, access.cursor.skip_others(access.cursor.seq), "the answer")
    return f"{step} Do not send it again, and tell your user. {later}"
