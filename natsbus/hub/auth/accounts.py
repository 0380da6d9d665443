"""The server's accounts, as a function of the roster, and the system connection that updates them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from msgspec import json
from nats.aio.client import Client

from natsbus.coordinator.storage.jetstream import TIMEOUT, Store, StoreError, translated
from natsbus.hub.auth.credentials import Authority, Key, Rights, invite_rights, link_rights
from natsbus.hub.auth.roster import Roster, RosterStore
from natsbus.hub.layout import Hub
from natsbus.transport.connect import closing, dial_any
from natsbus.transport.creds import claims_of

FOREVER = 2**40  # a key's credentials are revoked if they were issued before this time
ANY_STATE = 2  # asks CONNZ for closed connections as well
OTHER_NODES_SECONDS = 0.5


def bridge_key(authority: Authority, invite: str) -> Key:
    return authority.derived("account", "bridge", invite)


def invite_account_key(authority: Authority, invite: str) -> Key:
    return authority.derived("account", "door", invite)


def link_key(authority: Authority, invite: str) -> Key:
    """The key of the user with which this site dials another."""
    return authority.derived("user", "link", invite)


def account_jwts(authority: Authority, site: str, roster: Roster) -> dict[str, str]:
    """Every account's JWT, by public key, with BUS last.

    Each link ends in an account of its own, a bridge, and its invite in another. Only the subjects named
    here cross into BUS, whatever the server at the far end does, and links form no loops.
    """
    issued = roster.version + 1  # stands for the time of issue, since a server keeps the JWT issued last
    bus = authority.bus
    crossings: list[tuple[Key, Rights]] = []
    for other, inbound in roster.inbound.items():
        crossings.append((invite_account_key(authority, inbound.invite), invite_rights(site, inbound.invite)))
        crossings.append((bridge_key(authority, inbound.invite), link_rights(site, other)))
    for other, remote in roster.remotes.items():
        crossings.append((bridge_key(authority, remote.invite), link_rights(site, other)))
    jwts = {authority.system.public: authority.account_jwt("SYS", authority.system, 1)}
    for invite in roster.unlinked:
        for key in (invite_account_key(authority, invite), bridge_key(authority, invite)):
            jwts[key.public] = authority.account_jwt("UNLINKED", key, issued, revocations={"*": FOREVER})
    for key, rights in crossings:
        exports = _streams(rights.publish)
        imports = _streams(rights.subscribe, account=bus.public)
        jwts[key.public] = authority.account_jwt("LINK", key, issued, exports=exports, imports=imports)
    jwts[bus.public] = authority.account_jwt(
        "BUS",
        bus,
        issued,
        dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1),
        revocations=dict.fromkeys(roster.revoked, FOREVER),
        exports=_streams(["natsbus.cmd.>", "_INBOX.>"]),
        imports=[one for key, rights in crossings for one in _streams(rights.publish, account=key.public)],
    )
    return jwts


def _streams(subjects: Sequence[str], **more: str) -> list[dict[str, str]]:
    return [{"subject": subject, "type": "stream", **more} for subject in subjects]


@asynccontextmanager
async def own_connection(hub: Hub, role: str, **options: Any) -> AsyncIterator[Client]:
    """Connect to this site's servers, as the hub's `system` or `store` user."""
    site = hub.site_as(role)
    _, connection = await dial_any(site, site.urls, name=f"natsbus {role}", inbox_prefix="_HUB", **options)
    async with closing(connection):
        yield connection


async def enforce(hub: Hub, store: Store) -> None:
    """Give the servers the roster's accounts. They drop a revoked connection at once."""
    authority = Authority(hub)
    roster_store = RosterStore(hub, store)
    if not (await roster_store.stored())[0]:  # a new hub, or a bucket that was deleted or damaged
        await roster_store.update(lambda _: None)
    async with own_connection(hub, "system") as system:
        while True:  # it reads again afterwards, in case this process was frozen with an old roster
            roster = await roster_store.read()
            with translated():
                lookup = f"$SYS.REQ.ACCOUNT.{authority.bus.public}.CLAIMS.LOOKUP"
                current = (await system.request(lookup, b"", TIMEOUT)).data.decode()
                if claims_of(current)["iat"] > roster.version:
                    return
                for jwt in account_jwts(authority, hub.require().site, roster).values():
                    answer = await system.request("$SYS.REQ.CLAIMS.UPDATE", jwt.encode(), TIMEOUT)
                    if error := json.decode(answer.data).get("error"):
                        raise StoreError(error["description"])


async def connected_keys(hub: Hub, servers: int, *, since_start: bool = False) -> set[str]:
    """The public keys of the clients that are connected now, or have been since their server started."""
    rows = await clients(hub, servers, since_start=since_start)
    return {key for row in rows if (key := row.get("authorized_user"))}


async def clients(hub: Hub, servers: int, *, since_start: bool = False) -> list[dict[str, Any]]:
    """The servers' report on each client's connection."""
    answers: list[Any] = []
    async with own_connection(hub, "system") as system:
        with translated(), suppress(TimeoutError):
            inbox = await system.subscribe(system.new_inbox())
            question = json.encode({"auth": True, "limit": 65536, "state": ANY_STATE if since_start else 0})
            await system.publish("$SYS.REQ.SERVER.PING.CONNZ", question, inbox.subject)
            async with asyncio.timeout(TIMEOUT) as patience:
                while len(answers) < servers:
                    answers.append(json.decode((await inbox.next_msg(TIMEOUT)).data))
                    patience.reschedule(asyncio.get_running_loop().time() + OTHER_NODES_SECONDS)
    return [row for answer in answers for row in answer["data"]["connections"]]
