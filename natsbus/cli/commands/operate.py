"""Backups, and the way in for the `nats` CLI."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.declare import command
from natsbus.cli.session import Session
from natsbus.files import write_private
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.machines import Metrics
from natsbus.protocol.wire import inbox_prefix, token

File = Annotated[Path, Argument(metavar="FILE", help="The backup.")]
Damaged = Annotated[bool, Option("--damaged", help="Go on although records of the log are missing.")]


class Context(Result):
    url: str
    creds: str
    ca: str
    file: str


class BackedUp(Result):
    file: str
    site: str
    bytes: int
    rooms: int
    records: int


class Restored(Result):
    site: str
    made_at: datetime
    url: str
    replaced: str  # the folder that keeps what was here before
    admitted: list[str]  # the machines and sites that may connect


@command("context", "The hub", "context")
def context(
    session: Session, label: Annotated[str, Argument(metavar="NAME", help="The context's name.")] = "natsbus"
) -> Context:
    """Write a context for the `nats` CLI. It has an administrator's rights."""
    from natsbus.hub.layout import Hub
    from natsbus.hub.process import launch
    from natsbus.sites import known_sites, without_password

    settings, label = session.settings, token(label, "context")
    sites, hub = known_sites(settings), Hub(settings.home)
    if not settings.url and (hub.identity() or not sites):
        launch.ensure(settings)
    site = next(iter(sites.values())) if settings.url else hub.site_as("store")
    paths = {
        name: path and str(Path(path).absolute()) for name, path in (("creds", site.creds), ("ca", site.ca))
    }
    fields = {"url": ",".join(site.urls), **paths}
    if settings.url:  # the only inbox that config/own-nats.conf lets the coordinator's user have
        fields["inbox_prefix"] = f"{inbox_prefix(site.name, '_coordinator')}.cli"
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "nats" / "context"
    text = msgspec.json.encode({"description": f"natsbus site {site.name}", **fields})
    file = write_private(folder / f"{label}.json", msgspec.json.format(text))
    return Context(
        url=",".join(map(without_password, site.urls)),
        **paths,
        file=str(file),
        next=f"Try `nats --context {label} consumer report natsbus_log`.",
    )


@command("metrics", "The hub", "metrics")
async def metrics(session: Session) -> Result | None:
    """Print the site's metrics in Prometheus' text format."""
    result = await session.call(Metrics())
    if session.as_json:
        return result
    output.write(result.text)
    return None


@command("backup", "The hub", "backup site.backup", asks=True)
async def backup(
    session: Session,
    file: File,
    move: Annotated[
        bool, Option("--move", help="Stop serving here first, so that nothing is left behind.")
    ] = False,
    damaged: Damaged = False,
) -> BackedUp:
    """Save the site's rooms, cursors, enrolments and keys to one file, while it runs."""
    from natsbus.coordinator.transfer.progress import Progress
    from natsbus.hub.backup.archive import back_up, back_up_to_move
    from natsbus.protocol.ops.overview import Ping
    from natsbus.sites import known_sites

    file = file.expanduser().absolute()
    if not file.parent.is_dir() or (file.exists() and not file.is_file()):
        raise BusError(
            "invalid", f"{file} cannot be written as a file.", "Name a file in a folder that exists."
        )
    if file.exists():
        session.confirm(f"replace {file}")
    if not known_sites(session.settings):
        await session.call(Ping())
    save = back_up_to_move if move else back_up
    manifest = await save(session.settings, file, Progress(output.note), damaged=damaged)
    assert manifest.contents
    records = manifest.contents.records
    step = "Keep it secret: it holds the site's keys. `natsbus restore FILE` brings it back."
    if move:
        step += " This hub serves no more, unless you run `natsbus up --resume`."
    return BackedUp(
        str(file), manifest.site, file.stat().st_size, len(records), sum(records.values()), next=step
    )


@command("restore", "The hub", "restore site.backup --listen 0.0.0.0:14222", asks=True)
async def restore(
    session: Session,
    file: File,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where to listen; else as before.")] = "",
    cluster: Annotated[
        list[str] | None, Option(metavar="A,B,C", help="Be one of these nodes. Run it on each, in order.")
    ] = None,
    node: Annotated[str, Option(metavar="HOST:PORT", help="Which of them, where that is unclear.")] = "",
    damaged: Damaged = False,
) -> Restored:
    """Make this machine the hub of the site in a backup, or one node of a cluster for it."""
    from natsbus.coordinator.transfer.progress import Progress
    from natsbus.hub.auth import roster
    from natsbus.hub.backup.archive import opened
    from natsbus.hub.backup.loading import Backup
    from natsbus.hub.backup.restore import LOG, Restoration
    from natsbus.hub.layout import Hub, split_address
    from natsbus.hub.nodes import node_in
    from natsbus.logs import log_to
    from natsbus.sites import refuse_token

    settings = session.settings
    refuse_token(settings)
    if (cluster and listen) or (node and not cluster) or (settings.url and (cluster or listen)):
        fix = "Give --listen for one hub, or --cluster and perhaps --node, or neither with NATSBUS_URL."
        raise BusError("invalid", "Those options do not go together.", fix)
    if listen:
        split_address(listen)
    settings.listen = listen or settings.listen
    hub = Hub(settings.home)
    this_node = node_in(cluster, node) if cluster else None
    with opened(file.expanduser()) as (archive, manifest):
        work = Restoration(settings, Backup(archive, manifest, Progress(output.note), damaged), output.note)
        if settings.url:
            await work.onto_own_nats()
            return Restored(
                manifest.site, manifest.made_at, "", "", [], next="Now run `natsbus coordinator`."
            )
        if (hub.folder / "hub.json").exists():
            session.confirm(f"replace this machine's hub with the backup of {output.cell(manifest.made_at)}")
        same_site = work.is_same_site(hub.keys / "ca.pem")
        log_to(hub.logs / LOG, settings.log_level)
        aside = await work.as_hub(this_node)
    identity = hub.require()
    if identity.node < len(identity.nodes) - 1:
        step = "Run the same command on the next node. The site serves once the last one is done."
    else:
        settings.site = identity.site
        output.note("The backup is restored. Waiting for its coordinator.")
        await session.bus.ping()
        step = "If the address is new, each machine runs `natsbus sites --url HOST:PORT`."
    admitted = list(roster.load_copy(hub).dialling_in())
    if admitted and not same_site:
        step += (
            f" The backup of {output.cell(manifest.made_at)} admits {', '.join(admitted)}:"
            " revoke or unlink again any that you have shut out since."
        )
    return Restored(
        site=identity.site,
        made_at=manifest.made_at,
        url=identity.url,
        replaced=str(aside or ""),
        admitted=admitted,
        next=step,
    )
