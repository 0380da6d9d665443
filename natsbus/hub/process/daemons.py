"""The two long-running processes, in the background or in a terminal."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import uvloop
from msgspec import json

from natsbus.coordinator.service.main import Endpoints, coordinate
from natsbus.hub.layout import Hub
from natsbus.hub.process import launch, pidfiles
from natsbus.hub.process.child import send_heartbeat
from natsbus.importing import import_all
from natsbus.logs import log_to
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings
from natsbus.sites import known_sites

STOP_SECONDS = 10  # after a signal, for a coordinator that has no supervisor to kill it


def run_coordinator(settings: Settings, *, standalone: bool = False) -> None:
    hub = Hub(settings.home)
    endpoints = endpoints_of(hub, settings)
    if not standalone:
        endpoints = replace(endpoints, heartbeat=send_heartbeat)
    log_to(
        hub.logs / ("standalone.log" if standalone else "coordinator.log"),
        settings.log_level,
        echo=standalone,
    )
    gc.freeze()
    # Full collections over the cached entries would show in every wake's tail.
    gc.set_threshold(20_000, 20, 1000)
    uvloop.run(_until_signalled(_coordinate(endpoints, settings), STOP_SECONDS))


async def _coordinate(endpoints: Endpoints, settings: Settings) -> None:
    if not settings.metrics_listen:
        return await coordinate(endpoints, settings)
    from natsbus.hub.metrics import serve_http

    opening = asyncio.create_task(serve_http(endpoints.store.name, settings.metrics_listen))
    try:
        await coordinate(endpoints, settings)
    finally:
        opening.cancel()


def run_supervisor(settings: Settings, on_ready: Callable[[], None] | None = None) -> None:
    """Supervise until a signal. On SIGUSR1, become the supervisor of the installation that sent it."""
    from natsbus.hub.process.supervisor import supervise

    hub = Hub(settings.home)
    log_to(hub.logs / "hub.log", settings.log_level, echo=bool(on_ready))
    logging.getLogger("asyncio").setLevel(logging.WARNING)  # its debug lines are not JSON
    if asyncio.run(_until_signalled(supervise(settings, on_ready))) == signal.SIGUSR1:
        python, changes = json.decode((hub.run / launch.SUCCESSOR).read_bytes())
        os.chdir(hub.home)
        environment = launch.environment(settings) | changes
        os.execve(python, [python, *launch.OWN_MODULE[1:], "foreground"], environment)


def run_in_foreground(settings: Settings, on_ready: Callable[[], None]) -> None:
    """Run the hub in this process, after stopping one in the background, so a service manager owns it."""
    hub = Hub(settings.home)
    with ExitStack() as stack:
        with launch.stopped(hub):
            pid_file = stack.enter_context(pidfiles.locked(hub, "supervisor"))
            hub.report.unlink(missing_ok=True)
            print(os.getpid(), end="", file=pid_file, flush=True)
        os.set_inheritable(pid_file.fileno(), True)  # the lock outlasts a restart in place
        run_supervisor(settings, on_ready)


def endpoints_of(hub: Hub, settings: Settings) -> Endpoints:
    import_all("natsbus.hub.handlers")
    import_module("natsbus.hub.token_jobs")  # last, since a guest must be checked before its job is
    if settings.url:
        (site,) = known_sites(settings).values()
        return Endpoints(site, site)

    def check() -> None:
        """Refuse to serve during a move or a restore. A standby would make empty streams."""
        identity = hub.require()
        if identity.moved or identity.restoring:
            raise BusError("conflict", "This hub's site is being moved.", "`natsbus up` says what to do.")

    check()
    settings.replicas = hub.require().replicas
    return Endpoints(hub.site_as("store"), hub.site_as("front"), hub.store, check)


async def _until_signalled(work: Coroutine[Any, Any, None], grace: int = 0) -> int | None:
    """Run until a signal cancels the work, and give the last signal that came.

    With a `grace`, SIGALRM ends the process if the work has not stopped after that many seconds.
    """
    task = asyncio.create_task(work)
    received = None

    def stop(number: int) -> None:
        nonlocal received
        received = number
        if not task.cancelling():
            task.cancel()
            signal.alarm(grace)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    with suppress(asyncio.CancelledError):
        await task
    return received
