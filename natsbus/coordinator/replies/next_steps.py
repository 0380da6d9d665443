"""What to tell a member that has been given entries, or has waited in vain."""

from natsbus.coordinator.gate.access import Call, RoomAccess
from natsbus.coordinator.replies.paging import Page
from natsbus.coordinator.replies.task_queries import task_for
from natsbus.protocol.entries import Entry
from natsbus.protocol.ops.talk import Delivery, WaitStatus
from natsbus.protocol.text import some_of
from natsbus.rules import asks, questions

NAMES_SHOWN = 3
NEEDS_NO_REPLY = "It needs no reply and no vote: this conversation ends by itself."
SUM_UP = "No person has seen the last several messages, so sum them up for your user as you go on. "


def rest_of(access: RoomAccess, entries: list[Entry]) -> str:
    """How to get what these entries do not show, as the start of a `next`: files, or a sliced body's rest."""
    steps = ""
    if with_files := next((each for each in entries if any(file.text is None for file in each.files)), None):
        steps += f"Get an entry's files with {access.hint('fetch', with_files.seq)}. "
    if sliced := next((entry for entry in entries if entry.truncated), None):
        more = access.hint("recap", after=sliced.seq - 1, offset=sliced.offset + len(sliced.body))
        steps += f"Entry {sliced.seq} goes on: {more}. "
    return steps


def superseded(call: Call) -> str:
    flag = call.hint.option("as")
    return f"A newer wait under this name took over. If that is another agent, use your own {flag}."


def await_mail(access: RoomAccess, seen: int, what: str = "mail") -> str:
    """An agent that mail can wake need not spend a call on waiting for it."""
    if access.call.request.wakeable:
        return f"Go on with other work, or end your turn: {what} will wake you."
    return f"Wait for {what} with {access.hint('wait', seen=seen)}."


def still_owed(access: RoomAccess, seen: int) -> str:
    """A reminder of the oldest question that the caller has yet to answer, or ""."""
    if not (owed := asks.owed_by(access.room, access.name)):
        return ""
    reply = access.hint("send", "BODY", seen=seen, reply_to=owed[0].seq)
    return f"Question {owed[0].seq} still awaits an answer of its own: {reply}."


def delivery(access: RoomAccess, status: WaitStatus, page: Page) -> Delivery:
    """A wait's result, with what to do about it."""
    surface = bool(page.entries) and 0 < access.room.surface_from <= page.seen
    return Delivery(
        status=status,
        room=access.ref,
        entries=page.entries,
        seen=page.seen,
        more=page.more,
        surface_to_user=surface,
        next=rest_of(access, page.entries) + _after_wait(access, status, page, surface=surface),
    )


def _after_wait(access: RoomAccess, status: WaitStatus, page: Page, *, surface: bool) -> str:
    room, hint, name = access.room, access.hint, access.name
    if status == "superseded":
        return superseded(access.call)
    if page.more:
        return f"More awaits: {hint('wait', seen=page.seen)}."
    may_reopen = room.state == "closed" and name in room.passed_over
    if room.ended and not (may_reopen and room.is_conversation and page.entries):
        reopens = " A send from you reopens it." if may_reopen else ""
        confirm = f" Confirm that you have read this: {hint('wait', seen=page.seen)}."
        printed = access.call.request.view == "cli"  # which confirms it
        return f"The room is {room.state}.{reopens}{confirm if access.cursor.unread and not printed else ''}"
    if room.state == "paused":
        return f"The room is paused. {hint('wait', seen=page.seen)} blocks until someone runs {hint('wake')}."
    if status == "task" and (task := task_for(access)):
        role = task.role if task.role in room.kind.roles else room.members[name].roles[0]
        return f"Take it with {hint('get-next-task', role=role)}."
    if page.entries:
        return (SUM_UP if surface else "") + _after_entries(access, page)
    return _after_silence(access, status, page.seen)


def _after_entries(access: RoomAccess, page: Page) -> str:
    hint, seen = access.hint, page.seen
    proposed = [motion for motion, voters in access.room.votes.items() if access.name not in voters]
    has_message = any(map(_is_message, page.entries))
    if proposed and has_message:
        reply, agree = hint("send", "BODY", seen=seen), hint(proposed[0], seen=seen)
        return f"If it needs a reply: {reply}. A vote to {proposed[0]} is open; if you still agree, {agree}."
    if proposed:
        return f"Agree to {proposed[0]} with {hint(proposed[0], seen=seen)}, or go on talking."
    if any(entry.kind == "packet" and not entry.reply_to for entry in page.entries):
        return f"Acknowledge each packet with {hint('packet ack', 'ID')}, then {hint('wait', seen=seen)}."
    if has_message:
        return _how_to_reply(access, page)
    if any(map(questions.asks, page.entries)):
        return f"That question is for its user, and not for you. {await_mail(access, seen)}"
    if access.room.is_conversation and not (access.room.asks or access.room.holds):  # so no answer is due
        return NEEDS_NO_REPLY
    return await_mail(access, seen)


def _is_message(entry: Entry) -> bool:
    return entry.kind == "message" or (entry.kind, entry.type) == ("signal", "answer")


def _how_to_reply(access: RoomAccess, page: Page) -> str:
    """A reply names its question, so that its asker never takes it for the answer to a later one."""
    hint = access.hint
    if asked := [entry for entry in page.entries if asks.is_put_to(access.room, entry, access.name)]:
        # Where several are asked, a reply to all would hold up the others' replies until they had read it.
        to = {"to": asked[0].sender} if asked[0].asked else {}
        reply = hint("send", "BODY", seen=page.seen, reply_to=asked[0].seq, **to)
        return f"Reply: {reply}" if len(asked) == 1 else f"Reply to each question, naming it: {reply}"
    if access.room.is_conversation and not any(entry.by for entry in page.entries):
        return NEEDS_NO_REPLY
    reply = hint("send", "BODY", seen=page.seen)
    then = " Then end your turn: mail will wake you." if access.call.request.wakeable else ""
    return f"If it needs a reply: {reply}.{then}"


def _after_silence(access: RoomAccess, status: WaitStatus, seen: int) -> str:
    again = await_mail(access, seen)
    if status == "awaiting_counterpart":
        return f"{nobody_else(access)} {again}"
    if status == "counterpart_stale":
        return f"The others are silent, perhaps working. Tell your user. {again}"
    if access.room.is_conversation:
        return "Nothing new. You need not wait or vote: this conversation ends by itself."
    others = [access.call.shown(name) for name in access.room.members if name != access.name]
    return f"Nothing new from {some_of(others, NAMES_SHOWN)}, who joined. {again}"


def nobody_else(access: RoomAccess) -> str:
    return f"Nobody else has joined. {bring_in(access)}"


def bring_in(access: RoomAccess) -> str:
    if access.call.guest_rooms is not None:
        return f"Give the other agent the bare id {access.ref}."
    return f"Bring in an agent with {access.hint.ask('AGENT')}, or give it the bare id {access.ref}."
