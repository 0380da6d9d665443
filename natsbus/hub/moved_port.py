"""The machines that still dial an address which the hub has left."""

import asyncio
from contextlib import suppress

import msgspec
from msgspec import Struct

from natsbus.coordinator.storage.jetstream import StoreError
from natsbus.files import write_private
from natsbus.hub.auth import accounts, roster
from natsbus.hub.layout import EVERYWHERE, Hub, HubIdentity
from natsbus.protocol.errors import BusError

CHECK_EVERY = 30


class OldAddress(Struct, frozen=True):
    host: str
    port: int
    invite: str  # tells this enrolment from a later one under the same name

    def still_reaches(self, identity: HubIdentity) -> bool:
        return self.port == identity.port and (self.host == identity.host or identity.host in EVERYWHERE)


def note_move(hub: Hub, old: HubIdentity, new: HubIdentity) -> None:
    """Record who was given the old address. Moving back clears that."""
    if (old.host, old.port) != (new.host, new.port):
        # A linked site, whose grant has `urls`, is left out: its link shows as down.
        grants = roster.load_copy(hub).dialling_in()
        given = {
            name: OldAddress(old.host, old.port, grant.invite)
            for name, grant in grants.items()
            if not grant.urls
        }
        given |= _load(hub)
        _save(hub, {name: address for name, address in given.items() if not address.still_reaches(new)})


async def cut_off(hub: Hub, identity: HubIdentity) -> dict[str, OldAddress]:
    """By name, those that have not connected since the move."""
    if not (given := _load(hub)):
        return {}
    seen = await accounts.connected_keys(hub, identity.replicas, since_start=True)
    return {
        name: given[name]
        for name, grant in roster.load_copy(hub).dialling_in().items()
        if name in given and given[name].invite == grant.invite and grant.key not in seen
    }


async def keep_current(hub: Hub, identity: HubIdentity) -> None:
    """Forget those that have found the hub again. The server remembers them only until it restarts."""
    while True:
        await asyncio.sleep(CHECK_EVERY)
        with suppress(BusError, StoreError, OSError):  # the next round will do
            _save(hub, await cut_off(hub, identity))


def _load(hub: Hub) -> dict[str, OldAddress]:
    try:
        return msgspec.json.decode((hub.folder / "moved.json").read_bytes(), type=dict[str, OldAddress])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def _save(hub: Hub, given: dict[str, OldAddress]) -> None:
    if given:
        write_private(hub.folder / "moved.json", msgspec.json.encode(given))
    else:
        (hub.folder / "moved.json").unlink(missing_ok=True)
