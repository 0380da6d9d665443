"""Whose words may reach a member: those of its own person's agents, and of anyone that this person allows.

A member needs that protection in a conversation, and in a room into which someone else brought it. In a room
that it joined by itself, it hears everyone. `holds.py` keeps the asks that wait for the person's word.
"""

from msgspec.structs import replace

from natsbus.protocol.entries import PERSON, Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import ANSWER_PARTS
from natsbus.rules import asks
from natsbus.rules.decision import Actor, Attendance, Decision
from natsbus.rules.events import FactNoted, MemberJoined, StateChanged
from natsbus.rules.state import Member, Room

PARTIES = "parties"  # the fact with the machine of each agent, by name, between which a conversation is


def agent_of(member: Member) -> Actor:
    """The agent itself, where a member is its alias or its role name."""
    return Actor(member.agent or member.name, member.machine)


def is_lacking(decision: Decision, agent: Actor) -> bool:
    """Whether the actor needs consent that it does not have, to reach an agent that may be a member here."""
    room = decision.room
    member = room.members.get(agent.name)
    if member and member.machine == agent.machine:
        return _is_deaf(room, member, decision.actor.machine, decision.attendance)
    return decision.attendance.consent(decision.actor.machine, agent) == "lacking"


def deaf_to(room: Room, machine: str, attendance: Attendance) -> list[Member]:
    """The members to which nothing but answers is delivered from this machine."""
    return [member for member in room.members.values() if _is_deaf(room, member, machine, attendance)]


def _is_deaf(room: Room, member: Member, machine: str, attendance: Attendance) -> bool:
    is_protected = room.is_conversation or bool(member.brought_by)
    return is_protected and attendance.consent(machine, agent_of(member)) == "lacking"


def takes_tasks(member: Member, attendance: Attendance) -> bool:
    """Whether a member is offered its roles' tasks. It always gets one that is given to it by name."""
    if not member.brought_by or member.one_task:
        return True
    return attendance.consent(member.brought_by, agent_of(member)) != "lacking"


def note_brought(decision: Decision, name: str, *, is_new: bool, one_task: bool = False) -> None:
    """Record that the actor has brought an agent into an open room, if that took its person's consent."""
    member, machine = decision.room.members.get(name), decision.actor.machine
    if not member or decision.room.is_conversation or not (is_new or member.brought_by):
        return
    verdict = decision.attendance.consent(machine, agent_of(member))
    brought = replace(
        member,
        brought_by="" if verdict == "needless" else machine,
        one_task=verdict == "lacking" and (one_task or member.one_task),
    )
    if verdict == "lacking" and not is_new:  # one more ask takes away nothing that was allowed before
        brought = replace(brought, brought_by=member.brought_by)
    if brought != member:
        decision.emit(MemberJoined(brought))


def join_freely(decision: Decision) -> bool:
    """The rule of `join`, after which a member hears everyone. Says whether the name was there already."""
    member = decision.member()
    if member.brought_by:
        decision.emit(MemberJoined(replace(member, brought_by="", one_task=False)))
    return not decision.newly_joined


def screen(decision: Decision, entry: Entry) -> Entry:
    """Keep an entry from the members that its sender may not reach. Every post passes here.

    It is refused if it is meant only for them, so that no sender takes it for delivered. In a conversation,
    which they could read with `recap`, its text is also hidden from their machines.
    """
    room = decision.room
    if entry.kind in ("held", "task") or (entry.kind == "notice" and entry.to):  # the bus words such notices
        return entry
    deaf = deaf_to(room, entry.machine, decision.attendance) + _absent_and_deaf(decision)
    if deaf and room.awaits:  # its agent will read from the start, under a name that is not known yet
        if entry.kind != "notice" or _gives_reason(decision):
            raise _refusal(decision, deaf[0])
        return entry
    deaf = [member for member in deaf if not _take_as_answer(decision, entry, member)]
    if not deaf:
        return entry
    names = tuple(member.name for member in deaf)
    readers = {name for name in room.members if entry.is_for(name)}
    is_in_vain = readers and readers <= set(names) and (entry.to or room.is_conversation)
    speaks = entry.kind in ("message", "packet") or entry.type == "answer"
    if is_in_vain and speaks:
        raise _refusal(decision, room.members[min(readers)])
    if not room.is_conversation:
        return replace(entry, withheld=names)
    if _gives_reason(decision):
        raise _refusal(decision, deaf[0], "Leave the reason out.")
    return replace(entry, withheld=names, hidden_from=tuple(sorted({member.machine for member in deaf})))


def _gives_reason(decision: Decision) -> bool:
    """Whether the command pauses or closes the room with a text, which every view of the room then shows."""
    return any(isinstance(event, StateChanged) and event.reason for event in decision.events)


def note_parties(decision: Decision, agents: list[Actor]) -> None:
    """Remember both sides of a conversation of two people. One may be awaited, or leave and come back."""
    actor, room = decision.actor, decision.room
    verdicts = (decision.attendance.consent(actor.machine, agent) for agent in agents)
    if not room.is_conversation or all(verdict == "needless" for verdict in verdicts):
        return
    known = decision.fact(PARTIES, dict[str, str]) or {}
    parties = known | {each.name: each.machine for each in (actor, *agents) if not each.person}
    if parties != known:
        decision.emit(FactNoted(PARTIES, parties))


def _absent_and_deaf(decision: Decision) -> list[Member]:
    """As `deaf_to`, for a side of a conversation that is no member now."""
    room = decision.room
    if not (room.awaits or set(room.between) - {PERSON, *room.members}):
        return []
    absent = (
        Member(name=name, machine=machine, reclaim_token="", joined_at=decision.now)
        for name, machine in (decision.fact(PARTIES, dict[str, str]) or {}).items()
        if name not in room.members and (room.awaits or name in room.between)
    )
    return [each for each in absent if _is_deaf(room, each, decision.actor.machine, decision.attendance)]


def owes_answer(decision: Decision, name: str, seen: int) -> bool:
    """Whether the actor has read and not answered a question of this member, and so may ask in return."""
    return any(
        ask.asker == name and ask.seq <= seen for ask in asks.owed_by(decision.room, decision.actor.name)
    )


def _take_as_answer(decision: Decision, entry: Entry, member: Member) -> bool:
    """Count an entry as an answer to the member's own question, which may come in a few parts."""
    seq = entry.reply_to or entry.question
    if not (seq and asks.response_kind(entry) and entry.is_for(member.name)):
        return False
    question, parts = decision.entry(seq), decision.fact(_parts_of(seq), int) or 0
    if not (asks.is_question(question) and question.sender == member.name and question.is_for(entry.sender)):
        return False
    if parts < ANSWER_PARTS:
        decision.emit(FactNoted(_parts_of(seq), parts + 1))
    return parts < ANSWER_PARTS


def _parts_of(question: int) -> str:
    """The fact that counts the messages that have answered a question with no consent."""
    return f"answers.{question}"


def _refusal(decision: Decision, member: Member, step: str = "") -> BusError:
    person = decision.people.person_of(member.machine)
    problem = f"Nothing was stored: {member.name} gets only answers from you, until {person} allows more."
    name = f"{person}/{agent_of(member).name}"
    hint = decision.hint if not decision.room.is_conversation else replace(decision.hint, room="")
    step = step or (
        f"Ask it with {hint.ask(name)}, which waits for their consent."
        f" If this answers its question, name that with {hint.option('reply_to')}."
    )
    return BusError("forbidden", problem, step)
