"""Bringing a backup back: as a hub, as one node of a cluster, or onto a NATS of the user's own."""

import asyncio
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from natsbus import disk
from natsbus.coordinator.gate.access import now
from natsbus.coordinator.service.main import require_recent
from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.records import FORMAT
from natsbus.files import private_folder, replace_synced, write_private
from natsbus.hub.auth import roster
from natsbus.hub.backup.archive import SITE_KEYS, explained, open_store
from natsbus.hub.backup.loading import Backup, holds_site
from natsbus.hub.binary import find_server, version_of
from natsbus.hub.layout import Hub, HubIdentity
from natsbus.hub.nodes import Node
from natsbus.hub.process import launch, pidfiles
from natsbus.hub.process.draft_hub import draft_hub
from natsbus.hub.process.private_server import private_store
from natsbus.hub.set_aside import put_back, replacing, undo_unfinished
from natsbus.protocol.errors import BusError
from natsbus.protocol.wire import token
from natsbus.settings import Settings
from natsbus.sites import enrolled_sites, host_name, site_folder
from natsbus.system import sync_folder

LOG = "restore.log"
NODES_WAIT_SECONDS = 120


@dataclass
class Restoration:
    settings: Settings
    backup: Backup
    note: Callable[[str], None]

    @property
    def hub(self) -> Hub:
        return Hub(self.settings.home)

    async def onto_own_nats(self) -> None:
        async with open_store(self.settings) as store:
            await self.backup.load_into(store, private_folder(self.hub.home))
        self._unpack_teams()

    async def as_hub(self, node: Node | None) -> Path | None:
        """Restore, and give the folder that keeps what was replaced. On any failure, that is put back.

        A single hub's new store is made on the side, so the old hub serves until that is whole.
        """
        require_recent(version_of(find_server(self.settings)), len(node.cluster) if node else 1)
        with pidfiles.locked(self.hub, "launcher"):
            undo_unfinished(self.hub)  # first, since the old hub knows its name and its revocations
        identity = self._identity(node)
        if node:
            return await self._replace_hub(identity, None)
        with draft_hub(self.hub) as draft:
            await self._fill(draft)
            return await self._replace_hub(replace(identity, store_format=FORMAT), draft)

    async def _fill(self, draft: Hub) -> None:
        size = sum(member.file_size for member in self.backup.archive.infolist())
        if not disk.LOG.is_kept(self.hub.home, after_writing=size):  # the old hub needs its share meanwhile
            problem = f"The restore takes {(size + disk.LOG.size) / 1e6:,.0f} MB of free space."
            fix = f"Free that for {self.hub.home}. Nothing was changed."
            raise BusError("unavailable", problem, fix, cause="disk_full")
        self._unpack_keys(draft)
        with explained(self.hub.logs / LOG):
            async with private_store(draft, self.settings) as store:
                await self.backup.load_into(store, draft.folder)
        await asyncio.to_thread(sync_folder, draft.store)

    async def _replace_hub(self, identity: HubIdentity, draft: Hub | None) -> Path | None:
        default = self.hub.home / "default-site"
        was_running = launch.running(self.hub)
        was_default = default.read_bytes() if default.exists() else b""
        aside = None
        try:
            with launch.stopped(self.hub):  # throughout, so that no command starts a hub in between
                kept = self._roster()
                returns = self.is_same_site(site_folder(self.hub.home, identity.site) / "ca.pem")
                with replacing(self.hub, identity.site, returns=returns) as folder:
                    self._unpack_keys(self.hub)
                    if draft:
                        replace_synced(draft.store, self.hub.store)
                    roster.save_copy(self.hub, kept)
                    self.hub.save_identity(identity)
                aside = folder
            await self._start(identity)
        except BaseException:
            self.note("The restore did not finish. Undoing it.")
            with launch.stopped(self.hub):
                if aside:
                    put_back(self.hub, aside, identity.site)
                if was_default:
                    write_private(default, was_default)
                else:
                    default.unlink(missing_ok=True)
            if was_running:
                self.settings.listen = ""
                launch.ensure(self.settings)
            had_hub = (self.hub.folder / "hub.json").exists()
            self.note("The old hub is back." if had_hub else "This machine has no hub, as before.")
            raise
        write_private(default, identity.site + "\n")
        self._unpack_teams()
        if any(file.is_file() for file in aside.rglob("*")):
            return aside
        shutil.rmtree(aside)
        return None

    def _identity(self, node: Node | None) -> HubIdentity:
        old, site = self.backup.manifest.identity, token(self.backup.manifest.site, "site")
        if not (old and self.backup.manifest.roster):
            problem = "That backup is of a site on a NATS of your own, so it holds no keys for a hub."
            raise BusError("invalid", problem, "Set NATSBUS_URL to restore it onto such a server.")
        machine = self._machine_name(site, self.backup.manifest.roster, host_name() if node else old.machine)
        new = replace(
            old,
            site=site,
            machine=token(machine, "machine"),
            nodes=(),
            node=0,
            restoring=True,
            store_format=1,
            moved=False,
        )
        return node.applied_to(new) if node else new

    def _machine_name(self, site: str, saved: roster.Roster, default: str) -> str:
        """The restored hub's name. A machine that was enrolled in the site keeps its own."""
        known = enrolled_sites(self.hub.home).get(site)
        if known and self.is_same_site(Path(known.ca)):
            return known.machine
        machine = self.settings.machine or default
        taken = saved.machines.get(machine)
        was_anothers = saved.former.get(machine, saved.first_person) != saved.first_person
        if was_anothers or (taken and not taken.hub and taken.state(now()) == "enrolled"):
            problem = f"The site has another machine called {machine}."
            raise BusError("conflict", problem, "Set NATSBUS_MACHINE to a name for this one.")
        return machine

    def _roster(self) -> roster.Roster:
        """The backup's roster, or this hub's own if that is a later one, with the revocations of both."""
        saved = self.backup.manifest.roster
        assert saved
        if self.is_same_site(self.hub.keys / "ca.pem"):
            other, saved = sorted(
                (roster.load_copy(self.hub), saved), key=lambda candidate: candidate.version
            )
            for name, grant in list(saved.machines.items()):  # a site may have gone on in two places
                if grant.key in other.revoked and not grant.revoked:
                    saved.revoke(name, now())
            for person in other.left:
                saved.revoke_person(person, now())
        machines = {name: grant for name, grant in saved.machines.items() if not grant.hub}
        # The new hub may have another name, and what the old ones' agents said stays the first person's.
        old = self.backup.manifest.identity
        for name in {*saved.machines, *([old.machine] if old else [])} - machines.keys():
            saved.former[name] = saved.first_person
        return replace(saved, machines=machines, version=saved.version or 1)

    def is_same_site(self, ca: Path) -> bool:
        return (
            bool(self.backup.manifest.identity)
            and ca.exists()
            and ca.read_bytes() == self.backup.archive.read("keys/ca.pem")
        )

    async def _start(self, identity: HubIdentity) -> None:
        """Start the server. A cluster is loaded through it: the roster last, before which none serves."""
        try:
            await asyncio.to_thread(launch.ensure, self.settings)
        except BusError as error:
            if error.cause == "address" and not identity.nodes:
                error.next = "Choose an address with `natsbus restore FILE --listen HOST:PORT`."
            raise
        if identity.node != len(identity.nodes) - 1:
            return  # the last node loads the data for all
        self.note("Waiting for the other nodes.")
        deadline = time.monotonic() + NODES_WAIT_SECONDS
        while True:
            async with open_store(self.settings) as store:
                try:
                    roster_store = roster.RosterStore(self.hub, store)
                    if not (await roster_store.stored())[0]:  # else this node replaces one that was lost
                        if not await holds_site(store):
                            await self.backup.load_into(store, self.hub.folder)
                        await roster_store.update(lambda _: None)
                    return
                except StoreError:  # the nodes have yet to find each other, or one has failed
                    if time.monotonic() > deadline:
                        raise
            await asyncio.sleep(0.2)

    def _unpack_keys(self, hub: Hub) -> None:
        for name in SITE_KEYS:
            write_private(hub.keys / name, self.backup.archive.read(f"keys/{name}"))

    def _unpack_teams(self) -> None:
        for member in self.backup.archive.namelist():
            file = self.hub.home / "teams" / Path(member).name
            if member.startswith("teams/") and not file.exists():
                write_private(file, self.backup.archive.read(member))
