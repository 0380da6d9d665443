"""The checks of `doctor` that look at this machine: its files, its programs and its own hub."""

import asyncio
import shlex
import shutil
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from msgspec import Struct

from natsbus import disk
from natsbus.coordinator.service.main import require_recent
from natsbus.coordinator.storage.jetstream import StoreError
from natsbus.hub import moved_port, websocket_port
from natsbus.hub.auth import certificates
from natsbus.hub.auth.credentials import Authority
from natsbus.hub.binary import find_server, version_of
from natsbus.hub.layout import EVERYWHERE, Hub, join_address, split_address
from natsbus.hub.process import launch
from natsbus.hub.process.install import running_install, why_outdated
from natsbus.hub.service import service_of
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings
from natsbus.sites import Site

DISK_WANTED = 4 * disk.LOG.size  # a warning comes before the hub starts to refuse
PATHS_SHOWN = 10


class Check(Struct, omit_defaults=True):
    check: str
    ok: bool
    detail: str
    fix: str = ""
    cause: str = ""


def failed(check: str, error: BusError) -> Check:
    return Check(check, False, error.message, error.next, error.cause or error.code)


def replicas_of(settings: Settings, site: Site | None) -> int:
    """A cluster needs a newer server. Only its nodes, and coordinators on a user's NATS, know of one."""
    return Hub(settings.home).require().replicas if site and site.local else settings.replicas


async def check_hub(settings: Settings) -> AsyncIterator[Check]:
    """What only the hub's own machine can see."""
    hub = Hub(settings.home)
    try:
        identity = hub.require()
        Authority(hub)
        certificates.load_ca_key(hub)
    except BusError as error:
        yield failed("hub keys", error)
        return
    if not launch.running(hub):
        return
    if reason := why_outdated(hub):
        yield Check("hub install", False, reason, "Run `natsbus up`, which restarts it.", "outdated_hub")
    elif install := running_install(hub):
        yield Check("hub install", True, f"natsbus {install.version} in {install.package}")
    if settings.metrics_listen:
        yield await asyncio.to_thread(_metrics, settings.metrics_listen)
    if identity.websocket and identity.websocket != websocket_port.open_address(hub):
        problem = (
            f"The hub does not listen for WebSockets, since {identity.websocket} was taken at its start."
        )
        yield Check("websocket", False, problem, "Free that port, and run `natsbus up`.", "address")
    with suppress(BusError, StoreError):  # the server is down, which another check reports
        if cut_off := await moved_port.cut_off(hub, identity):
            old = next(iter(cut_off.values()))
            names = ", ".join(list(cut_off)[:PATHS_SHOWN])
            problem = f"The hub has left {join_address(old.host, old.port)}. Not connected since: {names}."
            fix = f"On each, run `natsbus sites --url HOST:{identity.port}`. Revoke any that is gone."
            yield Check("hub address", False, problem, fix, "moved_port")


def _metrics(address: str) -> Check:
    host, port = split_address(address)
    with (
        suppress(OSError, HTTPException),
        closing(HTTPConnection(EVERYWHERE.get(host, host), port, timeout=5)) as http,
    ):
        http.request("GET", "/metrics")
        if b"natsbus_serving" in http.getresponse().read():
            return Check("metrics", True, f"http://{address}/metrics")
    fix = "Free that port. If the setting is new, run `natsbus down`, then `natsbus up`."
    return Check("metrics", False, f"The hub serves no metrics at {address}.", fix, "address")


def check_machine(settings: Settings, sites: list[Site]) -> Iterator[Check]:
    own = next((site for site in sites if site.local), None)
    if own or not sites:
        try:
            program = find_server(settings)
            require_recent(version_of(program), replicas_of(settings, own))
        except BusError as error:
            yield failed("server program", error)
        else:
            yield Check("server program", True, program)
        yield from _full_text_search()
    service = service_of(settings)
    if service.file.exists() and (program := service.program()) and not Path(program).exists():
        problem = f"{service.file} runs {program}, which is gone."
        yield Check("service", False, problem, "Run `natsbus service install` again.", "outdated_service")
    store = Hub(settings.home).store
    place = next(folder for folder in (store, *store.parents) if folder.exists())
    free = shutil.disk_usage(place).free
    detail = f"{free // 2**20:,} MB free at {place}"
    if free < DISK_WANTED:
        yield Check("disk space", False, f"Only {detail}.", "Free some space there.", "disk_full")
    else:
        yield Check("disk space", True, detail)
    yield _modes(settings)


def _full_text_search() -> Iterator[Check]:
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE VIRTUAL TABLE probe USING fts5(body)")
    except sqlite3.OperationalError:
        problem = f"This Python's SQLite {sqlite3.sqlite_version} lacks FTS5, which search needs."
        yield Check("search", False, problem, "Install natsbus under another build of Python.", "no_fts5")


def _modes(settings: Settings) -> Check:
    home, hub = settings.home, Hub(settings.home)
    private = [hub.folder, *hub.keys.glob("*"), *home.glob("sites/*/*.creds"), *home.glob("invites/*")]
    if settings.creds:
        private.append(Path(settings.creds))
    exposed = [str(path) for path in private if path.exists() and path.stat().st_mode & 0o077]
    if not exposed:
        return Check("file modes", True, "only you can read the credentials and the rooms")
    shown = shlex.join(exposed[:PATHS_SHOWN])
    return Check(
        "file modes", False, f"Others have access to {shown}.", f"Run: chmod go= {shown}", "file_mode"
    )
