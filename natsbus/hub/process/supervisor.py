"""Keeping the server and the coordinator running."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import aclosing, suppress

import structlog
from msgspec import json

from natsbus.coordinator.supervision import end
from natsbus.files import write_private
from natsbus.hub import moved_port, server_config
from natsbus.hub.auth import certificates, roster
from natsbus.hub.auth.roster_watch import watch_roster
from natsbus.hub.binary import find_server
from natsbus.hub.layout import Hub, HubIdentity
from natsbus.hub.process import launch, pidfiles, watchdog
from natsbus.hub.process.child import Child
from natsbus.hub.process.draft_hub import discard_abandoned
from natsbus.hub.process.install import Report, this_install
from natsbus.hub.process.migrating import migrate_if_due
from natsbus.hub.provision import configure, provision
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings

RENEW_EVERY = 10  # seconds between checks, so that the certificate soon follows a jump of the clock

log = structlog.get_logger()


async def supervise(settings: Settings, on_ready: Callable[[], None] | None = None) -> None:
    """Run the hub until cancelled. The caller holds the supervisor's pid file."""
    hub = Hub(settings.home)
    jobs: list[asyncio.Task[None]] = []
    try:
        for orphan in ("coordinator", "server"):
            pidfiles.terminate(hub, orphan)
        program = find_server(settings)
        discard_abandoned(hub)
        await migrate_if_due(hub, settings)
        command = [program, "--config", str(hub.folder / "nats-server.conf")]
        server = Child(hub, "server", command, settings)
        identity = await _first_start(hub, settings, server, jobs)
        coordinator = Child(hub, "coordinator", [*launch.OWN_MODULE, "coordinator"], settings)
        server.before_restart = lambda: configure(hub, identity)
        loaded = asyncio.Event()
        work = (
            _renew_certificate(hub, identity, server),
            watchdog.restart_after_failed_writes(hub, server),
            watchdog.restart_if_raft_is_silent(hub, identity, server),
            watchdog.replace_if_hung(coordinator),
            _apply_roster_changes(hub, identity, server, loaded),
            moved_port.keep_current(hub, identity),
            _run_coordinator(identity, coordinator, loaded),
        )
        jobs += map(asyncio.create_task, work)
        write_private(hub.report, json.encode(Report(this_install(program, foreground=bool(on_ready)))))
        if on_ready:
            await asyncio.to_thread(on_ready)
        for done in (await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED))[0]:
            done.result()
    except BusError as error:
        write_private(hub.report, json.encode(error.document()))
        raise
    finally:
        for job in reversed(jobs):  # the coordinator saves what it holds while the server is still there
            await end(job, pidfiles.STOP_SECONDS["server"] + 1)


async def _first_start(
    hub: Hub, settings: Settings, server: Child, jobs: list[asyncio.Task[None]]
) -> HubIdentity:
    for _ in range(3):  # another program may take the port between our look and the server's
        identity = provision(hub, settings)
        running = asyncio.create_task(server.run())
        ready = asyncio.create_task(server.ready.wait())
        jobs[:] = [running]
        await asyncio.wait([running, ready], return_when=asyncio.FIRST_COMPLETED)
        ready.cancel()
        if not running.done():
            jobs[:] = [asyncio.create_task(server.keep_running(running))]
            return identity
    problem = f"nats-server did not start: {server.last_line}"
    raise BusError("unavailable", problem, f"See {hub.logs / 'hub.log'}.", cause="no_server")


async def _renew_certificate(hub: Hub, identity: HubIdentity, server: Child) -> None:
    while True:
        await asyncio.sleep(RENEW_EVERY)
        with suppress(OSError, BusError):  # a full disk or a damaged key, which `doctor` names
            if certificates.renew(
                hub, identity.site, server_config.certified_hosts(identity, roster.load_copy(hub))
            ):
                server.signal(signal.SIGHUP)


async def _apply_roster_changes(
    hub: Hub, identity: HubIdentity, server: Child, loaded: asyncio.Event
) -> None:
    last = roster.load_copy(hub)
    async with aclosing(watch_roster(hub, identity)) as versions:
        async for current in versions:
            loaded.set()
            if server_config.needs_restart(last, current):
                log.info("restarting the server for a link")
                server.signal(signal.SIGTERM)
            last = current


async def _run_coordinator(identity: HubIdentity, coordinator: Child, loaded: asyncio.Event) -> None:
    if identity.moved:
        await asyncio.Future()
    if identity.restoring:
        await loaded.wait()
    await coordinator.keep_running()
