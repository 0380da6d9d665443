"""The bucket that keeps the directory of agents.

A listing is stored under one key whenever its text changes, and the value before is erased. Any other
change is stored under `KEY.state` without the text, so that it has nothing to erase.
"""

from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec.structs import replace

from natsbus.coordinator.storage.erase import erase_all
from natsbus.coordinator.storage.jetstream import Conflict, Store, bucket
from natsbus.coordinator.storage.layout import AGENTS
from natsbus.coordinator.storage.records import Stored, decode_unless_damaged
from natsbus.protocol.names import digest
from natsbus.protocol.ops.agents import RunnerKind


class Listing(Stored, frozen=True, kw_only=True):
    """What is kept of an agent. What it is doing is not: that changes with every turn."""

    name: str
    machine: str
    host: str = ""
    repository: str = ""
    folder: str = ""
    branch: str = ""
    about: str = ""
    runner: RunnerKind = ""
    skips_prompts: bool = False
    shared_with: tuple[str, ...] = ()  # sites
    offline_since: datetime | None = None  # when its MCP server was found to have ended
    works_on: bool = False  # it has since given commands by other means


class ListingState(Stored, frozen=True):
    shared_with: tuple[str, ...] = ()
    offline_since: datetime | None = None
    works_on: bool = False

    def applied_to(self, listing: Listing) -> Listing:
        return replace(
            listing, shared_with=self.shared_with, offline_since=self.offline_since, works_on=self.works_on
        )


def key_of(listing: Listing) -> str:
    return digest(listing.machine, listing.name)


async def ensure(store: Store) -> None:
    await store.ensure_bucket(AGENTS, "natsbus: the directory of agents")


async def load(store: Store) -> list[Listing]:
    """A value that cannot be read is left out. Its agent lists itself again when it runs."""
    await ensure(store)
    await _erase_replaced(store, "*")  # an earlier term may have ended before it did
    values = await store.values(AGENTS)
    listings = []
    for key, message in values.items():
        if "." in key:
            continue
        listing = decode_unless_damaged(message.data, Listing)
        if listing and (later := values.get(f"{key}.state")) and later.position > message.position:
            state = decode_unless_damaged(later.data, ListingState) or ListingState(listing.format)
            listing = state.applied_to(listing)
        if listing:
            listings.append(listing)
        else:
            store.health.note_bad_value(AGENTS, key)
    return listings


async def save(store: Store, listing: Listing, before: Listing | None) -> None:
    """`before` is the listing that is stored now, if there is one."""
    key = key_of(listing)
    state = ListingState(listing.format, listing.shared_with, listing.offline_since, listing.works_on)
    if before and state.applied_to(before) == replace(listing, format=before.format):
        await store.write(bucket(AGENTS, f"{key}.state")[1], msgspec.json.encode(state), replace=True)
        return
    subject, data = bucket(AGENTS, key)[1], msgspec.json.encode(listing)
    if not before:
        with suppress(Conflict):  # a damaged value is there, or that of an unanswered try
            await store.write(subject, data, after=0)
            return
    await store.write(subject, data)
    await _erase_replaced(store, key)


async def delete(store: Store, listing: Listing) -> None:
    key = key_of(listing)
    await erase_all(store, *bucket(AGENTS, key))
    await store.purge(*bucket(AGENTS, f"{key}.state"))


async def _erase_replaced(store: Store, keys: str) -> None:
    stream, pattern = bucket(AGENTS, keys)
    for subject, count in (await store.subjects(stream, pattern)).items():
        if count > 1 and (latest := await store.last(stream, subject)):
            await erase_all(store, stream, subject, before=latest.position)
