"""Starting and stopping the hub."""

from typing import Annotated

from typer import Option

from natsbus.cli.declare import command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.overview import Ping
from natsbus.settings import Settings


class Running(Result):
    url: str
    site: str
    pids: dict[str, int | None]
    version: str
    listening: str = ""  # where that is more than `url`, which this machine dials
    websocket: str = ""
    restarted: bool = False  # because it ran other code than is installed


class Stopped(Result):
    stopped: bool


@command("up", "The hub", "up --listen 0.0.0.0:14222")
def up(
    session: Session,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where to listen; it is remembered.")] = "",
    websocket: Annotated[
        str, Option(metavar="HOST:PORT", help="Also listen for wss:// there, or `off`; it is remembered.")
    ] = "",
    foreground: Annotated[
        bool, Option("--foreground", help="Stay in this terminal, as a service does.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Serve again after `backup --move`.")] = False,
) -> Result | None:
    """Start this machine's hub, or restart it after an upgrade. Any command that needs the bus starts it."""
    from natsbus.hub import websocket_port
    from natsbus.hub.layout import Hub, split_address, websocket_address
    from natsbus.hub.process import launch
    from natsbus.sites import refuse_token

    settings = session.settings
    refuse_token(settings)
    if settings.url:
        raise BusError(
            "invalid", "NATSBUS_URL is set, so no hub is used.", "Unset it, or run `natsbus coordinator`."
        )
    settings.listen = listen or settings.listen
    settings.websocket = websocket or settings.websocket
    hub = Hub(settings.home)
    wanted = split_address(settings.listen) if settings.listen else None
    identity = hub.identity()
    listener = identity.websocket if identity else ""
    if settings.websocket:
        listener = websocket_address(settings.websocket)
    if identity and identity.moved:
        if not resume:
            fix = "If it does not run elsewhere, add --resume. If it does, run `natsbus sites --forget`."
            raise BusError("conflict", "This hub's site was moved away with `backup --move`.", fix)
        launch.mark_moved(hub, False)
        identity = hub.require()
    if listen and identity and identity.nodes:
        fix = "To change it, run `natsbus backup`, then `natsbus restore --cluster` on each node."
        raise BusError("invalid", "This hub is a node of a cluster, which knows it by its address.", fix)
    reopen = websocket_port.must_change(hub, listener, strict=bool(websocket))
    if foreground:
        from natsbus.hub.process.daemons import run_in_foreground

        run_in_foreground(settings, lambda: session.show(_running(settings)))
        return None
    if identity and wanted and not identity.nodes:
        host, port = wanted
        if host != identity.host or port not in (0, identity.port):
            launch.move(hub, identity, settings)
            reopen = False
    outdated = launch.upgrade(settings)
    if reopen and not outdated:
        launch.restart(settings)
    launch.ensure(settings)
    running = _running(settings)
    if outdated:
        running.restarted = True
        running.next = (
            f"The hub was restarted on natsbus {running.version}. Run `natsbus install` again, "
            "restart your agents, and upgrade the other machines too."
        )
    return running


def _running(settings: Settings) -> Running:
    """Describe the hub, once its coordinator answers."""
    import asyncio

    from natsbus.client.bus import Bus
    from natsbus.hub.layout import EVERYWHERE, Hub, join_address
    from natsbus.hub.process import not_serving, pidfiles, watchdog
    from natsbus.hub.process.install import running_install
    from natsbus.sites import known_sites

    hub = Hub(settings.home)
    identity = hub.identity()
    assert identity

    async def answered() -> None:
        async with Bus(settings, start_hub=False) as bus:
            bus.patience = watchdog.HUNG_SECONDS + 10  # so that a hung coordinator is replaced meanwhile
            await bus.call(Ping(), identity.site)

    if not identity.nodes:  # a node may be the first of its cluster to start
        try:
            asyncio.run(answered())
        except BusError as error:
            pidfiles.local_holder(hub, "supervisor")  # names the cause, if the hub is in another container
            not_serving.explain_to_up(hub, error)
            raise
    pids = {name: pidfiles.holder(hub, name) for name in ("server", "coordinator", "supervisor")}
    step = (
        "`natsbus install` connects your agents, and `natsbus web` opens the console."
        if identity.private and not identity.websocket
        else "Add a machine with `natsbus invite NAME`."
    )
    if (default := next(iter(known_sites(settings)))) != identity.site:
        step = (
            f"This is a separate site. Agents here use {default}, whose hub is elsewhere. "
            f"If you meant that one, run `natsbus sites {identity.site} --forget`, and `natsbus up` there."
        )
    install = running_install(hub)
    if install and install.is_newer():
        step = f"The hub runs natsbus {install.version}, which is newer than this command: upgrade this one."
    version = install.version if install else ""
    return Running(
        url=identity.url,
        site=identity.site,
        pids=pids,
        listening=join_address(identity.host, identity.port) if identity.host in EVERYWHERE else "",
        version=version,
        websocket=identity.websocket and f"wss://{identity.websocket}",
        next=step,
    )


@command("down", "The hub", "down")
def down(session: Session) -> Stopped:
    """Stop this machine's hub. Its rooms stay on disk."""
    from natsbus.hub.layout import Hub
    from natsbus.hub.process import launch

    hub = Hub(session.settings.home)
    stopped = launch.stop(hub)
    if not (stopped or (hub.folder / "hub.json").exists()):
        return Stopped(False, next="This machine has no hub.")
    again = "" if session.settings.url else " `natsbus up` starts it."
    return Stopped(stopped, next=f"The hub {'has stopped' if stopped else 'was not running'}.{again}")


@command("coordinator", "The hub", "coordinator")
def coordinator(session: Session) -> None:
    """Run a coordinator alone: as a standby, or on a NATS of your own (NATSBUS_URL)."""
    from natsbus.hub.process.daemons import run_coordinator

    run_coordinator(session.settings, standalone=True)
