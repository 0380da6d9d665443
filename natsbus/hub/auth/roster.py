"""Who may connect to a site. The server's accounts and configuration are derived from this one value.

It lives in KV, so that a cluster agrees on it, and each hub keeps a copy to start from.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from msgspec import DecodeError, Struct, field, json
from msgspec.structs import force_setattr, replace

from natsbus.coordinator.storage.jetstream import NO_STREAM, Conflict, Store, StoreError, bucket
from natsbus.coordinator.storage.records import FORMAT, Stored, decode
from natsbus.files import write_private
from natsbus.hub.layout import Hub
from natsbus.protocol.names import digest
from natsbus.protocol.ops.machines import MachineState
from natsbus.protocol.people import RESERVED

BUCKET = "natsbus_roster"
STREAM, SUBJECT = bucket(BUCKET, "roster")
REQUESTS_REMEMBERED = 256

T = TypeVar("T")


class Grant(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a machine, a token or a site that dials this one, was granted."""

    since: datetime
    invite: str = ""  # the invite's id
    invited_by: str = ""
    expires_at: datetime | None = None  # of the invite or the token
    key: str = ""  # the public key that redeemed it
    owner: bool = False
    hub: bool = False
    revoked: bool = False
    urls: tuple[str, ...] = ()  # where a linked site dials this one
    token: bool = False  # jobs use it, with no enrolment
    rooms: tuple[str, ...] | None = None  # the keys of a guest's rooms
    all_rooms: bool = False  # a token that sees all the rooms that are open to the site
    person: str = ""  # whose it is; a linked site is nobody's
    as_person: bool = False  # that person sits at it, so it may act as them, as an owner always may

    @property
    def guest(self) -> bool:
        return self.rooms is not None

    def state(self, now: datetime) -> MachineState:
        if self.revoked:
            return "revoked"
        if self.token and self.expires_at and now >= self.expires_at:
            return "expired"
        if self.key or not self.expires_at:
            return "enrolled"
        from_the_future = self.since > now + timedelta(days=1)  # it was made while the clock was ahead
        return "expired" if from_the_future or now >= self.expires_at else "invited"


class Remote(Struct, frozen=True, kw_only=True):
    """A linked site that this one dials."""

    since: datetime
    invite: str
    urls: tuple[str, ...]
    ca: str  # empty behind a proxy that ends TLS, for which the system's CAs count
    jwt: str


class Allowance(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One person's consent that another's agents, or a token's jobs, reach theirs."""

    person: str
    who: str
    token: str = ""  # if `who` is a token: its grant's `invite`, which no later token of that name has
    agent: str = ""  # the only one that they may reach
    since: datetime


class Roster(Stored, frozen=True):
    version: int = 0
    machines: dict[str, Grant] = field(default_factory=dict)
    inbound: dict[str, Grant] = field(default_factory=dict, name="guests")  # sites that dial this one
    remotes: dict[str, Remote] = field(default_factory=dict)  # sites that this one dials
    revoked: list[str] = field(default_factory=list)  # public keys, never forgotten
    unlinked: list[str] = field(default_factory=list)  # the invite of each link that was removed
    applied: list[str] = field(default_factory=list)  # the latest requests that changed it
    allowances: list[Allowance] = field(default_factory=list)
    first_person: str = ""  # who made the hub; empty until its first coordinator has started
    # Whose each revoked machine was. Rooms know a machine by its name, so no other person may get that name.
    former: dict[str, str] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)  # the people who were revoked, never forgotten

    def with_hub(self, machine: str, now: datetime) -> dict[str, Grant]:
        """The machines, and the hub of that name, which needs no entry here."""
        return {machine: Grant(since=now, owner=True, hub=True, person=self.first_person)} | self.machines

    def name_people(self, first: str) -> None:
        """Give all that an earlier release enrolled to the first person, and each guest to one of its own."""
        if self.first_person:
            return
        force_setattr(self, "first_person", first)
        self.former.update(dict.fromkeys(self.former, first))  # a restore may have put a hub there
        taken = {first, *RESERVED}
        for name, grant in self.machines.items():
            person = first
            if grant.guest and not grant.token:
                person = name if name not in taken else f"guest-{digest(name, length=8)}"
            self.machines[name] = replace(grant, person=person, all_rooms=grant.token and not grant.guest)
            if grant.revoked and grant.key:
                self.former[name] = person

    def dialling_in(self) -> dict[str, Grant]:
        """The machines and sites that were given this hub's address, and may still use it."""
        now = datetime.now(UTC)
        grants = self.machines | {f"site {name}": grant for name, grant in self.inbound.items()}
        return {
            name: grant
            for name, grant in grants.items()
            if not grant.hub and grant.state(now) in ("enrolled", "invited")
        }

    def revoke(self, name: str, now: datetime) -> None:
        grant = self.machines[name]
        if grant.key and not grant.revoked:
            self.revoked.append(grant.key)
            self.former[name] = grant.person
        self.machines[name] = replace(grant, revoked=True, since=now)

    def machines_of(self, person: str) -> list[str]:
        return [name for name, grant in self.machines.items() if grant.person == person]

    def revoke_person(self, person: str, now: datetime) -> None:
        for name in self.machines_of(person):
            if not self.machines[name].revoked:
                self.revoke(name, now)
        if person not in self.left:
            self.left.append(person)

    def give(self, name: str, person: str) -> None:
        self.machines[name] = replace(self.machines[name], person=person)
        if name in self.former:
            self.former[name] = person

    def in_force(self, allowances: list[Allowance]) -> list[Allowance]:
        """Those of which neither side has been revoked."""
        grants = {name: grant for name, grant in self.machines.items() if not grant.revoked}
        people = {self.first_person, *(grant.person for grant in grants.values())}
        senders = {(name, grant.invite) for name, grant in grants.items() if grant.token}
        senders |= {(person, "") for person in people}
        return [each for each in allowances if each.person in people and (each.who, each.token) in senders]

    def unlink(self, site: str) -> bool:
        """Remove a link or its invite, and say whether there was one."""
        link = self.inbound.pop(site, None) or self.remotes.pop(site, None)
        if link:
            self.unlinked.append(link.invite)
        return bool(link)


def load_copy(hub: Hub) -> Roster:
    """This hub's copy on disk. A damaged one counts as empty, and is written again from the store."""
    file = hub.folder / "roster.json"
    try:
        return decode(file.read_bytes(), Roster) if file.exists() else Roster(FORMAT)
    except DecodeError:
        return Roster(FORMAT)


def save_copy(hub: Hub, roster: Roster) -> None:
    if roster.version > load_copy(hub).version:
        _write_copy(hub, roster)


def stop_earlier_releases(hub: Hub) -> None:
    """Give the copy today's format. An earlier release reads it first, and so refuses to start the hub."""
    _write_copy(hub, load_copy(hub))


def _write_copy(hub: Hub, roster: Roster) -> None:
    write_private(hub.folder / "roster.json", json.format(json.encode(replace(roster, format=FORMAT))))


class RosterStore:
    def __init__(self, hub: Hub, store: Store) -> None:
        self._hub = hub
        self._store = store

    async def stored(self) -> tuple[Roster | None, int]:
        """The value in KV and its revision."""
        try:
            found = await self._store.last(STREAM, SUBJECT)
        except StoreError as error:
            if error.code != NO_STREAM:
                raise
            found = None
        if not found:
            return None, 0
        try:
            return decode(found.data, Roster), found.position
        except DecodeError:  # deleted or damaged, so the copy takes its place
            return None, found.position

    async def read(self) -> Roster:
        """The stored roster, or the copy if the bucket was deleted, so that no revocation is forgotten."""
        return (await self.stored())[0] or load_copy(self._hub)

    async def renew(self) -> None:
        """Make the bucket anew, without its earlier values. Meanwhile the copy stands in for it."""
        save_copy(self._hub, await self.read())
        await self._store.delete(STREAM)
        await self.update(lambda _: None)

    async def update(self, change: Callable[[Roster], T]) -> T:
        """Store what `change` does to the roster's tables. It runs again if another hub wrote first."""
        await self._store.ensure_bucket(BUCKET, "natsbus: the site's machines, links and revoked keys")
        while True:
            stored, revision = await self.stored()
            roster = stored or load_copy(self._hub)
            outcome = change(roster)
            roster.allowances[:] = roster.in_force(roster.allowances)  # or a later namesake would get them
            roster = replace(roster, format=FORMAT, version=roster.version + 1)
            with suppress(Conflict):
                await self._store.write(SUBJECT, json.encode(roster), revision)
                with suppress(OSError):  # a full disk must not undo a revocation
                    save_copy(self._hub, roster)
                return outcome

    async def update_once(self, request: str, change: Callable[[Roster], T]) -> T | None:
        """As `update`, but give None and change nothing if another try of that request did it.

        A try that the network held up could otherwise undo what the owner has done since.
        """

        def deduplicated(roster: Roster) -> T | None:
            if request in roster.applied:
                return None
            outcome = change(roster)
            roster.applied[:] = [*roster.applied, request][-REQUESTS_REMEMBERED:]
            return outcome

        return await self.update(deduplicated)
