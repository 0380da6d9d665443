"""Loading a backup's rooms and files into a JetStream that holds no site."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import ZipFile

from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import STREAM
from natsbus.coordinator.transfer import loading, migration, snapshots, staging
from natsbus.coordinator.transfer.conversion import Conversion
from natsbus.coordinator.transfer.dump import Dump, write_dump
from natsbus.coordinator.transfer.progress import Progress
from natsbus.coordinator.transfer.staging import MANIFEST, RESTORING, STAGING
from natsbus.hub.backup.archive import Manifest, refuse_losses
from natsbus.protocol.errors import BusError
from natsbus.transport.connect import server_version

UNDO_SECONDS = 10


@dataclass
class Backup:
    archive: ZipFile
    manifest: Manifest
    progress: Progress
    damaged: bool = False  # the user accepts that it lacks records

    async def load_into(self, store: Store, folder: Path) -> None:
        """What an earlier try has left is replaced. `folder` is for a file that has no name."""
        if await holds_site(store):
            fix = "Stop its coordinator and delete the natsbus streams and buckets, if you mean it."
            raise BusError("conflict", "That NATS holds a natsbus site already.", fix)
        await staging.create(store)
        await store.write(RESTORING, b"")
        try:
            await loading.remove_site(store)
            async with self._dump(store, folder) as dump:
                refuse_losses(dump.contents, accepted=self.damaged)
                conversion = await asyncio.to_thread(Conversion, dump, restored=True)
                await loading.load(store, conversion, self.progress)
        except (Exception, asyncio.CancelledError):
            # The mark stays, so that nobody takes what is left, or nothing, for the restored site.
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(UNDO_SECONDS):
                    await loading.remove_site(store)
            raise
        await store.delete(STAGING)

    @asynccontextmanager
    async def _dump(self, store: Store, folder: Path) -> AsyncIterator[Dump]:
        """A backup of format 1 holds snapshots, which only a server can open."""
        if self.manifest.contents:
            yield Dump(self.archive, self.manifest.contents)
            return
        await self._unpack_snapshots(store)
        with TemporaryFile(dir=folder) as file:
            with ZipFile(file, "w") as archive:
                written = await write_dump(Store(store.connection), archive, self.progress, files=True)
            yield Dump(ZipFile(file), written.contents)

    async def _unpack_snapshots(self, store: Store) -> None:
        members = {name: self.archive.getinfo(f"streams/{name}") for name in self.manifest.streams}
        self.progress.begin("Unpacking", sum(member.file_size for member in members.values()))
        for name, member in members.items():
            try:
                with self.archive.open(member) as source:
                    await snapshots.unpack(store, self.manifest.streams[name], source, self.progress)
            except StoreError:
                if (made := self.manifest.server_version) <= server_version(store.connection)[:2]:
                    raise
                problem = (
                    f"This server cannot read what natsbus 0.2 saved on nats-server {made[0]}.{made[1]}."
                )
                raise BusError("invalid", problem, "Restore it with that version or a newer one.") from None


async def holds_site(store: Store) -> bool:
    """Whether there is one that a restore must not replace. What a restore has left unfinished is none."""
    if await staging.holds(store, RESTORING):
        return False
    has_copy = await staging.holds(store, MANIFEST) or await store.exists(migration.REBUILD)
    return has_copy or await store.exists(STREAM)
