"""Whose agents may reach whose. The hub fills in the allowances from its roster."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from natsbus.coordinator.directory import Directory
from natsbus.jobs import share_a_token, without_job
from natsbus.protocol.entries import Entry
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.consent import AllowanceRow
from natsbus.rules.decision import Actor, Verdict
from natsbus.rules.people import People

HIDDEN = "[held]"


class Grantee(NamedTuple):
    """Whom an allowance is for: a person with their machines, or one token. A person's covers no token."""

    name: str
    token: bool = False

    def __str__(self) -> str:
        return f"the token {self.name}" if self.token else self.name


class Consent:
    def __init__(self, people: People, directory: Directory) -> None:
        self._people = people
        self._directory = directory
        self._given: dict[str, list[AllowanceRow]] = {}  # by the person who gives them
        self._allowed: set[tuple[str, Grantee, str]] = set()  # that person, the sender, and an agent or ""

    def load(self, allowances: Iterable[tuple[str, AllowanceRow]]) -> None:
        self._given, self._allowed = {}, set()
        for person, each in allowances:
            self._given.setdefault(person, []).append(each)
            self._allowed.add((person, Grantee(each.who, each.token), each.agent))

    def given_by(self, person: str) -> list[AllowanceRow]:
        return self._given.get(person, [])

    def sender(self, machine: str) -> Grantee:
        rights = self._people.rights_of(machine)
        return Grantee(without_job(machine), token=True) if rights.token else Grantee(rights.person)

    def decider(self, machine: str) -> str:
        """The person who decides for this machine's agents. Nobody stands in for them."""
        return self._people.person_of(machine)

    def verdict(self, machine: str, agent: Actor) -> Verdict:
        """Whether what comes from a machine may reach an agent. Its own site decides for a linked one."""
        if not machine or share_a_token(machine, agent.machine) or FullName.parse(agent.machine).site:
            return "needless"
        listed = self._directory.on_machine(agent.machine, agent.name)
        if site := FullName.parse(machine).site:
            return "lacking" if listed and site not in listed.listing.shared_with else "needless"
        rights, agents_rights = self._people.rights_of(machine), self._people.rights_of(agent.machine)
        is_own = rights.person == agents_rights.person
        if is_own and not rights.token:
            return "needless"
        keys = ((agents_rights.person, self.sender(machine), name) for name in ("", agent.name))
        if not rights.revoked and not self._allowed.isdisjoint(keys):
            return "given"
        return "needless" if is_own and not (listed and listed.listing.skips_prompts) else "lacking"

    def masked(self, entry: Entry, machine: str) -> Entry:
        """An entry with `hidden_from`, as a machine is shown it.

        A held ask may be in an open room, where another agent could pass it on, so only its sender reads it.
        """
        is_senders = self._people.person_of(machine) == self._people.person_of(entry.machine)
        if machine not in entry.hidden_from and (is_senders or entry.kind != "held"):
            return entry
        label = "" if entry.kind == "message" else entry.type
        kind = "held" if entry.kind == "packet" else entry.kind  # every reader parses a packet's body
        return replace(entry, kind=kind, body=HIDDEN, type=label, key="", metadata=None, files=())
