"""Finding the conversation in which a caller asks a listed agent."""

from functools import partial

from natsbus.coordinator.directory import ListedAgent
from natsbus.coordinator.gate.agents import actor_of, addressed, agent_row, candidates_for, find_agent
from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.gate.room_access import RoomAccess, new_token
from natsbus.coordinator.rooms.room import LiveRoom, now
from natsbus.coordinator.storage.dedup import CLOCK_SLACK, TRANSIT_SECONDS
from natsbus.coordinator.storage.facts import room_with_fact
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.asking import Ask
from natsbus.rules import conversations
from natsbus.rules.audience import awaited_person
from natsbus.rules.decision import Actor
from natsbus.rules.directory import folded
from natsbus.rules.keys import key_fact, key_sender


def whom_to_ask(call: Call, written: str, *, exact: bool = False) -> Actor:
    """The agent that a text names. A repository in which nothing runs stands for its next agent.

    That one may not be shared with a linked site, so such a caller gets only an agent that is listed now.
    """
    awaited, found = _next_agent(call, written), candidates_for(call, written, exact=exact)

    def has_left_it(agent: ListedAgent) -> bool:
        by_repository = agent.terms.repository == awaited.name != agent.terms.name
        return by_repository and actor_of(agent) != call.actor and agent_row(call, agent).state == "offline"

    if found and all(map(has_left_it, found)) and not call.linked:
        return awaited
    agent = find_agent(call, written, exact=exact)
    if agent.name == call.actor.name and not call.named_room:
        problem = f"That agent is called {agent.name!r}, as you are, and a room has each name once."
        raise BusError("name_taken", problem, f"Ask under another name, with {call.hint.option('as')}.")
    return agent


def _next_agent(call: Call, written: str) -> Actor:
    person, repository = addressed(call, written)
    return conversations.next_agent_in(folded(repository), person)


async def give_awaiting_questions(call: Call, agent: ListedAgent) -> None:
    """Admit a running agent to each conversation that awaits its person's next agent in its repository.

    A token's job is not that agent: it may run anyone's code, and may end before it answers.
    """
    if call.people.is_token(agent.listing.machine):
        return
    repository, name = agent.terms.repository, agent.name
    awaiting = [
        live
        for live in call.rooms.awaiting.values()
        if live.room.awaits == repository and awaited_person(call.people, live.room) == agent.person
    ]
    for live in awaiting:
        await live.apply(partial(conversations.admit_awaited, agent=actor_of(agent), new_token=new_token()))
        if seat := live.seats.get(name):
            await seat.cursor.recount()
            live.wake(name)


async def conversation_for(call: Call, op: Ask) -> tuple[Actor, RoomAccess]:
    """The agent that is asked, and the current conversation with it, or one that the first commit opens.

    An ask that is sent again goes where its first try went, even if the name now fits another agent better
    or the pair has begun another conversation.
    """
    (to,) = op.names
    if op.key or call.request.age:
        listed = map(actor_of, candidates_for(call, to, exact=op.exact))
        for agent in (*listed, _next_agent(call, to)):
            if earlier := await _with_earlier_try(call, agent, op.key):
                return agent, _admitted(call, earlier)
    agent = whom_to_ask(call, to, exact=op.exact)
    begun = _begun(call, agent)
    latest = begun[-1] if begun and call.may_see(begun[-1]) else None
    parties = set(conversations.parties(call.actor, agent))
    # Once another person has been brought into it, a question that is meant for the agent alone begins anew.
    is_theirs = (
        latest
        and set(latest.room.between) == parties
        and conversations.is_only_for(call.people, latest.room, call.actor, agent)
    )
    if latest and is_theirs and not (latest.room.ended or op.new):
        return agent, _admitted(call, latest)
    previous = latest and RoomAccess(call, latest)
    if previous and previous.is_member:  # a follow-up's `seen` is that of the last answer, which is there
        await previous.cursor.prove(op.seen)
    number = conversations.id_parts(begun[-1].id)[1] + 1 if begun else 1
    opening = conversations.opening(
        call.people, call.actor, agent, number, call.rooms.numbering, call.command_id, now()
    )
    return agent, RoomAccess(call, call.rooms.with_id(opening.id), opening)


async def end_replaced(access: RoomAccess) -> None:
    """End the pair's conversation before this one, so that its cap is nobody's need any more."""
    stem, number = conversations.id_parts(access.id)
    earlier = access.call.rooms.conversations.get(stem, [])
    if previous := next(
        (live for live in reversed(earlier) if conversations.id_parts(live.id)[1] < number), None
    ):
        await previous.apply(conversations.end_if_settled)


def _begun(call: Call, agent: Actor) -> list[LiveRoom]:
    """The pair's conversations, oldest first, with any that is still being erased."""
    return call.rooms.conversations.get(conversations.id_stem(call.people, call.actor, agent), [])


def _admitted(call: Call, live: LiveRoom) -> RoomAccess:
    access = RoomAccess(call, live)
    access.check()
    return access


async def _with_earlier_try(call: Call, agent: Actor, key: str) -> LiveRoom | None:
    """The pair's conversation that holds an earlier try of this request, or an ask under this key."""
    begun = [live for live in reversed(_begun(call, agent)) if call.may_see(live)]
    for live in begun:
        if _may_hold_try(live, call.request.age):
            await live.log.outcomes.recall(call.command_id, call.request.age)
        if call.command_id in live.log.outcomes:
            return live
    if not (key and begun):
        return None
    by_key = {live.room.key: live for live in begun}
    facts = [live.log.facts for live in begun]
    found = by_key.get(
        await room_with_fact(call.rooms.store, key_fact(key_sender(call.actor, call.people), key), facts)
    )
    return found if found and call.may_see(found) else None


def _may_hold_try(live: LiveRoom, age: float) -> bool:
    """Whether a room has had an entry since a try of that age was sent. Other logs need not be read."""
    return age > 0 and (now() - live.room.active_at).total_seconds() <= age + TRANSIT_SECONDS + CLOCK_SLACK
