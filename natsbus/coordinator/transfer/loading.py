"""Replacing a site's streams with new ones, and filling them."""

import asyncio
from collections.abc import Iterator

import msgspec

from natsbus.coordinator.storage import agents, site_value
from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import BUCKETS, NOTIFIED, ROOMS, STREAM, bucket
from natsbus.coordinator.storage.objects import FILES_STREAM, Objects
from natsbus.coordinator.storage.records import FORMAT, Stored
from natsbus.coordinator.transfer.conversion import Conversion, Converted
from natsbus.coordinator.transfer.dump import VALUES, CountsDiffer
from natsbus.coordinator.transfer.progress import Progress

# A server that syncs each message takes them in turn, and the last of a batch must not time out.
BATCH_MESSAGES = 32
BATCH_BYTES = 2 * 2**20
ELECTION_SECONDS = 60


async def load(store: Store, conversion: Conversion, progress: Progress) -> None:
    """Whatever those streams held is lost. It may be interrupted and done again.

    An earlier release must not serve a half-made site. So at each moment either the bucket of rooms or the
    log holds a value in today's format, at which it stops.
    """
    streams = conversion.streams()
    progress.begin("Writing the store", conversion.size)
    for name, description in BUCKETS.items():
        await store.ensure_bucket(name, description)
    await replicated(store, f"KV_{ROOMS}")
    await store.write(bucket(ROOMS, "=site")[1], msgspec.json.encode(Stored(FORMAT)))
    await store.delete(STREAM)
    await store.ensure_log()
    await replicated(store, STREAM)
    await site_value.save(store, conversion.site)

    for stream in {*streams, f"KV_{NOTIFIED}"} - {STREAM}:  # in format 1 the notes that were sent name rooms
        await store.delete(stream)
    await store.ensure()
    await agents.ensure(store)
    if FILES_STREAM in streams:
        await Objects(store).bytes_stored()
    try:
        async with asyncio.TaskGroup() as group:
            for stream, messages in streams.items():
                group.create_task(_fill(store, stream, messages, progress))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def remove_site(store: Store) -> None:
    for stream in (STREAM, *(f"KV_{name}" for name in VALUES), FILES_STREAM):
        await store.delete(stream)


async def _fill(store: Store, stream: str, messages: Converted, progress: Progress) -> None:
    """Each message must land at the position that the conversion has counted on."""
    await replicated(store, stream)
    count = 1 if stream == STREAM else 0
    for batch in _batches(messages):
        count += len(batch)
        if (position := await store.write_all(batch)) != count:
            raise CountsDiffer(stream, position, count)
        progress.advance(len(batch))
    if (stored := (await store.state(stream))["messages"]) != count:
        raise CountsDiffer(stream, stored, count)


def _batches(messages: Converted) -> Iterator[list[tuple[str, bytes]]]:
    batch, size = [], 0
    for subject, data in messages:
        batch.append((subject, data))
        size += len(data)
        if len(batch) == BATCH_MESSAGES or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


async def replicated(store: Store, stream: str) -> None:
    """Wait until every node has taken up a stream."""
    for _ in range(ELECTION_SECONDS * 10):
        if store.replicas == 1 or await is_on_every_node(store, stream):
            return
        await asyncio.sleep(0.1)
    raise StoreError(f"a node did not take its copy of {stream}")


async def is_on_every_node(store: Store, stream: str) -> bool:
    cluster = (await store.info(stream)).get("cluster", {})
    peers = cluster.get("replicas", ())
    return bool(cluster.get("leader")) and all(peer["current"] and not peer.get("offline") for peer in peers)
