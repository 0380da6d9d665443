"""Moving whole streams out of JetStream and back in. A snapshot keeps positions, which records refer to."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import IO, Any

from msgspec import json
from nats.aio.msg import Msg
from nats.errors import NoRespondersError

from natsbus.coordinator.storage.jetstream import (
    Store,
    StoreError,
    translated,
)

CHUNK_BYTES = 256 * 1024
STALL_SECONDS = 30
UNPACK_SECONDS = 3600

Progress = Callable[[int], None]  # told of each chunk's size


def _ignore(size: int) -> None:
    pass


async def save(
    store: Store, stream: str, sink: IO[bytes], progress: Progress = _ignore, *, consumers: bool = False
) -> dict[str, Any]:
    """Write a snapshot to `sink`, and give the stream's configuration and state, which `load` needs."""
    connection = store.connection
    with translated():
        inbox = await connection.subscribe(connection.new_inbox())
    request = {"deliver_subject": inbox.subject, "no_consumers": not consumers, "chunk_size": CHUNK_BYTES}
    described = await store.api(f"STREAM.SNAPSHOT.{stream}", request)
    while True:
        with translated():
            chunk = await inbox.next_msg(STALL_SECONDS)
            if chunk.reply:
                await connection.publish(chunk.reply)
        if not chunk.data:
            break
        sink.write(chunk.data)
        progress(len(chunk.data))
    if (chunk.headers or {}).get("Status", "204") != "204":
        raise StoreError(f"the snapshot of {stream} broke off: {chunk.headers}")
    return {"config": described["config"], "state": described["state"]}


async def load(
    store: Store, described: dict[str, Any], source: IO[bytes], progress: Progress = _ignore
) -> None:
    """Restore a snapshot. The stream appears whole or not at all."""
    config = described["config"] | {"num_replicas": store.replicas, "deny_delete": False}
    accepted = await store.api(f"STREAM.RESTORE.{config['name']}", described | {"config": config})
    while True:
        chunk = source.read(CHUNK_BYTES)
        answer = await _send_chunk(store, accepted["deliver_subject"], chunk)
        if answer.data.startswith(b"-ERR"):
            raise StoreError(answer.data.decode(errors="replace"))
        if not chunk:
            break
        progress(len(chunk))
    if error := json.decode(answer.data).get("error"):
        raise StoreError(error["description"])


async def _send_chunk(store: Store, subject: str, chunk: bytes) -> Msg:
    """Send a chunk, again while nobody listens: in a cluster, a subscription takes time to spread."""
    with translated():
        async with asyncio.timeout(STALL_SECONDS if chunk else UNPACK_SECONDS):
            while True:
                with suppress(NoRespondersError):
                    return await store.connection.request(subject, chunk, UNPACK_SECONDS)
                await asyncio.sleep(0.05)


async def replicated(store: Store, stream: str) -> None:
    """Wait until every replica holds all of it."""
    deadline = monotonic() + UNPACK_SECONDS
    while store.replicas > 1:
        if monotonic() > deadline:
            raise StoreError(f"a node did not take its copy of {stream}")
        cluster = (await store.info(stream))["cluster"]
        if sum(peer["current"] for peer in cluster.get("replicas", ())) == store.replicas - 1:
            return
        await asyncio.sleep(0.1)
