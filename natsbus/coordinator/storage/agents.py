"""The bucket that keeps the directory of agents."""

from datetime import datetime

import msgspec

from natsbus.coordinator.storage.jetstream import Store, bucket
from natsbus.coordinator.storage.records import Stored, decode_unless_damaged
from natsbus.protocol.wire import digest

AGENTS = "natsbus_agents"


class Listing(Stored, frozen=True, kw_only=True):
    """What is kept of an agent. Its state is not: that changes with every turn."""

    name: str
    machine: str
    host: str = ""
    repository: str = ""
    branch: str = ""
    about: str = ""
    shared_with: tuple[str, ...] = ()  # sites
    offline_since: datetime | None = None


async def load(store: Store) -> list[Listing]:
    """A value that cannot be read is left out. Its agent lists itself again when it runs."""
    await store.ensure_bucket(AGENTS, "natsbus: the directory of agents")
    listings = []
    for key, message in (await store.values(AGENTS)).items():
        if listing := decode_unless_damaged(message.data, Listing):
            listings.append(listing)
        else:
            store.health.note_bad_value(AGENTS, key)
    return listings


async def save(store: Store, listing: Listing) -> None:
    await store.write(bucket(AGENTS, digest(listing.name))[1], msgspec.json.encode(listing))


async def delete(store: Store, name: str) -> None:
    await store.purge(*bucket(AGENTS, digest(name)))
