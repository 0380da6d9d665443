"""Finding the conversation in which a caller asks a listed agent."""

from bisect import bisect_left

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

MOST_CONVERSATIONS = 2**20  # of one pair: one an hour for a century


async def conversation_for(call: Call, op: Ask) -> tuple[Actor, RoomAccess]:
    """The agent that is asked, and the current conversation with it, or one that the first commit opens.

    An ask that is sent again goes where its first try went, even if the name now fits another agent better
    or the pair has begun another conversation.
    """
    if op.key or call.request.age:
        for agent in map(actor_of, candidates_for(call, op.to)):
            if earlier := await _with_earlier_try(call, agent, op.key):
                return agent, _admitted(call, earlier)
    agent = find_agent(call, op.to)
    latest, next_id = _latest_and_next(call, agent)
    if latest and not latest.room.ended:
        return agent, _admitted(call, latest)
    previous = latest and RoomAccess(call, latest)
    if previous and previous.is_member:  # a follow-up's `seen` is that of the last answer, which is there
        await previous.cursor.prove(op.seen)
    opening = conversations.opening(next_id, call.actor, agent, call.command_id, now())
    return agent, RoomAccess(call, call.rooms.with_id(next_id), opening)


def _latest_and_next(call: Call, agent: Actor) -> tuple[LiveRoom | None, str]:
    """The pair's latest conversation, if the caller may see it, and the id for their next."""
    stem = conversations.id_stem(call.actor, agent)
    last = _last_number(call, stem)
    return _visible(call, f"{stem}-{last}"), f"{stem}-{last + 1}"


def _last_number(call: Call, stem: str) -> int:
    """How many conversations a pair has begun. They are numbered from 1, and deleted ones count."""

    def is_unused(number: int) -> bool:
        live = call.rooms.logs.get(f"{stem}-{number}")
        return not (live and live.log.room)

    return bisect_left(range(MOST_CONVERSATIONS), True, lo=1, key=is_unused) - 1


def _visible(call: Call, room_id: str) -> LiveRoom | None:
    live = call.rooms.get(room_id)
    return live if live and call.may_see(live) else None


def _admitted(call: Call, live: LiveRoom) -> RoomAccess:
    access = RoomAccess(call, live)
    access.check()
    return access


async def _with_earlier_try(call: Call, agent: Actor, key: str) -> LiveRoom | None:
    """The pair's conversation that holds an earlier try of this request, or an ask under this key."""
    stem = conversations.id_stem(call.actor, agent)
    numbers = range(_last_number(call, stem), 0, -1)
    begun = [live for number in numbers if (live := _visible(call, f"{stem}-{number}"))]
    for live in begun:
        if _may_hold_try(live, call.request.age):
            await live.log.outcomes.recall(call.command_id, call.request.age)
        if call.command_id in live.log.outcomes:
            return live
    if not (key and begun):
        return None
    facts = {live.id: live.log.facts for live in begun}
    room_id = await room_with_fact(call.rooms.store, key_fact(call.actor.name, key), facts)
    return _visible(call, room_id) if room_id else None


def _may_hold_try(live: LiveRoom, age: float) -> bool:
    """Whether a room has had an entry since a try of that age was sent. Other logs need not be read."""
    return age > 0 and (now() - live.room.active_at).total_seconds() <= age + TRANSIT_SECONDS + CLOCK_SLACK
