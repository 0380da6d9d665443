"""Bringing a store of format 1 to today's format.

Its streams cannot be mended in place: one forbids erasing, and all hold bytes that were only overwritten.
So a dump of them is kept in JetStream, where any coordinator can reach it. Only once that copy has been read
back and converted are the streams made anew, and the copy goes last. Attached files stay where they are.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZipFile

import structlog
from msgspec import Struct, json
from msgspec.structs import replace

from natsbus import disk
from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import FORMAT_LABEL, STREAM
from natsbus.coordinator.storage.records import FORMAT, Stored, decode
from natsbus.coordinator.transfer import loading, snapshots, staging
from natsbus.coordinator.transfer.conversion import Conversion
from natsbus.coordinator.transfer.dump import Contents, Dump, write_dump
from natsbus.coordinator.transfer.progress import Progress
from natsbus.coordinator.transfer.staging import CHUNKS, MANIFEST, RESTORING, STAGING
from natsbus.protocol.errors import BusError

REBUILD = "natsbus_upgrade"  # where natsbus 0.2 kept a snapshot of the log while it rebuilt it
TUNING = ("num_replicas", "placement", "max_bytes", "max_consumers", "compression", "republish")

log = structlog.get_logger()


class StagedDump(Stored, frozen=True):
    """Stored after the dump. From then on the old streams may be gone."""

    holder: str  # the coordinator that may delete streams
    contents: Contents
    sha256: str
    created: str  # when the old log was, which tells it from any other of its name
    last_position: int  # in the old log
    tuning: dict[str, dict[str, Any]]  # by stream, what an operator may have set
    consumers: list[dict[str, Any]]  # the configurations of an operator's own, on the log


class Rebuild(Struct, frozen=True):
    """What natsbus 0.2 stored after its snapshot."""

    described: dict[str, Any]
    created: str
    sha256: str


async def is_under_way(store: Store) -> bool:
    """Whether a migration, a restore or a rebuild has begun and not ended, so that streams may be partial."""
    return await store.exists(STAGING) or await store.exists(REBUILD)


async def is_due(store: Store) -> bool:
    return await is_under_way(store) or await _has_old_log(store)


async def _has_old_log(store: Store) -> bool:
    return await store.exists(STREAM) and FORMAT_LABEL not in (await store.config(STREAM)).get("metadata", {})


async def _nothing() -> None:
    pass


async def _nobody_else(holder: str) -> bool:
    return True


@dataclass
class Migration:
    """Run this while nothing else writes to the store. It may be interrupted anywhere and run again."""

    store: Store
    folder: Path  # for files that have no name, so that a kill leaves none behind
    progress: Progress
    holder: str = ""
    is_gone: Callable[[str], Awaitable[bool]] = _nobody_else  # whether another holder can no longer write
    secure: Callable[[], Awaitable[None]] = _nothing  # called before anything relies on what was written

    async def run(self) -> None:
        store = self.store
        if await staging.holds(store, RESTORING):
            problem = "A restore onto this NATS has not finished."
            fix = "Wait for it, or run `natsbus restore` again. To start empty, delete the natsbus streams."
            raise BusError("conflict", problem, fix)
        manifest = await self._resumed()
        if not manifest:
            await store.delete(STAGING)
            await self._finish_rebuild()
            if await _has_old_log(store):
                manifest = await self._stage()
        if manifest:
            await self._replace_streams(manifest)
        await store.delete(REBUILD)
        await store.delete(STAGING)

    async def _resumed(self) -> StagedDump | None:
        """The manifest of an earlier try, unless the old log has grown since."""
        store = self.store
        if not (await store.exists(STAGING) and (stored := await store.last(STAGING, MANIFEST))):
            return None
        manifest = decode(stored.data, StagedDump)
        if manifest.holder != self.holder:  # no compare-and-set guards the deletion of a stream
            if manifest.holder and not await self.is_gone(manifest.holder):
                raise StoreError("the coordinator that was migrating the store is still connected")
            manifest = replace(manifest, holder=self.holder)
            await store.write(MANIFEST, json.encode(manifest), stored.position)
        if await _has_old_log(store):
            info = await store.info(STREAM)
            if info["created"] == manifest.created:
                return manifest if info["state"]["last_seq"] <= manifest.last_position else None
            _require_empty(info, STAGING)
        return manifest

    async def _finish_rebuild(self) -> None:
        """Put back the log from a rebuild that natsbus 0.2 began and did not finish."""
        store = self.store
        if not (
            await store.exists(REBUILD) and (stored := await store.last(REBUILD, "natsbus.upgrade.manifest"))
        ):
            return
        rebuild = json.decode(stored.data, type=Rebuild)
        if await store.exists(STREAM) and (info := await store.info(STREAM))["config"].get("deny_delete"):
            if info["created"] == rebuild.created:
                return
            _require_empty(info, REBUILD)
        with TemporaryFile(dir=self.folder) as file:
            await staging.read_chunks(store, REBUILD, "natsbus.upgrade.chunk", rebuild.sha256, file)
            self.progress.begin("Unpacking the log")
            await snapshots.unpack(store, rebuild.described, file, self.progress)

    async def _stage(self) -> StagedDump:
        """Keep a dump of the old streams in JetStream. Nothing else is changed."""
        store = self.store
        if store.replicas > 1 and not await loading.is_on_every_node(store, STREAM):
            raise StoreError("the store must be migrated, which waits until every node of the cluster is up")
        log.info("migrating the store", to_format=FORMAT)
        before = await store.info(STREAM)
        with TemporaryFile(dir=self.folder) as file:
            with ZipFile(file, "w") as archive:
                contents = (await write_dump(store, archive, self.progress, files=False)).contents
            if not disk.LOG.is_kept(self.folder, after_writing=file.tell()):
                needed = (2 * file.tell() + disk.LOG.size) / 1e6
                problem = f"The store must be migrated, which takes {needed:,.0f} MB of free space."
                raise BusError("unavailable", problem, "Free that. Nothing was changed.", cause="disk_full")
            await staging.create(store)
            sha256 = await staging.write_chunks(store, file, self.progress)
        manifest = StagedDump(
            FORMAT,
            holder=self.holder,
            contents=contents,
            sha256=sha256,
            created=before["created"],
            last_position=before["state"]["last_seq"],
            tuning={
                stream: await self._tuning(stream)
                for stream in contents.messages
                if await store.exists(stream)
            },
            consumers=[
                await self._consumer(name) for name in await store.consumer_names() if "__" not in name
            ],
        )
        await self._rehearse(manifest)
        if (await store.state(STREAM))["last_seq"] != manifest.last_position:
            raise StoreError("the log grew while it was copied")
        await self.secure()  # or a power cut could keep the manifest and lose some of the copy
        await store.write(MANIFEST, json.encode(manifest), 0)
        return manifest

    async def _tuning(self, stream: str) -> dict[str, Any]:
        config = await self.store.config(stream)
        tuning = {name: config[name] for name in TUNING if name in config}
        return tuning | {"num_replicas": max(tuning["num_replicas"], self.store.replicas)}

    async def _consumer(self, name: str) -> dict[str, Any]:
        """Its configuration, to start from the beginning: positions change."""
        config = (await self.store.api(f"CONSUMER.INFO.{STREAM}.{name}"))["config"]
        return dict(config | {"deliver_policy": "all", "opt_start_seq": 0, "opt_start_time": None})

    async def _rehearse(self, manifest: StagedDump) -> None:
        """Read the copy back and convert all of it, to know that it will load."""
        with TemporaryFile(dir=self.folder) as file:
            conversion = await self._conversion(manifest, file)
            await asyncio.to_thread(self._check, conversion)

    def _check(self, conversion: Conversion) -> None:
        self.progress.begin("Checking the copy", conversion.size)
        for messages in conversion.streams().values():
            for _, data in messages:
                if len(data) > self.store.connection.max_payload:
                    raise StoreError("a record is larger than the server's max_payload allows")
                self.progress.advance()

    async def _conversion(self, manifest: StagedDump, file: IO[bytes]) -> Conversion:
        await staging.read_chunks(self.store, STAGING, CHUNKS, manifest.sha256, file)
        return await asyncio.to_thread(Conversion, Dump(ZipFile(file), manifest.contents), restored=False)

    async def _replace_streams(self, manifest: StagedDump) -> None:
        store = self.store
        with TemporaryFile(dir=self.folder) as file:
            conversion = await self._conversion(manifest, file)
            await self.secure()
            await store.delete(REBUILD)  # or natsbus 0.2 would put its snapshot in place of the new log
            store.tuning = manifest.tuning
            await loading.load(store, conversion, self.progress)
        for config in manifest.consumers:
            if name := config.get("durable_name"):
                await store.api(f"CONSUMER.CREATE.{STREAM}.{name}", {"stream_name": STREAM, "config": config})
        await self.secure()
        log.info(
            "migrated the store",
            rooms=len(manifest.contents.records),
            lost=sum(manifest.contents.lost.values()),
        )


def _require_empty(info: dict[str, Any], copy: str) -> None:
    """Refuse to replace a log that an earlier release has begun anew and written to."""
    if info["state"]["messages"]:
        problem = f"The streams {STREAM} and {copy} hold different rooms, so both stay."
        raise BusError("conflict", problem, "See Upgrade in docs/operating.md.")
