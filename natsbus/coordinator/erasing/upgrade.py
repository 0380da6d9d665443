"""Making a store of natsbus 0.1 erasable, when something is first erased from it.

Its log forbids deleting a message, and the server never lifts that. So the log is deleted and restored from
a snapshot. That is kept in JetStream meanwhile, so that any coordinator can finish the job.
"""

import asyncio
import os
import shutil
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryFile
from time import monotonic
from typing import IO, Any, NamedTuple

import structlog
from msgspec import Struct, json
from msgspec.structs import replace

from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.service.leader import LeaderLease
from natsbus.coordinator.storage import snapshots
from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import ROOMS, STREAM, bucket, room_subject

COPY = "natsbus_upgrade"
CHUNKS = "natsbus.upgrade.chunk"
MANIFEST = "natsbus.upgrade.manifest"
COPIES_AT_PEAK = 4  # of the log, on top of itself: a file here, the stream COPY, and the server's own two
SPARE_BYTES = 128 * 2**20
WRITEBACK_SECONDS = 40  # Linux writes a dirty page within 35
REMEMBER_FAILURE = 60  # seconds before another try, since each one interrupts the site
WRITES_AT_ONCE = 64

log = structlog.get_logger()
_failures: dict[tuple[str, ...], tuple[float, str]] = {}  # by the site's addresses: when, and why


class Manifest(Struct, frozen=True):
    """Stored after the last chunk. From then on no coordinator serves until the log is restored."""

    described: dict[str, Any]  # the log's configuration and state
    created: str  # when the log was, which tells it from any other of its name
    sha256: str
    holder: str  # the coordinator that may delete the log


class Obstacle(NamedTuple):
    reason: str
    lacks_space: bool = False


async def obstacle(rooms: RoomRegistry) -> Obstacle | None:
    """What makes an upgrade unsafe now."""
    store = rooms.store
    failed_at, why = _failures.get(_site_of(store), (-REMEMBER_FAILURE, ""))
    if why and monotonic() - failed_at < REMEMBER_FAILURE:
        return Obstacle(f"the last try failed ({why})")
    info = await store.info(STREAM)
    peers = info.get("cluster", {}).get("replicas", ())
    if sum(peer["current"] and not peer.get("offline") for peer in peers) < store.replicas - 1:
        return Obstacle("a node of the cluster is away")
    if not info["config"].get("deny_delete"):
        return None
    needed = COPIES_AT_PEAK * info["state"]["bytes"] + SPARE_BYTES
    if shutil.disk_usage(rooms.disk or rooms.settings.home).free < needed:
        return Obstacle(f"that needs {needed / 1e6:,.0f} MB free on the hub's disk", lacks_space=True)
    return await _damage(rooms)


async def _damage(rooms: RoomRegistry) -> Obstacle | None:
    """Look for missing or unreadable records.

    A restore might drop what follows a bad record, and would spread a node's incomplete copy.
    """
    store = rooms.store
    lengths = {live.id: live.log.length for live in rooms}
    counts = await store.counts()
    if store.replicas > 1 and any(counts.get(room, 0) < length for room, length in lengths.items()):
        return Obstacle("the leading node lacks records")
    before = await store.state(STREAM)
    readable = sum(
        [each.position <= before["last_seq"] async for each in store.read(STREAM, room_subject("*"))]
    )
    return Obstacle("the log has a damaged record") if readable < before["messages"] else None


class Upgrade:
    """Run this only while holding the lease, and not serving."""

    def __init__(self, store: Store, lease: LeaderLease, folder: Path) -> None:
        self._store = store
        self._lease = lease
        self._folder = folder  # for a file that has no name, so that a kill leaves none behind

    async def run(self) -> None:
        store = self._store
        log.info("upgrading the store, so that it can erase")
        try:
            if (await store.config(STREAM)).get("deny_delete"):
                await self._rehearse()
                await self._save_copy()
        except (StoreError, OSError) as error:
            _failures[_site_of(store)] = monotonic(), str(error)
            raise
        await self.finish()
        await self._renew_rooms_bucket()

    async def finish(self) -> None:
        """Complete an upgrade whose copy is whole, and drop any other copy."""
        store = self._store
        if await store.exists(COPY):
            if manifest := await self._claim():
                await self._replace_log(manifest)
                await self._reach_disk()
            await self._delete(COPY)
        await self._lease.bar_released_coordinators(barred=False)

    async def _reach_disk(self) -> None:
        """Wait until the restored log would outlast a power cut. The server unpacks it with no sync."""
        await asyncio.to_thread(os.sync)
        url = self._store.connection.connected_url
        if self._store.replicas == 1 and url and url.hostname not in ("127.0.0.1", "::1", "localhost"):
            await asyncio.sleep(WRITEBACK_SECONDS)

    async def _rehearse(self) -> None:
        """Delete and restore an empty stream, to know that this server and credential allow it."""
        await self._store.ensure_stream(COPY, "natsbus.upgrade.*", "natsbus: the log, while it is upgraded")
        with TemporaryFile(dir=self._folder) as file:
            await self._store.write(CHUNKS, b"")
            described = await snapshots.save(self._store, COPY, file)
            await self._delete(COPY)
            file.seek(0)
            await snapshots.load(self._store, described, file)
        await snapshots.replicated(self._store, COPY)

    async def _save_copy(self) -> None:
        store = self._store
        created = (await store.info(STREAM))["created"]
        # Members' consumers are made again. An operator's own would not be.
        has_others = any("__" not in name for name in await store.consumer_names())
        with TemporaryFile(dir=self._folder) as file:
            described = await snapshots.save(store, STREAM, file, consumers=has_others)
            sha256 = await _digest(file)
            while chunk := file.read(snapshots.CHUNK_BYTES):
                await store.write(CHUNKS, chunk)
        await self._lease.bar_released_coordinators(barred=True)
        await store.write(MANIFEST, json.encode(Manifest(described, created, sha256, self._lease.holder)))

    async def _claim(self) -> Manifest | None:
        """Become the one coordinator that may delete the log. No compare-and-set guards a deletion."""
        if not (stored := await self._store.last(COPY, MANIFEST)):
            return None
        await self._lease.bar_released_coordinators(barred=True)
        manifest = json.decode(stored.data, type=Manifest)
        if manifest.holder != self._lease.holder:
            if not await self._lease.is_gone(manifest.holder):
                raise StoreError("the coordinator that was upgrading the store is still connected")
            mine = replace(manifest, holder=self._lease.holder)
            await self._store.write(MANIFEST, json.encode(mine), stored.position)
        return manifest

    async def _replace_log(self, manifest: Manifest) -> None:
        store = self._store
        end = manifest.described["state"]["last_seq"]
        info = await store.info(STREAM) if await store.exists(STREAM) else None
        is_old = info and info["config"].get("deny_delete")
        if not info or is_old or info["state"]["last_seq"] < end:
            with TemporaryFile(dir=self._folder) as file:
                async for chunk in store.read(COPY, CHUNKS, batch=16):
                    file.write(chunk.data)
                is_whole = await _digest(file) == manifest.sha256
                if info and is_old and info["created"] == manifest.created:
                    if not is_whole or (await store.state(STREAM))["last_seq"] != end:
                        return  # the log is untouched, and a later try starts over
                elif not is_whole or (info and is_old and info["state"]["messages"]):
                    raise StoreError(f"{STREAM} and {COPY} do not match, so both stay: see docs/erasing.md")
                if info:
                    await self._delete(STREAM)
                await snapshots.load(store, manifest.described, file)
        await snapshots.replicated(store, STREAM)
        if (await store.state(STREAM))["last_seq"] < end:
            raise StoreError("the restored log is short")

    async def _renew_rooms_bucket(self) -> None:
        """Make it anew, since its files hold every value that it ever had. The log makes up for a loss."""
        store = self._store
        stream, _ = bucket(ROOMS, ">")
        if store.rooms_erasable:
            return
        values = list((await store.values(ROOMS)).values())
        await self._delete(stream)
        await store.ensure()
        for start in range(0, len(values), WRITES_AT_ONCE):
            some = values[start : start + WRITES_AT_ONCE]
            await asyncio.gather(*(store.write(value.subject, value.data) for value in some))

    async def _delete(self, stream: str) -> None:
        if not self._lease.held:
            raise StoreError("the lease ran out")
        await self._store.api(f"STREAM.DELETE.{stream}")


async def _digest(file: IO[bytes]) -> str:
    """The SHA-256 of a whole file, which is left at its start."""
    file.seek(0)
    digest = await asyncio.to_thread(file_digest, file, "sha256")  # type: ignore[arg-type]
    file.seek(0)
    return digest.hexdigest()


def _site_of(store: Store) -> tuple[str, ...]:
    return tuple(store.site.urls) if store.site else ()
