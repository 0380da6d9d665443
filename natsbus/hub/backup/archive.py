"""A backup: one zip file with a site's keys, roster, teams and streams."""

import asyncio
import zipfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from msgspec import json

from natsbus.coordinator.storage import snapshots
from natsbus.coordinator.storage.agents import AGENTS
from natsbus.coordinator.storage.jetstream import FACTS, PRESENCE, ROOMS, STREAM, Store, StoreError
from natsbus.coordinator.storage.objects import FILES_STREAM
from natsbus.coordinator.storage.records import FORMAT, Stored, decode
from natsbus.files import replace_synced, sync, write_private
from natsbus.hub.auth.roster import Roster, RosterStore
from natsbus.hub.layout import Hub, Identity
from natsbus.hub.process import launch
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings
from natsbus.sites import known_sites
from natsbus.transport.connect import closing, dial_any, server_version

# Saved in this order while the site runs, since each may be newer than those before it, but not older.
# Consumers are left out: a coordinator makes them again from the presence bucket.
STREAMS = (f"KV_{PRESENCE}", f"KV_{ROOMS}", f"KV_{FACTS}", STREAM)
# A site may lack these. They are saved after the log, so that each of its entries has its files.
OPTIONAL_STREAMS = (f"KV_{AGENTS}", FILES_STREAM)
MANIFEST = "manifest.json"
SITE_KEYS = ("operator.nk", "system.nk", "bus.nk", "ca.pem", "ca.key")  # each hub makes its own other keys


class Manifest(Stored, frozen=True, kw_only=True):
    site: str
    made_at: datetime
    server_version: tuple[int, int]
    streams: dict[str, dict[str, Any]]
    identity: Identity | None  # none, like the roster, for a site on a NATS of the user's own
    roster: Roster | None


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    """Open JetStream with an administrator's rights, on this machine's hub or on the user's own NATS."""
    hub = Hub(settings.home)
    if settings.url:
        (site,), replicas = known_sites(settings).values(), settings.replicas
    else:
        replicas = hub.require().replicas
        await asyncio.to_thread(launch.ensure, settings)
        site = hub.site_as("store")
    _, connection = await dial_any(site, site.urls, name="natsbus backup", inbox_prefix="_STORE")
    try:
        async with closing(connection):
            yield Store(connection, replicas, site)
    except StoreError as error:
        fix = f"Check the disk, and that a cluster's nodes reach each other. See {hub.logs / 'hub.log'}."
        raise BusError("unavailable", f"JetStream failed: {error}.", fix, cause="store") from None


async def back_up(settings: Settings, file: Path, progress: snapshots.Progress) -> Manifest:
    """Write a backup. The file appears only when it is whole, and only this user can read it."""
    async with open_store(settings) as store:
        if not await store.exists(STREAM):
            raise BusError("invalid", "This site holds no rooms yet.", "Run `natsbus ping`, then try again.")
        with TemporaryDirectory(dir=file.parent, prefix=".natsbus-") as folder:
            draft = write_private(Path(folder, "draft"), b"")
            with draft.open("wb") as sink:
                with zipfile.ZipFile(sink, "w") as archive:
                    manifest = await _write_archive(archive, settings, store, progress)
                sink.flush()
                sync(sink.fileno())
            replace_synced(draft, file)
    return manifest


async def back_up_to_move(settings: Settings, file: Path, progress: snapshots.Progress) -> Manifest:
    """Stop serving for good, then back up, so that the hub confirms nothing that the file lacks."""
    hub = Hub(settings.home)
    if settings.url or (identity := hub.require()).nodes:
        fix = "Stop the agents, then run it without --move."
        raise BusError("invalid", "Only a single hub can stop its site for a move.", fix)
    try:
        launch.mark_moved(hub, True)
        return await back_up(settings, file, progress)
    except BaseException:
        launch.mark_moved(hub, identity.moved)
        launch.ensure(settings)
        raise


async def _write_archive(
    archive: zipfile.ZipFile, settings: Settings, store: Store, progress: snapshots.Progress
) -> Manifest:
    hub, streams = Hub(settings.home), {}
    optional = [stream for stream in OPTIONAL_STREAMS if await store.exists(stream)]
    for stream in (*STREAMS, *optional):
        with archive.open(f"streams/{stream}", "w", force_zip64=True) as sink:
            streams[stream] = await snapshots.save(store, stream, sink, progress)
    for name in () if settings.url else SITE_KEYS:
        archive.writestr(f"keys/{name}", (hub.keys / name).read_bytes())
    for team in filter(Path.is_file, settings.home.glob("teams/*")):
        archive.writestr(f"teams/{team.name}", team.read_bytes())
    assert store.site
    manifest = Manifest(
        FORMAT,
        site=store.site.name,
        made_at=datetime.now(UTC).replace(microsecond=0),
        server_version=server_version(store.connection)[:2],
        streams=streams,
        identity=None if settings.url else hub.require(),
        roster=None if settings.url else await RosterStore(hub, store).read(),
    )
    archive.writestr(MANIFEST, json.format(json.encode(manifest)))
    return manifest


@contextmanager
def opened(file: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    """Open a backup, after verifying every checksum."""
    damaged = BusError("invalid", f"{file} is not a natsbus backup, or is damaged.", "Copy it again.")
    try:
        archive = zipfile.ZipFile(file)
        manifest = decode(archive.read(MANIFEST), Manifest)
        needed = [f"streams/{name}" for name in manifest.streams]
        needed += [f"keys/{name}" for name in SITE_KEYS if manifest.identity]
        whole = set(needed) <= set(archive.namelist()) and set(STREAMS) <= set(manifest.streams)
        if not whole or archive.testzip():
            raise damaged
    except (zipfile.BadZipFile, KeyError, EOFError, msgspec.DecodeError):
        raise damaged from None
    with archive:
        yield archive, manifest
