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
        return _is_unconsenting(room, member, decision.actor.machine, decision.attendance)
    return decision.attendance.consent(decision.actor.machine, agent) == "lacking"


def unconsenting(room: Room, machine: str, attendance: Attendance) -> list[Member]:
    """The members whose people have not allowed this machine, so that only its answers reach them."""
    return [each for each in room.members.values() if _is_unconsenting(room, each, machine, attendance)]


def _is_unconsenting(room: Room, member: Member, machine: str, attendance: Attendance) -> bool:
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

    It is refused if it is meant only for them, so that no sender takes it for delivered. A run's report is
    stored even so, since the run has been paid for. In a conversation, which they could read with `recap`,
    the text is also hidden from their machines, except where another agent on one is to read it.
    """
    room = decision.room
    if entry.kind in ("held", "task") or (entry.kind == "notice" and entry.to):  # natsbus wrote their text
        return entry
    excluded = unconsenting(room, entry.machine, decision.attendance) + _absent_unconsenting(decision)
    if excluded and room.awaits:  # its agent will read from the start, under a name that is not known yet
        if entry.kind != "notice" or _gives_reason(decision):
            raise _refusal(decision, excluded[0])
        return entry
    excluded = [member for member in excluded if not _take_as_answer(decision, entry, member)]
    if not excluded:
        return entry
    names = tuple(member.name for member in excluded)
    readers = {name for name in room.members if entry.is_for(name)}
    reaches_nobody = readers and readers <= set(names) and (entry.to or room.is_conversation)
    has_content = entry.kind in ("message", "packet") or entry.type == "answer"
    if reaches_nobody and has_content and not entry.run:
        raise _refusal(decision, room.members[min(readers)])
    if not room.is_conversation:
        return replace(entry, withheld=names)
    if _gives_reason(decision):
        raise _refusal(decision, excluded[0], "Leave the reason out.")
    reached = {room.members[name].machine for name in readers.difference(names)}
    hidden_from = {member.machine for member in excluded} - reached
    return replace(entry, withheld=names, hidden_from=tuple(sorted(hidden_from)))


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


def _absent_unconsenting(decision: Decision) -> list[Member]:
    """As `unconsenting`, for a side of a conversation that is no member now."""
    room = decision.room
    if not (room.awaits or set(room.between) - {PERSON, *room.members}):
        return []
    absent = (
        Member(name=name, machine=machine, reclaim_token="", joined_at=decision.now)
        for name, machine in (decision.fact(PARTIES, dict[str, str]) or {}).items()
        if name not in room.members and (room.awaits or name in room.between)
    )
    machine = decision.actor.machine
    return [each for each in absent if _is_unconsenting(room, each, machine, decision.attendance)]


def owes_answer(decision: Decision, name: str, seen: int) -> bool:
    """Whether the actor has read and not answered a question of this member, and so may ask in return."""
    return any(
        ask.asker == name and ask.seq <= seen for ask in asks.owed_by(decision.room, decision.actor.name)
    )


def _take_as_answer(decision: Decision, entry: Entry, member: Member) -> bool:
    """Count an entry as an answer to the member's own question, which may come in a few parts.

    A runner replies to any message, so one that is sent to it counts as a question unless it is a reply.
    """
    seq = entry.reply_to or entry.question
    if not (seq and asks.response_kind(entry) and entry.is_for(member.name)):
        return False
    question, parts = decision.entry(seq), decision.fact(_parts_of(seq), int) or 0
    is_request = asks.is_question(question) or (entry.run and not (question.reply_to or question.question))
    if not (is_request and question.sender == member.name and question.is_for(entry.sender)):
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
