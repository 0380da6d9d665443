"""The supervisor's view of the roster, from which it configures its server."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

import structlog
from msgspec.structs import replace
from nats import errors

from natsbus.coordinator.gate.access import now
from natsbus.coordinator.storage.jetstream import Store, StoreError
from natsbus.coordinator.storage.records import FORMAT
from natsbus.hub.auth import roster
from natsbus.hub.auth.accounts import own_connection
from natsbus.hub.auth.credentials import Authority
from natsbus.hub.layout import Hub, HubIdentity
from natsbus.protocol.errors import BusError

POLL_SECONDS = 10
SETTLE_SECONDS = 0.3  # for a change to be stored, and for whoever made it to be answered

log = structlog.get_logger()


async def watch_roster(hub: Hub, identity: HubIdentity) -> AsyncGenerator[roster.Roster]:
    """Yield the stored roster after each change and at intervals, and keep this hub's copy current."""
    changed = asyncio.Event()
    last_failure = ""

    async def on_change(*_: object) -> None:
        changed.set()

    while True:
        try:
            async with own_connection(hub, "store", closed_cb=on_change) as connection:
                await connection.subscribe(roster.SUBJECT, cb=on_change)
                roster_store = roster.RosterStore(hub, Store(connection, identity.replicas))
                while True:
                    changed.clear()
                    stored, _ = await roster_store.stored()
                    if stored or identity.store_format == FORMAT:  # either shows that the data is there
                        await _register_restored_hub(hub, identity, roster_store)
                    if stored:
                        roster.save_copy(hub, stored)
                        yield stored
                    if last_failure:
                        log.info("watching the roster again")
                        last_failure = ""
                    with suppress(TimeoutError):
                        await asyncio.wait_for(changed.wait(), POLL_SECONDS)
                    await asyncio.sleep(SETTLE_SECONDS)
        except (BusError, StoreError, errors.Error, OSError) as error:
            if repr(error) != last_failure:  # once for each cause, since it is tried three times a second
                log.warning("cannot watch the roster", why=repr(error))
            last_failure = repr(error)
        await asyncio.sleep(SETTLE_SECONDS)


async def _register_restored_hub(hub: Hub, identity: HubIdentity, roster_store: roster.RosterStore) -> None:
    """Add a restored hub to the roster's machines, once."""
    if not hub.require().restoring:
        return

    def register(current: roster.Roster) -> None:
        before = current.machines.get(identity.machine)
        if before and before.key and not (before.hub or before.revoked):
            current.revoked.append(before.key)  # from when it was a plain machine
        key = Authority(hub).key("user-store").public
        current.machines[identity.machine] = roster.Grant(
            since=now(), key=key, owner=True, hub=True, person=current.first_person
        )

    await roster_store.update(register)
    hub.save_identity(replace(identity, restoring=False))
