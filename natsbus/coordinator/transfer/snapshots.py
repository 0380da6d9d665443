"""Opening the server's own snapshots, which is how format 1 kept a stream in a backup or in a rebuild."""

import asyncio
from contextlib import suppress
from typing import IO, Any

from msgspec import json
from nats.aio.msg import Msg
from nats.errors import NoRespondersError

from natsbus.coordinator.storage.errors import StoreError, translated
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.transfer.dump import CountsDiffer
from natsbus.coordinator.transfer.progress import Progress
from natsbus.transport.connect import server_version

CHUNK_BYTES = 256 * 1024
STALL_SECONDS = 30
UNPACK_SECONDS = 3600


async def unpack(store: Store, described: dict[str, Any], source: IO[bytes], progress: Progress) -> None:
    """Make a stream from a snapshot, only to be read. It is on one node, and is not synced.

    `described` holds the stream's configuration and state. Whatever had its name is deleted first.
    """
    stream = described["config"]["name"]
    config = described["config"] | {"num_replicas": 1, "deny_delete": False}
    if server_version(store.connection) >= (2, 12):  # 2.15 would sync each message, and give up after 5 s
        config["persist_mode"] = "async"
    await store.delete(stream)
    accepted = await store.api(f"STREAM.RESTORE.{stream}", described | {"config": config})
    while True:
        chunk = source.read(CHUNK_BYTES)
        answer = (await _send_chunk(store, accepted["deliver_subject"], chunk)).data
        if answer.startswith(b"-ERR"):
            raise StoreError(answer.decode(errors="replace"))
        if answer and (error := json.decode(answer).get("error")):
            raise StoreError(error["description"])
        if not chunk:
            break
        progress.advance(len(chunk))
    reached, expected = (await store.state(stream))["last_seq"], described["state"]["last_seq"]
    if reached < expected:
        raise CountsDiffer(stream, reached, expected)


async def _send_chunk(store: Store, subject: str, chunk: bytes) -> Msg:
    """Send a chunk, again while nobody listens: in a cluster, a subscription takes time to spread."""
    with translated():
        async with asyncio.timeout(STALL_SECONDS if chunk else UNPACK_SECONDS):
            while True:
                with suppress(NoRespondersError):
                    return await store.connection.request(subject, chunk, UNPACK_SECONDS)
                await asyncio.sleep(0.05)
