"""Starting the hub in the background, and stopping it."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from msgspec import DecodeError, json
from msgspec.structs import replace

from natsbus.files import write_private
from natsbus.hub.binary import find_server
from natsbus.hub.layout import Hub, HubIdentity, join_address
from natsbus.hub.process import pidfiles
from natsbus.hub.process.install import running_install, why_outdated
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings
from natsbus.sites import ENROLMENT_FILES, refuse_token, site_folder
from natsbus.transport.connect import SANDBOX

START_SECONDS = 60
START_BYTES = 2**20
SUCCESSOR = "successor.json"  # the Python and the variables for a supervisor that restarts in place
OWN_MODULE = (sys.executable, "-P", "-m", "natsbus.hub")


def running(hub: Hub) -> bool:
    return bool(pidfiles.holder(hub, "supervisor"))


def ensure(settings: Settings) -> Literal["running", "started", "created"]:
    """Return once this home's server accepts connections. Many callers at once start one hub."""
    hub = Hub(settings.home)
    with _launching(hub, settings):
        if _has_failed(hub):  # its supervisor may still be exiting
            _terminate_all(hub)
        if running(hub):
            _await_report(hub)
            _mend_enrolment(hub)
            return "running"
        existed = hub.identity()
        _spawn(hub, settings)
        _await_report(hub)
        return "started" if existed else "created"


def upgrade(settings: Settings) -> str:
    """Restart a hub that runs other code on this installation, and say why. Otherwise give ""."""
    hub = Hub(settings.home)
    with _launching(hub, settings):
        if not running(hub) or _has_failed(hub):
            return ""
        _await_report(hub)
        if reason := why_outdated(hub):
            _restart(hub, settings)
    return reason


def restart(settings: Settings) -> None:
    """Restart the hub if it is running, so that it reads its identity and settings again."""
    hub = Hub(settings.home)
    with _launching(hub, settings):
        if running(hub):
            _await_report(hub)
            _restart(hub, settings)


@contextmanager
def _launching(hub: Hub, settings: Settings) -> Iterator[None]:
    """Keep other commands from starting or stopping the hub."""
    refuse_token(settings)
    try:
        socket.create_server(("127.0.0.1", 0)).close()
        with pidfiles.locked(hub, "launcher"):
            yield
    except OSError as error:
        problem = f"The hub cannot be started from here: {error}."
        raise BusError("unavailable", problem, f"{SANDBOX} Or check {hub.home}.", cause="sandbox") from None


def _restart(hub: Hub, settings: Settings) -> None:
    """A supervisor in the foreground keeps its pid, so that its service manager still owns it."""
    server = find_server(settings)  # first, so that a hub is not stopped that could not start again
    install = running_install(hub)
    if install and install.foreground and (pid := pidfiles.local_holder(hub, "supervisor")):
        changes = {"NATSBUS_SERVER_BIN": server, "NATSBUS_WEBSOCKET": settings.websocket}
        write_private(hub.run / SUCCESSOR, json.encode([sys.executable, changes]))
        hub.report.unlink()
        os.kill(pid, signal.SIGUSR1)
    else:
        _terminate_all(hub)
        _spawn(hub, settings)
    _await_report(hub, START_SECONDS + pidfiles.STOP_SECONDS["supervisor"])


def _mend_enrolment(hub: Hub) -> None:
    """Write the hub's own enrolment again if a file of it was emptied or lost while the hub ran."""
    identity = hub.require()
    files = [site_folder(hub.home, identity.site) / name for name in ENROLMENT_FILES]
    if not all(file.exists() and file.stat().st_size for file in files):
        from natsbus.hub.provision import enrol_own_machine

        enrol_own_machine(hub, identity)


def _terminate_all(hub: Hub) -> bool:
    """The supervisor ends its children, unless it was killed."""
    ended = [pidfiles.terminate(hub, name) for name in ("supervisor", "coordinator", "server")]
    return any(ended)


def stop(hub: Hub) -> bool:
    """Stop the hub, and say whether anything was running."""
    if not hub.run.exists():
        return False
    with stopped(hub) as was_running:
        return was_running


@contextmanager
def stopped(hub: Hub) -> Iterator[bool]:
    """Stop the hub, and let no command start it meanwhile."""
    with pidfiles.locked(hub, "launcher"):
        yield _terminate_all(hub)


def mark_moved(hub: Hub, moved: bool) -> None:
    """Stop the hub, and record whether its site has moved away. That takes effect at the next start."""
    with stopped(hub):
        hub.save_identity(replace(hub.require(), moved=moved))


def move(hub: Hub, identity: HubIdentity, settings: Settings) -> None:
    """Restart at `settings.listen`. If that fails, a hub that was running comes back where it was."""
    was_running = stop(hub)
    try:
        ensure(settings)
    except BusError:
        stop(hub)
        hub.save_identity(identity)
        if was_running:
            settings.listen = join_address(identity.host, identity.port if identity.fixed else 0)
            ensure(settings)
        raise


def environment(settings: Settings) -> dict[str, str]:
    flags = {
        "NATSBUS_HOME": str(settings.home),
        "NATSBUS_LISTEN": settings.listen,
        "NATSBUS_WEBSOCKET": settings.websocket,
        "NATSBUS_SITE": settings.site,
    }
    return {**os.environ, **flags}


def _spawn(hub: Hub, settings: Settings) -> None:
    server = find_server(settings)
    if shutil.disk_usage(hub.folder).free < START_BYTES:
        problem = "The hub cannot start, because its disk is full. Nothing stored was lost."
        raise BusError("unavailable", problem, f"Free some space for {hub.home}.", cause="disk_full")
    hub.report.unlink(missing_ok=True)
    hub.progress.unlink(missing_ok=True)
    with pidfiles.locked(hub, "supervisor") as pid_file:
        process = subprocess.Popen(
            [*OWN_MODULE, "supervisor"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=hub.home,
            env=environment(settings) | {"NATSBUS_SERVER_BIN": server},
            start_new_session=True,
            pass_fds=[pid_file.fileno()],
        )
        pid_file.write(str(process.pid))
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie


def _has_failed(hub: Hub) -> bool:
    with suppress(FileNotFoundError, DecodeError):  # a power cut may have left it empty
        return "error" in json.decode(hub.report.read_bytes())
    return False


def _await_report(hub: Hub, seconds: float = START_SECONDS) -> None:
    """A start may take longer while it makes progress, which is logged, and so by default goes to stderr."""
    report = hub.report
    deadline = time.monotonic() + seconds
    while not report.exists() and running(hub) and time.monotonic() < deadline:
        time.sleep(0.01)
        with suppress(FileNotFoundError):
            if line := hub.progress.read_text():
                hub.progress.unlink()
                logging.getLogger("natsbus").warning(line)
                deadline = time.monotonic() + seconds
    if not report.exists():
        raise BusError(
            "unavailable", "The hub did not start.", f"See {hub.logs / 'hub.log'}.", cause="no_server"
        )
    if error := json.decode(report.read_bytes()).get("error"):
        raise BusError(**error)
