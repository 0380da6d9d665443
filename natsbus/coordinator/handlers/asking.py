"""Asking listed agents, and waiting for their answers."""

from msgspec.structs import replace

from natsbus.coordinator.gate.access import Call, RoomAccess, handler
from natsbus.coordinator.gate.agents import address_of, agent_row, find_agent, visible_agents
from natsbus.coordinator.gate.conversations import (
    conversation_for,
    end_replaced,
    give_awaiting_questions,
    whom_to_ask,
)
from natsbus.coordinator.gate.deadlocks import waits_for_caller
from natsbus.coordinator.gate.holds import expected_agent, hold_limit
from natsbus.coordinator.gate.room_access import new_token
from natsbus.coordinator.handlers.waiting import status_of
from natsbus.coordinator.replies import answers
from natsbus.coordinator.replies.holds import question_and_statuses
from natsbus.jobs import share_a_token
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops import asking as ops
from natsbus.rules import asks, conversations, holds
from natsbus.rules.decision import Actor
from natsbus.rules.keys import Posted

_AWAITS_PERSON = ("blocked", "paused")  # an agent in these states answers only after its person has acted


@handler
async def resolve(call: Call, op: ops.Resolve) -> ops.Resolved:
    if op.all:
        return ops.Resolved(_own_running_agents(call))
    agent = (find_agent if call.named_room else whom_to_ask)(call, op.to, exact=op.exact)
    listed = call.directory.on_machine(agent.machine, agent.name)
    return ops.Resolved([call.shown(address_of(call, listed) if listed else op.to.strip().casefold())])


def _own_running_agents(call: Call) -> list[str]:
    names = [
        agent.name
        for agent in visible_agents(call)
        if agent.person == call.person
        and agent.name not in (call.actor.name, call.agent.name)
        and agent_row(call, agent).state not in ("offline", "standby")
        and agent.listing.runner != "offer"  # which would otherwise be asked only while it is busy
    ]
    if not names:
        raise BusError("invalid", "No other agent of yours is running.", f"{call.hint('agents')} lists all.")
    return names


@handler
async def restart_counts(call: Call, op: ops.RestartCounts) -> Result:
    for access in call.own_rooms():
        if conversations.has_count(access.room):
            await access.commit(conversations.restart_count)
    return Result()


@handler
async def ask(call: Call, op: ops.Ask) -> ops.Answer:
    directory = call.directory
    namesake = None if call.as_person else directory.holder(call.machine, call.actor.name)
    if namesake and not share_a_token(namesake.listing.machine, call.machine):
        directory.require_own_name(call.machine, namesake.name)
    agents, access = await _agents_and_room(call, op)
    posted = await _post(access, op, agents)
    call.named_room = access  # so that its access is checked again after each sleep
    room = access.room
    awaited = room.awaits or "".join(room.between[-1:])
    names = [awaited if agent.machine == conversations.ANY_MACHINE else agent.name for agent in agents]
    question, held = await question_and_statuses(access, posted.seq, names)
    posted = replace(posted, seq=question)
    rows = {
        name: ops.AgentAnswer(call.shown(name), held.get(name) or _why_not_wait(access, name))
        for name in names
    }
    interruptions = [] if call.as_person else await _await_answers(access, posted.seq, rows)
    for name, row in rows.items():
        row.status = held.get(name) or _status(access, name, row, interruptions)
    return await answers.result(access, posted, rows, interruptions)


async def _agents_and_room(call: Call, op: ops.Ask) -> tuple[list[Actor], RoomAccess]:
    if op.all or not (call.named_room or isinstance(op.to, str)):
        raise BusError("invalid", "With no room, a request asks one agent.", "Send one for each agent.")
    if call.named_room:
        found = (find_agent(call, name, exact=op.exact) for name in op.names)
        return list(dict.fromkeys(found)), call.named_room
    agent, access = await conversation_for(call, op)
    return [agent], access


async def _post(access: RoomAccess, op: ops.Ask, agents: list[Actor]) -> Posted:
    call = access.call
    proved = await access.cursor.prove(op.seen) if access.is_member else 0
    names = [agent.name for agent in agents if agent.machine != conversations.ANY_MACHINE]
    newcomers = [name for name in names if name not in access.seats]
    finished = [name for name in names if _has_finished(access, name)]
    tokens = {agent: new_token() for agent in agents}
    listed_agents = filter(None, (call.directory.on_machine(agent.machine, agent.name) for agent in agents))
    uncapped = any(agent.listing.runner and agent.name in access.room.between for agent in listed_agents)
    question = conversations.question(op, names)
    awaited = None if names else expected_agent(call, op.names[0], agents[0])
    async with hold_limit(call, *([awaited] if awaited else agents)) as check_limit:
        posted = await access.commit(
            holds.ask, question, tokens, proved, finished, uncapped, awaited, check_limit
        )
    for seat in filter(None, map(access.seats.get, newcomers)):
        await seat.cursor.recount()
    if access.room.awaits and not posted.duplicate:  # an agent may have started there during the commit
        for listed in visible_agents(call):
            if listed.running and listed.terms.repository == access.room.awaits:
                await give_awaiting_questions(call, listed)
    if op.new:
        await end_replaced(access)
    return posted


def _has_finished(access: RoomAccess, agent: str) -> bool:
    """Whether an agent has passed over a question, and is no longer at work on an answer to it."""
    if not any(ask.passed_over for ask in asks.owed_by(access.room, agent)):
        return False
    return access.agent_state(agent) in ("idle", "waiting", "offline")


def _has_left(access: RoomAccess, agent: str) -> bool:
    return agent not in access.room.members and not access.room.awaits


def _why_not_wait(access: RoomAccess, agent: str) -> str:
    """The status of an agent whose answer cannot come now, or ""."""
    if access.room.awaits or access.agent_state(agent) == "offline":
        return "offline"
    return "deadlock" if waits_for_caller(access, agent) else ""


async def _await_answers(access: RoomAccess, question: int, rows: dict[str, ops.AgentAnswer]) -> list[Entry]:
    """Add each agent's responses to its row until all have one. Gives what has interrupted that."""
    by_sender = {row.to: row for row in rows.values()}
    interruptions: list[Entry] = []
    looked_at = question
    access.park_ask(question)
    while True:
        head = access.room.head
        async for entry in access.read(looked_at, head):
            row = by_sender.get(entry.sender)
            if row and entry.is_for(access.name) and asks.responds_to(entry, question):
                row.entries.append(entry)
            elif not access.cursor.has_received(entry.seq) and _interrupts(access, entry, question, row):
                interruptions.append(entry)
        looked_at = head
        if all(row.entries for row in rows.values()):
            return []
        none_awaited = all(
            row.entries or row.status or _has_left(access, name) or access.agent_state(name) in _AWAITS_PERSON
            for name, row in rows.items()
        )
        if interruptions or none_awaited or access.room.ended or not await access.call.sleep():
            return interruptions


def _interrupts(access: RoomAccess, entry: Entry, question: int, row: ops.AgentAnswer | None) -> bool:
    """Whether the asker should see an entry at once, although it is not the answer."""
    if not entry.is_for(access.name):
        return False
    if entry.by or (row and entry.type == "waiting_user"):
        return True
    is_for_this_ask = entry.reply_to in (0, question)
    return is_for_this_ask and (entry.kind == "notice" or asks.is_put_to(access.room, entry, access.name))


def _status(access: RoomAccess, agent: str, row: ops.AgentAnswer, interruptions: list[Entry]) -> str:
    if any(entry.run and entry.run.status == "failed" for entry in row.entries):
        return "failed"
    if kinds := [asks.response_kind(entry) for entry in row.entries]:
        return "message" if "message" in kinds else str(kinds[-1])
    if any(asks.is_put_to(access.room, entry, access.name) for entry in interruptions):
        return "question"
    if any(entry.kind != "notice" for entry in interruptions):
        return "interrupted"
    if interruptions:
        return status_of(access, interruptions)
    if access.room.ended:
        return "closed"
    if not row.status and _has_left(access, agent):
        return "left"
    state = access.agent_state(agent)
    return row.status or (state if state in ("offline", *_AWAITS_PERSON) else "timeout")
