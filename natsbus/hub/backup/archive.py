"""A backup: one zip file with a site's keys, roster, teams and messages."""

import asyncio
import zipfile
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import json

from natsbus.coordinator.storage.jetstream import STREAM, Store, StoreError
from natsbus.coordinator.storage.records import FORMAT, Stored, decode
from natsbus.coordinator.transfer import migration
from natsbus.coordinator.transfer.dump import Contents, write_dump
from natsbus.coordinator.transfer.progress import Progress
from natsbus.files import drafting
from natsbus.hub.auth.roster import Roster, RosterStore
from natsbus.hub.layout import Hub, HubIdentity
from natsbus.hub.process import launch
from natsbus.protocol.errors import BusError
from natsbus.protocol.text import some_of
from natsbus.settings import Settings
from natsbus.sites import known_sites
from natsbus.transport.connect import closing, dial_any, server_version

MANIFEST = "manifest.json"
SITE_KEYS = ("operator.nk", "system.nk", "bus.nk", "ca.pem", "ca.key")  # each hub makes its own other keys


class Manifest(Stored, frozen=True, kw_only=True):
    site: str
    made_at: datetime
    server_version: tuple[int, int]
    contents: Contents | None = None
    streams: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)  # format 1 describes snapshots
    identity: HubIdentity | None  # none, like the roster, for a site on a NATS of the user's own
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
    with explained(hub.logs / "hub.log"):
        async with closing(connection):
            yield Store(connection, replicas, site)


@contextmanager
def explained(log: Path) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        fix = f"Try again. If that fails, check the disk and that a cluster's nodes are up, and see {log}."
        raise BusError("unavailable", f"JetStream failed: {error}.", fix, cause="store") from None


def refuse_losses(contents: Contents, *, accepted: bool) -> None:
    if contents.lost and not accepted:
        rooms = some_of((f"{room} ({count:,})" for room, count in contents.lost.items()), 5)
        problem = f"The counts differ: records are missing from the logs of {rooms}."
        raise BusError("conflict", problem, "Add --damaged to go on without them.", cause="damaged")


async def back_up(settings: Settings, file: Path, progress: Progress, *, damaged: bool = False) -> Manifest:
    """Write a backup. The file appears only when it is whole, and only this user can read it."""
    async with open_store(settings) as store:
        if await migration.is_under_way(store):
            problem = "The site's store is being migrated or restored, so a backup would not be whole."
            raise BusError("conflict", problem, "Try again once `natsbus ping` answers.")
        if not await store.exists(STREAM):
            raise BusError("invalid", "This site holds no rooms yet.", "Run `natsbus ping`, then try again.")
        with drafting(file) as sink, zipfile.ZipFile(sink, "w") as archive:
            contents = (await write_dump(store, archive, progress, files=True)).contents
            refuse_losses(contents, accepted=damaged)
            if await migration.is_under_way(store):
                raise StoreError("a migration began meanwhile")
            return await _add_site(archive, settings, store, contents)


async def back_up_to_move(
    settings: Settings, file: Path, progress: Progress, *, damaged: bool = False
) -> Manifest:
    """Stop serving for good, then back up, so that the hub confirms nothing that the file lacks."""
    hub = Hub(settings.home)
    if settings.url or (identity := hub.require()).nodes:
        fix = "Stop the agents, then run it without --move."
        raise BusError("invalid", "Only a single hub can stop its site for a move.", fix)
    try:
        launch.mark_moved(hub, True)
        return await back_up(settings, file, progress, damaged=damaged)
    except BaseException:
        launch.mark_moved(hub, identity.moved)
        launch.ensure(settings)
        raise


async def _add_site(
    archive: zipfile.ZipFile, settings: Settings, store: Store, contents: Contents
) -> Manifest:
    """Add all but the messages."""
    hub = Hub(settings.home)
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
        contents=contents,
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
        folder, streams = (
            ("messages", manifest.contents.messages) if manifest.contents else ("streams", manifest.streams)
        )
        needed = [f"{folder}/{name}" for name in streams]
        needed += [f"keys/{name}" for name in SITE_KEYS if manifest.identity]
        whole = set(needed) <= set(archive.namelist()) and STREAM in streams
        if not whole or archive.testzip():
            raise damaged
    except (zipfile.BadZipFile, KeyError, EOFError, zlib.error, msgspec.DecodeError):
        raise damaged from None
    with archive:
        yield archive, manifest
