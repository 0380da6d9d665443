"""Asking an agent, and the conversations that this begins, which end by themselves."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from natsbus.protocol.entries import Entry
from natsbus.protocol.names import FullName, digest, slug
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.asking import Ask
from natsbus.protocol.ops.talk import Send
from natsbus.rules import audience, members, messages
from natsbus.rules.decision import Actor, Decision
from natsbus.rules.events import MemberJoined, RoomOpened, RoomShared, StateChanged
from natsbus.rules.keys import Posted
from natsbus.rules.kinds import Kind
from natsbus.rules.numbering import Numbering
from natsbus.rules.people import People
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
    subject, awaits = f"{asker.name} and {agent.name}", agent.name if agent.machine == ANY_MACHINE else ""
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


def is_with(room: Room, agent: str) -> bool:
    """Whether a room is one of an agent's conversations, even after it has left."""
    return room.is_conversation and agent in (*room.between, *room.members)


def ask(decision: Decision, op: Ask, agent: Actor, new_token: str, seen: int) -> Posted:
    """Admit an agent and post it a question. The asker has joined, and `op.to` is the entry's recipient."""
    room = decision.room
    if agent.machine != ANY_MACHINE:
        start = 0 if op.room and room.kind.read_whole else room.head
        members.admit(decision, agent, Joining(), new_token, start)
    askers_site = FullName.parse(decision.actor.name).site
    if askers_site and not op.room and askers_site not in room.shared_with:
        decision.emit(RoomShared((*room.shared_with, askers_site)))
    question = Send(
        room=room.id,
        body=op.body,
        to=op.to,
        type="question",
        key=op.key,
        allow_secret=op.allow_secret,
        guard=False,
    )
    return messages.send(decision, question, seen)


def admit_awaited(decision: Decision, agent: Actor, new_token: str) -> None:
    """Give the questions that were put to a repository to an agent that has started there."""
    room = decision.room
    if room.awaits and not room.ended and not is_with(room, agent.name):
        members.admit(decision, agent, Joining(), new_token, start=0)
        member = replace(decision.room.members[agent.name], owes_answer=room.last_message)
        decision.emit(MemberJoined(member, awaited=True))


def ends_wait(entry: Entry, asker: str, agent: str, question: int) -> bool:
    """Whether an entry ends the asker's wait. A reply to an earlier question does not."""
    if entry.seq <= question or not entry.is_for(asker):
        return False
    if entry.person or entry.kind == "notice" or (entry.to, entry.type) == (asker, "question"):
        return True
    return entry.sender == agent and not 0 < entry.reply_to < question


def end_due(room: Room, now: datetime, quiet_after: float) -> bool:
    """One that waits for the person, at its cap or with a question, does not end."""
    if not room.is_conversation or room.state != "open" or room.questions or room.at_cap:
        return False
    quiet = now - room.active_at
    return quiet.total_seconds() >= quiet_after and (not room.awaits or quiet >= AWAITS_FOR)


def end_if_quiet(decision: Decision, quiet_after: float) -> None:
    """Close with no entry, so that nobody has anything to read. A member's late answer reopens it."""
    room = decision.room
    if end_due(room, decision.now, quiet_after):
        decision.emit(StateChanged("closed", decision.now, "It went quiet.", passed_over=tuple(room.members)))
