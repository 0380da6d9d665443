"""Asking an agent, and the conversations that this begins, which end by themselves."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from natsbus.protocol.names import FullName, digest, slug
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.asking import Ask
from natsbus.protocol.ops.talk import Send
from natsbus.rules import asks, audience, members, messages
from natsbus.rules.decision import Actor, Attendance, Decision
from natsbus.rules.events import (
    AsksDropped,
    CountRestarted,
    MemberJoined,
    RoomOpened,
    RoomShared,
    StateChanged,
)
from natsbus.rules.keys import Posted
from natsbus.rules.kinds import Kind
from natsbus.rules.numbering import Numbering
from natsbus.rules.people import People
from natsbus.rules.same_content import key_conflict
from natsbus.rules.state import Room

KIND = Kind(
    name="conversation",
    description="What `ask` begins. It ends by itself once it is quiet.",
    hard_cap=20,
    soft_cap=10,  # a chat warns one message early, so the first eight carry no warning
    guarded=True,
    closes_by="consensus",
)
ANY_MACHINE = "*"
AWAITS_FOR = timedelta(days=14)  # as long as an agent that is offline stays listed


def next_agent_in(repository: str, person: str) -> Actor:
    """Stands for the agent of a person that will start next in a repository, as the one that is asked."""
    return Actor(repository, ANY_MACHINE, person)


def _seen_by(people: People, agent: Actor) -> tuple[str, ...]:
    """The parties that may see an agent's conversations."""
    if agent.machine == ANY_MACHINE:
        return (audience.party_of(people, agent.by),)
    return audience.viewer(people, agent.machine).parties


def parties(asker: Actor, agent: Actor) -> tuple[str, ...]:
    """Who a new conversation is between."""
    return (asker.name,) if agent.machine == ANY_MACHINE else (asker.name, agent.name)


def id_stem(people: People, one: Actor, other: Actor) -> str:
    """The start of the ids of two agents' conversations.

    It is the same whoever asks, so two that ask each other at the same moment write to one log. It differs
    with whose the two are, so two people who ask one agent share nothing, not even the numbering.
    """

    def side(agent: Actor) -> tuple[str, ...]:
        # Leaving these two out keeps the ids that an earlier release gave.
        whose = [
            party for party in _seen_by(people, agent) if party not in (audience.FIRST_PERSON, agent.machine)
        ]
        return agent.name, "" if agent.person else agent.machine, *whose

    pair = sorted(map(side, (one, other)))
    names = "-".join(filter(None, (slug(name.partition(":")[0], 16) for name, *_ in pair)))
    return f"{names or 'ask'}-{digest(*pair, length=8)}"


def id_parts(room_id: str) -> tuple[str, int]:
    """A conversation's stem, and its number among those of its pair."""
    stem, _, end = room_id.rpartition("-")
    number = end.partition("x")[0]
    return stem, int(number) if number.isdecimal() else 0


def opening(
    people: People,
    asker: Actor,
    agent: Actor,
    number: int,
    numbering: Numbering,
    command_id: str,
    now: datetime,
) -> RoomOpened:
    """The floor applies to it, since `ask` names no room, and its `seen` may be from one that was undone."""
    room_id = f"{id_stem(people, asker, agent)}-{number}{numbering.salt}"
    who = asker.by if asker.person and people.is_team else asker.name
    subject, awaits = f"{who} and {agent.name}", agent.name if agent.machine == ANY_MACHINE else ""
    return RoomOpened(
        room_id,
        subject,
        KIND,
        command_id,
        now,
        between=parties(asker, agent),
        awaits=awaits,
        awaits_party=audience.party_of(people, agent.by) if awaits else "",
        parties=tuple(dict.fromkeys((*_seen_by(people, asker), *_seen_by(people, agent)))),
    )


def is_only_for(people: People, room: Room, *agents: Actor) -> bool:
    """Whether a conversation has been shown to nobody but those who see these agents' conversations."""
    return set(room.brought_in) <= {party for agent in agents for party in _seen_by(people, agent)}


def is_with(room: Room, agent: str) -> bool:
    """Whether a room is one of an agent's conversations, even after it has left."""
    return room.is_conversation and agent in (*room.between, *room.members)


def question(op: Ask, names: Sequence[str]) -> Send:
    """The message that an ask posts. One for several agents, or for one that is awaited, is sent to all."""
    to = names[0] if len(names) == 1 else ""
    return Send(
        op.room,
        op.body,
        to=to,
        type="question",
        key=op.key,
        allow_secret=op.allow_secret,
        guard=False,
        upload=op.upload,
    )


def names_if_several(agents: Collection[Actor]) -> tuple[str, ...]:
    """The `asked` of a question to these agents. A question to one agent names it in `to`."""
    return tuple(sorted(agent.name for agent in agents)) if len(agents) > 1 else ()


def ask(
    decision: Decision, op: Send, agents: Mapping[Actor, str], seen: int, finished: Collection[str] = ()
) -> Posted:
    """Admit these agents, each with a new reclaim token, and post them a `question`. The asker has joined.

    The `finished` agents are not at work, so what they have passed over will get no answer of its own.
    """
    room = decision.room
    for agent, new_token in agents.items():
        if agent.machine != ANY_MACHINE:
            start = 0 if op.room and room.kind.read_whole else room.head
            members.admit(decision, agent, Joining(), new_token, start)
    askers_site = FullName.parse(decision.actor.name).site
    if askers_site and not op.room and askers_site not in room.shared_with:
        decision.emit(RoomShared((*room.shared_with, askers_site)))
    asked = names_if_several(agents)
    posted = messages.send(decision, op, seen, asked)
    if posted.duplicate:
        if decision.entry(posted.seq).asked != asked:
            raise key_conflict(posted.seq)
        return posted
    for name in finished:
        if dropped := tuple(ask.seq for ask in asks.owed_by(room, name) if ask.passed_over):
            decision.emit(AsksDropped(dropped, name))
    return posted


def admit_awaited(decision: Decision, agent: Actor, new_token: str) -> None:
    """Give the questions that were put to a repository to an agent that has started there."""
    room = decision.room
    if room.awaits and not room.ended and not is_with(room, agent.name):
        members.admit(decision, agent, Joining(), new_token, start=0)
        decision.emit(MemberJoined(decision.room.members[agent.name], awaited=True))


def has_count(room: Room) -> bool:
    """Whether this is a conversation whose messages have used some of either cap."""
    return (
        room.is_conversation and not room.ended and bool(room.unattended or _fresh_cap(room) != room.hard_cap)
    )


def _fresh_cap(room: Room) -> int | None:
    return room.hard_cap and max(room.hard_cap, room.messages + (room.kind.hard_cap or 0))


def restart_count(decision: Decision) -> None:
    """Allow as many messages again as a new conversation would."""
    if has_count(decision.room):
        decision.emit(CountRestarted(_fresh_cap(decision.room)))


def end_due(room: Room, attendance: Attendance, now: datetime, quiet_after: float) -> bool:
    """An open ask keeps a conversation for longer. In a full one, it does so only while its asker waits."""
    if not room.is_conversation or room.state != "open" or room.questions or room.holds:
        return False
    quiet = now - room.active_at
    if quiet.total_seconds() < quiet_after:
        return False
    open_asks = (ask for ask in room.asks if not room.at_cap or attendance.presence(ask.asker) == "waiting")
    return quiet >= AWAITS_FOR or not (room.awaits or any(open_asks))


def end_if_quiet(decision: Decision, quiet_after: float) -> None:
    if end_due(decision.room, decision.attendance, decision.now, quiet_after):
        _end(decision, "It went quiet.")


def end_if_settled(decision: Decision) -> None:
    """End a conversation that a new one has replaced, unless something in it is still open."""
    room = decision.room
    if room.state == "open" and not (room.asks or room.questions or room.holds or room.awaits):
        _end(decision, "Another has begun.")


def _end(decision: Decision, reason: str) -> None:
    """Close with no entry, so that nobody has anything to read. A member's late answer reopens it."""
    decision.emit(StateChanged("closed", decision.now, reason, passed_over=tuple(decision.room.members)))
