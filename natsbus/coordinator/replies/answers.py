"""The result of an `ask`: each agent's own response, and what to do about it."""

from msgspec import json

from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.replies import next_steps, paging
from natsbus.coordinator.replies.file_texts import with_texts
from natsbus.coordinator.replies.holds import after_holding
from natsbus.protocol.entries import Entry
from natsbus.protocol.hints import Hints
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.asking import AgentAnswer, Answer, after_several, overall_status
from natsbus.protocol.ops.runs import HOW_TO_OFFER
from natsbus.rules.keys import Posted


async def result(
    access: RoomAccess, posted: Posted, answers: dict[str, AgentAnswer], interruptions: list[Entry]
) -> Answer:
    """`answers` is by member. An entry that is neither a response nor an interruption stays unread."""
    call = access.call
    several = isinstance(getattr(call.op, "to", ""), list)
    rows = list(answers.values())
    bare_rows = [AgentAnswer(row.to, row.status, more=True) for row in rows] if several else []
    due = sorted([*interruptions, *(entry for row in rows for entry in row.entries)], key=lambda e: e.seq)
    entries = await _fitted(access, due, reserved=2 * len(json.encode(bare_rows)))
    seen = await access.cursor.note_given([e.seq for e in entries]) if access.has_cursor else access.room.head
    answer = Answer(
        status=overall_status(rows),
        room=access.ref,
        entries=entries,
        seen=seen,
        more=len(entries) < len(due),
        surface_to_user=bool(entries) and 0 < access.room.surface_from <= entries[-1].seq,
        to=", ".join(row.to for row in rows),
        question=posted.seq,
        duplicate=posted.duplicate,
    )
    answer.next = next_steps.rest_of(access, entries) + (next_steps.SUM_UP if answer.surface_to_user else "")
    if several:
        _share_out(answer, rows)
        answer.next += after_several(rows, next_steps.await_mail(access, seen, "it"))
    else:
        answer.next += _after_one(access, answer, next(iter(answers)))
    if access.has_cursor and await access.cursor.unread_after(seen) > sum(e.seq > seen for e in entries):
        wait = access.hint("wait", seen=seen)
        answer.next += " Other entries await you here" + ("." if wait in answer.next else f": {wait}.")
    return answer


async def _fitted(access: RoomAccess, due: list[Entry], reserved: int) -> list[Entry]:
    if not due:
        return []
    by_seq = {entry.seq: entry for entry in due}
    page = await paging.read(access, due[0].seq - 1, lambda entry: by_seq.get(entry.seq), reserved=reserved)
    return await with_texts(access, page.entries, reserved)


def _share_out(answer: Answer, rows: list[AgentAnswer]) -> None:
    """Move each response from the page to its agent's row."""
    fitted = {entry.seq: entry for entry in answer.entries}
    for row in rows:
        row.more = any(entry.seq not in fitted for entry in row.entries)
        row.entries = [fitted.pop(entry.seq) for entry in row.entries if entry.seq in fitted]
    answer.entries, answer.answers = list(fitted.values()), rows


def _after_one(access: RoomAccess, answer: Answer, agent: str) -> str:
    call, status = access.call, answer.status
    shown, later = call.shown(agent), next_steps.await_mail(access, answer.seen, "the answer")
    offline = f"{shown} is offline, and gets it when it starts."
    if access.room.awaits:
        offline = f"No agent runs in {agent}, and the next to start there gets it. {HOW_TO_OFFER}"
    elif not call.linked:
        offline += f" {HOW_TO_OFFER}"
    if status == "held":
        return after_holding(access, answer.question)
    if status == "declined":
        return f"It was declined or withdrawn, so {shown} will not get it. Tell your user."
    if call.as_person:
        return f"It is stored. {offline}" if status == "offline" else "It is stored."
    match status:
        case "message" | "folded":
            folded = f"{shown} has nothing to add. " if status == "folded" else ""
            return folded + _ask_more(access, answer, agent)
        case "question":
            reply = access.hint("send", "BODY", seen=answer.seen, reply_to=answer.entries[-1].seq)
            return f"That is a question to you, and not the answer. Reply: {reply}."
        case "offline":
            return f"Your question is stored. {offline} {later}"
        case "blocked":
            blocked = f"{shown} is at a dialog that only its user can answer, and replies after that."
            return f"Your question is stored. {blocked} Do not ask again. {later}"
        case "failed":
            return f"That is no answer: the run of {shown} has failed, for the reason given. Tell your user."
        case "paused" if not answer.entries:
            paused = f"{shown} is paused, and answers once its person has resumed it."
            return f"Your question is stored. {paused} Do not ask again. {later}"
        case "deadlock":
            return (
                f"Your question is stored, but {shown} is itself waiting for you, perhaps through others. "
                f"First answer what you were asked: {Hints(call.request.view, '', access.own_name)('inbox')} "
                "shows where."
            )
        case "left":
            return f"{shown} has left the room or was removed, so no answer will come. Tell your user."
        case "closed":
            return f"The room is {access.room.state}, so no answer will come."
    if answer.entries:
        return f"That is not the answer. {later}"
    unreachable = access.agent_state(agent) == "unreachable"
    why = " It cannot be woken now, and gets your question with its next prompt." if unreachable else ""
    return f"No answer yet.{why} Do not ask again. {later}"


def _ask_more(access: RoomAccess, answer: Answer, agent: str) -> str:
    call = access.call
    named_room = access.ref if call.op.room_ref else ""
    to = str(FullName(agent, FullName.parse(access.ref).site))
    if "/" in (written := getattr(call.op, "to", "")):  # the bare name may be another person's agent's
        to = written
    again = Hints(call.request.view, named_room, access.own_name).ask(to, seen=answer.seen)
    if access.room.is_conversation:
        return f"To ask more: {again}. Otherwise you are done: it needs no reply and no vote."
    return f"To ask more: {again}."
