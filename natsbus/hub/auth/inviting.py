"""What inviting a machine and inviting a site have in common."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import TypeVar

from natsbus.coordinator.gate.access import Call, now
from natsbus.hub.auth import accounts, admission
from natsbus.hub.auth.credentials import LEAF_CONNECTIONS, Authority, Key, Rights, invite_rights
from natsbus.hub.auth.invites import dial_url, reachable_hosts
from natsbus.hub.auth.roster import Grant, Roster, RosterStore
from natsbus.hub.layout import Hub, HubIdentity, is_loopback, join_address, split_address, url_of
from natsbus.protocol.errors import BusError
from natsbus.protocol.invitation import Invitation, Kind
from natsbus.protocol.names import digest
from natsbus.protocol.ops.machines import Invited

INVITE_PREFIX = "invite-"

T = TypeVar("T")


class Issuer:
    """The signing keys and the roster of the hub that a request has reached."""

    def __init__(self, call: Call) -> None:
        settings = call.settings
        self.hub = Hub(settings.home)
        identity = None if settings.url else self.hub.identity()
        if not identity:
            problem = "This site runs on a NATS of your own, so natsbus issues no credentials for it."
            raise BusError("invalid", problem, "Use that server's own users, permissions and leaf nodes.")
        self.identity: HubIdentity = identity
        self.authority = Authority(self.hub)
        self.roster_store = RosterStore(self.hub, call.rooms.store)
        self.request = digest(call.machine, call.request.id, length=16)  # the same on every try
        self._caller = call.machine
        self._admitted_with = call.rights
        self._rooms = call.rooms

    async def enforce(self) -> None:
        """Give the servers the roster as it is now."""
        await accounts.enforce(self.hub, self._rooms.store)

    async def change(self, change: Callable[[Roster], T]) -> T | None:
        """Change the roster once, however often the request is tried, and tell the gate. A retry gives None.

        The caller is checked again in the same write. Its own revocation may have been stored since the gate
        admitted it, and it could otherwise leave behind an invite with which to come back.
        """

        before = self._admitted_with

        def checked(roster: Roster) -> T:
            caller = self.machines(roster).get(self._caller)
            rights = caller and (
                caller.person,
                caller.owner,
                caller.as_person or caller.owner,
                caller.revoked,
            )
            if rights != (before.person, before.owner, True, False):
                problem = "This machine was revoked or moved meanwhile."
                raise BusError("forbidden", problem, "Ask the site's owner.")
            return change(roster)

        async with self.changing():
            return await self.roster_store.update_once(self.request, checked)

    def changing(self) -> AbstractAsyncContextManager[None]:
        return admission.changing(self._rooms)

    def machines(self, roster: Roster) -> dict[str, Grant]:
        """The roster's machines and tokens, and this hub."""
        return roster.with_hub(self.identity.machine, now())

    def machine(self, roster: Roster, name: str) -> Grant:
        if grant := self.machines(roster).get(name):
            return grant
        raise no_such_machine(name)

    def urls(self, given: list[str], port: int) -> list[str]:
        """Where to dial that port of this hub, or the matching one of every node."""
        own = self.identity
        if given:
            return [dial_url(url, port) for url in given]
        nodes = [(host, theirs + port - own.port) for host, theirs in own.nodes]
        return [url_of(*place) for place in nodes or [(host, port) for host in reachable_hosts(own.host)]]

    def client_urls(self, given: list[str]) -> list[str]:
        """Where a machine dials: the given addresses, or else the hub's plain ones and its WebSocket."""
        urls = self.urls(given, self.identity.port)
        if self.identity.websocket and not given:
            host, port = split_address(self.identity.websocket)
            urls += [f"wss://{join_address(host, port)}" for host in reachable_hosts(host)]
        return urls

    def loopback_warning(self, given: list[str], then: str = "invite again") -> str:
        websocket = self.identity.websocket
        if given or not self.identity.private or (websocket and not is_loopback(split_address(websocket)[0])):
            return ""
        opening = f"`natsbus up --listen 0.0.0.0:{self.identity.port}`"
        return f" The hub is on loopback: for another computer, run {opening} and {then}."

    def new_grant(
        self, ttl: int, *, owner: bool = False, rooms: tuple[str, ...] | None = None, person: str = ""
    ) -> Grant:
        made = now().replace(microsecond=0)
        return Grant(
            since=made,
            invite=INVITE_PREFIX + self.request,
            invited_by=self._caller,
            expires_at=made + timedelta(seconds=ttl),
            owner=owner,
            rooms=rooms,
            person=person,
        )

    async def store_grant(self, add: Callable[[Roster], None]) -> Grant:
        """Run `add` once, however often the request is tried, and give the grant that it stored."""
        await self.change(add)
        roster = await self.roster_store.read()
        for grant in (*roster.machines.values(), *roster.inbound.values()):
            if grant.invite == INVITE_PREFIX + self.request and not grant.revoked:
                return grant
        raise BusError("conflict", "It was withdrawn or replaced meanwhile.", "Run the command again.")

    def invitation(
        self, name: str, grant: Grant, urls: list[str], *, key: Key, rights: Rights, account: Key
    ) -> Invitation:
        """All that is needed to connect with these rights until the grant expires."""
        assert grant.expires_at
        label = name if grant.token else "invite"
        return Invitation(
            site=self.identity.site,
            name=name,
            id=grant.invite,
            urls=tuple(urls),
            expires_at=grant.expires_at,
            ca=(self.hub.keys / "ca.pem").read_text(),
            jwt=self.authority.user_jwt(
                label, key.public, rights, account, exp=int(grant.expires_at.timestamp())
            ),
            seed=key.seed,
            guest=grant.guest,
        )

    def invited(self, kind: Kind, name: str, grant: Grant, urls: list[str], step: str) -> Invited:
        """The result that carries an invite's line."""
        site = self.identity.site
        rights = invite_rights(site, grant.invite)
        account = self.authority.bus
        if kind == "link":
            rights = rights._replace(connections=LEAF_CONNECTIONS)
            account = accounts.invite_account_key(self.authority, grant.invite)
        invitation = self.invitation(name, grant, urls, key=Key.new(), rights=rights, account=account)
        return Invited(
            invite=invitation.line(kind),
            site=site,
            name=name,
            urls=urls,
            expires_at=invitation.expires_at,
            person=grant.person,
            next=step,
        )


def no_such_machine(name: str) -> BusError:
    return BusError("invalid", f"There is no machine called {name}.", "`natsbus machines` lists them.")


def require_not_left(roster: Roster, person: str) -> None:
    if person in roster.left:
        problem = f"{person} was revoked, and that name would give access to their conversations."
        raise BusError("conflict", problem, f"A person who comes back gets a new name, such as {person}-2.")


def require_own(call: Call, name: str, grant: Grant) -> None:
    """Only an owner may touch another person's machine, or one that has more rights than the caller."""
    if call.is_owner or (grant.person == call.person and not grant.owner):
        return
    whose = "an owner's machine" if grant.person == call.person else f"{grant.person}'s"
    raise BusError("forbidden", f"{name} is {whose}.", "Ask the site's owner.")


def withdraw_unused(roster: Roster, machine: str) -> list[str]:
    """Withdraw the invites that a machine has made, and that nobody has used."""

    def unused(table: dict[str, Grant]) -> list[str]:
        made = {name: grant for name, grant in table.items() if grant.invited_by == machine}
        return [name for name, grant in made.items() if grant.state(now()) == "invited"]

    machines = unused(roster.machines)
    sites = unused(roster.inbound)
    for name in machines:
        del roster.machines[name]
    for name in sites:
        roster.unlink(name)
    return machines + sites


def withdraw_invites(roster: Roster, machine: str) -> list[str]:
    """Withdraw a machine's unused invites and its tokens, since it could use one to come back."""
    invites = withdraw_unused(roster, machine)
    tokens = [
        name
        for name, grant in roster.machines.items()
        if grant.token and grant.invited_by == machine and not grant.revoked
    ]
    for name in tokens:
        roster.revoke(name, now())
    return invites + tokens
