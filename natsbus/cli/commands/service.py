"""Running the hub as a service."""

import time

from natsbus.cli.declare import GROUPS, command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result

GROUPS["service"] = "Run the hub and the offers as your systemd or launchd service."
START_SECONDS = 90


class ServiceFile(Result):
    file: str
    installed: bool


@command("service install", "The hub", "service install")
def install(session: Session) -> ServiceFile:
    """Start the hub and the offers at login and after a crash. With a `url`, it starts a coordinator."""
    from natsbus.hub.layout import Hub
    from natsbus.hub.process import launch, pidfiles
    from natsbus.hub.process.install import running_install
    from natsbus.hub.service import service_of
    from natsbus.installation import require_lasting
    from natsbus.offers.launch import log_of
    from natsbus.sites import known_sites, refuse_token

    settings = session.settings
    refuse_token(settings)
    require_lasting("the service")
    hub = Hub(settings.home)
    service = service_of(settings)
    if settings.url:
        service.install()
        return ServiceFile(
            str(service.file), True, next=f"Check it with `natsbus doctor`. {service.hint}".strip()
        )
    if not hub.identity() and known_sites(settings):
        service.log = log_of(settings.home)
        service.install(offers_only=True)
        step = f"The hub is elsewhere, so the service runs only this machine's offers. {service.hint}"
        return ServiceFile(str(service.file), True, next=step.strip())
    launch.ensure(settings)  # here a failure to start can be explained
    before = pidfiles.local_holder(hub, "supervisor")
    service.install()
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        running = pidfiles.holder(hub, "supervisor") not in (None, before) and running_install(hub)
        if running and running.foreground:
            return ServiceFile(
                str(service.file), True, next=f"The service runs the hub. {service.hint}".strip()
            )
        time.sleep(0.05)
    problem = f"{service.file} is installed, but the service has not started the hub."
    raise BusError(
        "unavailable",
        problem,
        f"See the logs in {hub.logs}, and the service manager's. {service.hint}".strip(),
        cause="no_server",
    )


@command("service remove", "The hub", "service remove")
def remove(session: Session) -> ServiceFile:
    """Stop the service and delete its file. The rooms stay on disk."""
    from natsbus.hub.service import service_of

    service = service_of(session.settings)
    step = "The service is removed." if service.remove() else "No service was installed."
    if not session.settings.url:
        step += " Any command that needs the bus starts the hub."
    return ServiceFile(str(service.file), False, next=step)
