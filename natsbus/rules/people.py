"""Whose each machine is, and what it may do. The hub fills this in from its roster.

Every lookup is synchronous and in memory, and is current by the time a change to the roster is confirmed.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from natsbus.jobs import is_job, without_job
from natsbus.protocol.entries import Entry
from natsbus.protocol.names import FullName
from natsbus.protocol.wire import TOKEN
from natsbus.rules.state import Room


class MachineRights(NamedTuple):
    person: str
    answerer: str  # who gets its agents' questions: its person, unless they have no machine to answer from
    as_person: bool = False  # its person sits at it, so it may post and decide as them
    owner: bool = False
    token: bool = False
    all_rooms: bool = False  # a token that sees all the rooms that are open to the site
    guest: bool = False  # it has only the rooms that it was granted, as a token may too
    invite: str = ""  # the id of its grant, which tells it from an earlier machine or token of that name
    revoked: bool = False


class People:
    def __init__(self, first: str) -> None:
        self.first = first  # who made the hub
        self.names = {first}  # everyone who has a machine, a token or an invite that is not revoked
        self.version = 0  # grows with each change
        self.left: set[str] = set()  # those who were revoked as a person, whose names nobody gets again
        self.is_team = False  # it has, or has had, a second person who is no guest
        self.has_links = False  # to other sites, whose agents are in no directory here
        self.on_change: list[Callable[[], None]] = []  # each is called after the roster has changed
        self._answerers = {first}
        self._machines: Mapping[str, MachineRights] | None = None  # none on a NATS of the user's own

    @property
    def has_roster(self) -> bool:
        return self._machines is not None

    def load(self, first: str, machines: Mapping[str, MachineRights], left: Iterable[str] = ()) -> None:
        self.first, self._machines, self.left = first, machines, set(left)
        self.names = {rights.person for rights in machines.values() if not rights.revoked}
        self._answerers = {rights.answerer for rights in machines.values()}
        self.is_team = any(rights.person != first and not rights.guest for rights in machines.values())
        self.version += 1
        for listener in self.on_change:
            listener()

    def knows(self, machine: str) -> bool:
        return self._machines is None or without_job(machine) in self._machines

    def knows_person(self, person: str) -> bool:
        """Whether any machine is or was theirs."""
        return any(rights.person == person for rights in (self._machines or {}).values())

    def has_left(self, machine: str) -> bool:
        return self.person_of(machine) in self.left

    def rights_of(self, machine: str) -> MachineRights:
        """For any machine: one of this site, a token's job, or a linked site's.

        A linked site does not say who its people are, so each of its machines counts as one, such as
        `laptop@lab`. So does a machine that the roster lacks, as `?laptop`. No person can have such a name.
        """
        name = without_job(machine) if is_job(machine) else machine
        if self._machines and (known := self._machines.get(name)):
            return known
        if FullName.parse(name).site:
            return MachineRights(name, self.first, token=is_job(machine))
        if self._machines is None:  # that server's own permissions say which machines are owners
            return MachineRights(self.first, self.first, as_person=True, owner=True)
        return MachineRights(f"?{name}", self.first, token=is_job(machine))

    def person_of(self, machine: str) -> str:
        return self.rights_of(machine).person

    def author_of(self, entry: Entry) -> str:
        """The person who posted an entry, or whose agent did. An earlier release stored only the machine."""
        if not entry.person:
            return self.person_of(entry.machine)
        if entry.by and self.has_roster:
            return entry.by
        return self.person_of(entry.machine) if self.knows(entry.machine) else self.first

    def answerer_for(self, person: str) -> str:
        """Who answers what is handed to a person: they, or the first person if they have no machine to."""
        return person if person in self._answerers else self.first

    def is_token(self, machine: str) -> bool:
        return self.rights_of(machine).token


def opened_on(room: Room) -> str:
    """The machine that opened a room. A command's id starts with its machine, and with any job and site."""
    found = re.match(rf"{TOKEN}(/\w{{8}}(?=[@/]))?(@{TOKEN})?(?=/)", room.opened_by)
    return found[0] if found else ""
