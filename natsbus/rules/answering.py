"""Which person each thing in a room waits for."""

from natsbus.protocol.names import FullName
from natsbus.rules import audience
from natsbus.rules.people import People, opened_on
from natsbus.rules.state import Room


def for_agent(room: Room, name: str, people: People) -> str:
    """Who answers for a member: its own person. A guest's or a linked site's has none who could."""
    member = room.members.get(name)
    return _for_machine(room, member.machine if member else "", people) or for_room(room, people)


def for_room(room: Room, people: People) -> str:
    """Who answers for a cap, a vote or a pause.

    In a team at work, it is whoever gave its oldest task. Elsewhere it is whoever opened the room, or the
    person of its earliest member if the opener has no agent in it.
    """
    if oldest := min(room.work.active.values(), key=lambda task: task.seq, default=None):
        return people.answerer_for(oldest.person)
    opener = _for_machine(room, opened_on(room), people)
    present = [
        person for member in room.members.values() if (person := _for_machine(room, member.machine, people))
    ]
    if opener and (opener in present or room.is_conversation or not present):
        return opener
    if present or not audience.is_private(room):
        return present[0] if present else people.first
    parties = (audience.person_of(people, party) for party in audience.audience_of(room))
    return next((person for person in parties if person in people.names), "")


def _for_machine(room: Room, machine: str, people: People) -> str:
    """Nobody stands in for another in a private room, and its needs go to nobody who cannot see it."""
    if not machine or FullName.parse(machine).site or people.has_left(machine):
        return ""
    rights = people.rights_of(machine)
    if not audience.is_private(room):
        return rights.answerer
    return rights.person if audience.party_of(people, rights.person) in audience.audience_of(room) else ""
