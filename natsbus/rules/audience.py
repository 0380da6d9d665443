"""Who may see a room. Its *audience* is a few *parties*, and a caller sees it if it counts as one of them.

| Party | Who counts as it |
|---|---|
| `SITE` | Everyone but a token that has only its own rooms. Every room but a conversation has it. |
| `FIRST_PERSON`, or another person's name | That person's machines. Their tokens do not. |
| `#GRANT` | All the jobs of one token |
| `#GRANT/JOB` | One of those jobs |
| `MACHINE@SITE`, `@SITE` | One machine of a linked site, and all of them |

The parties are stored in the room's log. So a conversation stays with the people who were in it, whatever
becomes of their machines.
"""

from typing import NamedTuple

from natsbus.jobs import is_job
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import FullName
from natsbus.rules.decision import Actor, Decision
from natsbus.rules.events import AudienceChanged
from natsbus.rules.people import People
from natsbus.rules.state import Room

SITE = "(site)"
# The first person is not stored by name, since earlier releases had none, and it may change on an own NATS.
FIRST_PERSON = "(first)"


class Viewer(NamedTuple):
    """A machine, as audiences know it."""

    sees: frozenset[str]  # the parties that it counts as
    parties: tuple[str, ...]  # those that see its agents' conversations
    token: str = ""  # the party of the token whose job it is


def viewer(people: People, machine: str) -> Viewer:
    if site := FullName.parse(machine).site:  # which does not say who its people are
        return Viewer(frozenset((SITE, site_party(site), machine)), (machine,))
    rights = people.rights_of(machine)
    person = party_of(people, rights.person)
    if not rights.token:
        return Viewer(frozenset((SITE, person)), (person,))
    token = f"#{rights.invite or rights.person}"  # a later token of the same name is another party
    job = f"{token}/{machine.partition('/')[2]}"
    sees = {token, job}
    if rights.all_rooms or rights.guest:  # a guest's own list of rooms narrows that
        sees.add(SITE)
    if rights.all_rooms and is_job(machine):
        sees.add(machine)  # by which an earlier release's conversation knows a job
    return Viewer(frozenset(sees), (person, job), token)


def party_of(people: People, person: str) -> str:
    return FIRST_PERSON if person == people.first else person


def person_of(people: People, party: str) -> str:
    return people.first if party == FIRST_PERSON else party


def site_party(site: str) -> str:
    return str(FullName("", site))


def token_of(party: str) -> str:
    """The party of the token that a job's party belongs to, or "" for any other."""
    return party.partition("/")[0] if party.startswith("#") else ""


def is_private(room: Room) -> bool:
    return bool(room.parties or room.is_conversation)


def first_parties(room: Room) -> tuple[str, ...]:
    """Those that a room was opened for, which never change."""
    return room.parties or (FIRST_PERSON if room.is_conversation else SITE,)


def audience_of(room: Room) -> tuple[str, ...]:
    audience = first_parties(room) + room.brought_in
    if room.is_conversation and not room.parties:  # an earlier release's, whose jobs and sites keep it
        jobs = (member.machine for member in room.members.values() if is_job(member.machine))
        audience += (*jobs, *map(site_party, room.shared_with))
    return audience


def has_person(people: People, room: Room, person: str) -> bool:
    """Whether a person may see a room."""
    return not is_private(room) or party_of(people, person) in audience_of(room)


def is_left_behind(people: People, room: Room, machine: str) -> bool:
    """Whether a member's machine has lost a conversation, by being moved to another person."""
    if not is_private(room) or FullName.parse(machine).site or people.rights_of(machine).guest:
        return False
    return viewer(people, machine).sees.isdisjoint(audience_of(room))


def awaited_person(people: People, room: Room) -> str:
    """Whose next agent a conversation awaits."""
    return person_of(people, room.awaits_party or FIRST_PERSON)


def bring_in(decision: Decision, machine: str) -> None:
    """Let an agent see the room that it is brought into. In a conversation, so may its person."""
    brought = viewer(decision.people, machine)
    if is_private(decision.room):
        show_to(decision, *brought.parties)
    elif SITE not in brought.sees:
        show_to(decision, brought.token)


def show_to(decision: Decision, *parties: str) -> None:
    room = decision.room
    audience = audience_of(room)
    if new := [party for party in parties if party not in audience]:
        decision.emit(AudienceChanged((*room.brought_in, *new)))


def hide_from(decision: Decision, party: str) -> None:
    """Undo `show_to`. For a token, that covers each of its jobs."""
    brought_in = decision.room.brought_in
    rest = tuple(other for other in brought_in if party not in (other, token_of(other)))
    if rest != brought_in:
        decision.emit(AudienceChanged(rest))


def require_asked(decision: Decision, agent: Actor) -> None:
    """Refuse an agent that joins a conversation unasked. One that was in it may come back, or add a name."""
    room, names = decision.room, {decision.actor.name, agent.name}
    if room.is_conversation and names.isdisjoint((*room.between, *room.members)):
        problem = f"{room.id} is a conversation, which nobody joins unasked."
        step = f"{decision.hint('recap')} reads it, and an agent that is in it can ask you into it."
        raise BusError("forbidden", problem, step)
