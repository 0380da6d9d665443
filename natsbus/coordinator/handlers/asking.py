"""Asking a listed agent, and waiting for its answer."""

from msgspec.structs import asdict, replace

from natsbus.coordinator.gate.access import Call, RoomAccess, handler
from natsbus.coordinator.gate.agents import find_agent, visible_agents
from natsbus.coordinator.gate.conversations import conversation_for, give_awaiting_questions
from natsbus.coordinator.gate.room_access import new_token
from natsbus.coordinator.handlers.waiting import status_of
from natsbus.coordinator.replies import next_steps, paging
from natsbus.jobs import share_a_token
from natsbus.protocol.entries import Entry
from natsbus.protocol.ops import asking as ops
from natsbus.protocol.ops.talk import WaitStatus
from natsbus.rules import conversations


@handler
async def ask(call: Call, op: ops.Ask) -> ops.Answer:
    directory = call.directory
    namesake = None if call.as_person else directory.holder(call.machine, call.actor.name)
    if namesake and not share_a_token(namesake.listing.machine, call.machine):
        directory.require_own_name(call.machine, namesake.name)
    if call.named_room:
        agent, access = find_agent(call, op.to, exact=op.exact), call.named_room
    else:
        agent, access = await conversation_for(call, op)
    proved = await access.cursor.prove(op.seen) if access.is_member else 0
    was_member = agent.name in access.seats
    to = "" if agent.machine == conversations.ANY_MACHINE else agent.name
    posted = await access.commit(conversations.ask, replace(op, to=to), agent, new_token(), proved)
    if not was_member and (seat := access.seats.get(agent.name)):
        await seat.cursor.recount()
    if access.room.awaits and not posted.duplicate:  # an agent may have started there during the commit
        for listed in visible_agents(call):
            if listed.running and listed.terms.repository == access.room.awaits:
                await give_awaiting_questions(call, listed)
    to = to or access.room.awaits or access.room.between[-1]
    call.named_room = access  # so that its access is checked again after each sleep
    status, page = await _await_answer(access, to, posted.seq)
    delivery = next_steps.delivery(access, status, page)
    if not page.more and status != "closed":
        delivery.next = next_steps.after_ask(access, delivery, to, posted.seq)
    return ops.Answer(**asdict(delivery), to=call.shown(to), question=posted.seq, duplicate=posted.duplicate)


async def _await_answer(access: RoomAccess, agent: str, question: int) -> tuple[WaitStatus, paging.Page]:
    """Wait for what follows the question. Older unread entries come with it, and never in its place."""
    call = access.call
    offline = bool(access.room.awaits) or access.agent_state(agent) == "offline"
    if call.as_person:
        return "offline" if offline else "timeout", paging.Page([], access.room.head, more=False)
    cursor = access.cursor
    looked_at = question
    while True:
        access.park("entries")
        head = access.room.head
        if news := await _news(access, agent, question, after=looked_at, through=head):
            return status_of(access, news), await paging.deliver(access, min(cursor.seq, question))
        looked_at = head
        blocked = access.agent_state(agent) == "blocked"
        if offline or blocked or access.room.ended or not await call.sleep():
            break
    status: WaitStatus = "offline" if offline or access.agent_state(agent) == "offline" else "timeout"
    if call.waiter.ended:
        status = "superseded"
    elif access.room.ended:
        status = "closed"
    elif blocked:
        status = "blocked"
    return status, paging.Page([], cursor.skip_others(cursor.seq), more=False)


async def _news(access: RoomAccess, agent: str, question: int, *, after: int, through: int) -> list[Entry]:
    sender = access.call.shown(agent)
    entries = access.read(after, through)
    return [entry async for entry in entries if conversations.ends_wait(entry, access.name, sender, question)]
