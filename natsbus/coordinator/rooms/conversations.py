"""Finding the conversation in which a caller asks a listed agent."""

from natsbus.coordinator.rooms.agents import actor_of, candidates_for, find_agent
from natsbus.coordinator.rooms.call import Call
from natsbus.coordinator.rooms.room import LiveRoom, now
from natsbus.coordinator.rooms.room_access import RoomAccess
from natsbus.coordinator.storage.dedup import CLOCK_SLACK, TRANSIT_SECONDS
from natsbus.coordinator.storage.facts import room_with_fact
from natsbus.protocol.ops.agents import Ask
from natsbus.rules import conversations
from natsbus.rules.decision import Actor
from natsbus.rules.keys import key_fact


async def conversation_for(call: Call, op: Ask) -> tuple[Actor, RoomAccess]:
    """The agent that is asked, and the current conversation with it, or one that the first commit opens.

    An ask that is sent again goes where its first try went, even if the name now fits another agent better
    or the pair has begun another conversation.
    """
    if op.key or call.request.age:
        for agent in map(actor_of, candidates_for(call, op.to, exact=op.exact)):
            if earlier := await _with_earlier_try(call, agent, op.key):
                return agent, _admitted(call, earlier)
    agent = find_agent(call, op.to, exact=op.exact)
    begun = _begun(call, agent)
    latest = begun[-1] if begun and call.may_see(begun[-1]) else None
    if latest and not latest.room.ended:
        return agent, _admitted(call, latest)
    previous = latest and RoomAccess(call, latest)
    if previous and previous.is_member:  # a follow-up's `seen` is that of the last answer, which is there
        await previous.cursor.prove(op.seen)
    number = conversations.id_parts(begun[-1].id)[1] + 1 if begun else 1
    opening = conversations.opening(call.actor, agent, number, call.rooms.numbering, call.command_id, now())
    return agent, RoomAccess(call, call.rooms.with_id(opening.id), opening)


def _begun(call: Call, agent: Actor) -> list[LiveRoom]:
    """The pair's conversations, oldest first, with any that is still being erased."""
    return call.rooms.conversations.get(conversations.id_stem(call.actor, agent), [])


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
    found = by_key.get(await room_with_fact(call.rooms.store, key_fact(call.actor.name, key), facts))
    return found if found and call.may_see(found) else None


def _may_hold_try(live: LiveRoom, age: float) -> bool:
    """Whether a room has had an entry since a try of that age was sent. Other logs need not be read."""
    return age > 0 and (now() - live.room.active_at).total_seconds() <= age + TRANSIT_SECONDS + CLOCK_SLACK
