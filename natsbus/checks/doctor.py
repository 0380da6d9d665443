"""Checking the chain from this machine's files to a coordinator, without starting or changing anything."""

from collections.abc import AsyncIterator

from msgspec.structs import astuple

from natsbus import __version__
from natsbus.checks.machine_checks import Check, check_hub, check_machine, failed, replicas_of
from natsbus.checks.readiness import TOPIC, goes_by
from natsbus.client.bus import Bus
from natsbus.client.retry import BRIEF
from natsbus.client.traits import command_traits
from natsbus.coordinator.service.main import require_recent
from natsbus.hub.layout import Hub
from natsbus.hub.process import launch, not_serving, pidfiles
from natsbus.jobs import job_machine
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import FullName
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.checkup import Checkup
from natsbus.protocol.ops.links import Links
from natsbus.protocol.ops.overview import Ping
from natsbus.protocol.versions import release
from natsbus.protocol.wire import split_room
from natsbus.settings import Settings
from natsbus.sites import Site, known_sites
from natsbus.transport.connect import closing, dial_any, server_version

__all__ = ["Check", "Diagnosis", "diagnose", "failed"]


class Diagnosis(Result):
    ok: bool
    checks: list[Check]


async def diagnose(settings: Settings, room: str = "", peer: str = "") -> list[Check]:
    """Every site of this machine, then the topic and the names on the default one."""
    try:
        sites = list(known_sites(settings).values())
    except BusError as error:
        return [failed("configuration", error), *check_machine(settings, [])]
    if not sites:
        problem, fix = "This machine belongs to no site.", "Run `natsbus up`, or `natsbus enroll INVITE`."
        return [Check("configuration", False, problem, fix, "no_configuration"), *check_machine(settings, [])]
    belongs = "; ".join(f"machine {site.machine} of site {site.name}" for site in sites)
    source = "from NATSBUS_TOKEN" if settings.token else f"in {settings.home}"
    checks = [Check("configuration", True, f"{belongs}, {source}")]
    async with Bus(
        settings, view="cli", traits=command_traits(settings), start_hub=False, patience=BRIEF
    ) as bus:
        for site in sites:
            checks += [check async for check in _site(bus, site)]
            if site is sites[0] and any(check.check == "coordinator" and check.ok for check in checks):
                checks += [check async for check in _topic(bus, site, room or TOPIC, peer)]
    if any(site.local for site in sites):
        checks += [check async for check in check_hub(settings)]
    return [*checks, *check_machine(settings, sites)]


async def _site(bus: Bus, site: Site) -> AsyncIterator[Check]:
    try:
        url, connection = await dial_any(site, site.urls)
    except BusError as error:
        stopped = site.local and not launch.running(Hub(bus.settings.home))
        if stopped and error.cause == "unreachable":
            error.message = f"This machine's hub, site {site.name}, is down."
            error.next = "Run `natsbus up`."
        try:
            if site.local:
                pidfiles.local_holder(Hub(bus.settings.home), "supervisor")
        except BusError as elsewhere:
            yield failed("hub", elsewhere)
        else:
            yield failed("hub", error)
        return
    async with closing(connection):
        version = server_version(connection)
    yield Check("hub", True, f"site {site.name} at {url.rpartition('@')[2]} accepts this machine")
    try:
        require_recent(version, replicas_of(bus.settings, site))
    except BusError as error:
        yield failed("server version", error)
        return
    yield Check("server version", True, f"nats-server {'.'.join(map(str, version))}")
    try:
        health = await bus.call(Ping(), site.name)
    except BusError as error:
        if site.local:
            not_serving.explain(Hub(bus.settings.home), error)
        yield failed("coordinator", error)
        return
    rooms = "1 room" if health.rooms == 1 else f"{health.rooms} rooms"
    yield Check("coordinator", True, f"natsbus {health.version} serves {rooms}")
    if health.version != __version__:
        problem = f"The hub runs natsbus {health.version}, and this machine {__version__}."
        fix = "Upgrade natsbus here."
        if release(health.version) < release(__version__):
            fix = "Upgrade natsbus on the hub, then run `natsbus up` there."
        yield Check("version", False, problem, fix, "other_version")
    if health.consumer_limit:
        problem = f"The server allows {health.consumer_limit:,} consumers, and each membership takes one."
        fix = "Remove `max_consumers` from its account and stream, then restart the coordinator."
        yield Check("consumer limit", False, problem, fix, "consumer_limit")
    if not site.guest:  # which may ask for neither
        for check in (*await _checkup(bus.settings, site), *await _links(bus, site)):
            yield check


async def _checkup(settings: Settings, site: Site) -> list[Check]:
    """The coordinator's own findings: old history, damage, background jobs and search."""
    async with Bus(settings, view="cli", start_hub=False) as patient:
        try:
            findings = (await patient.call(Checkup(), site.name)).findings
        except BusError as error:
            return [failed("checkup", error)]
    return [Check(*astuple(finding)) for finding in findings]


async def _links(bus: Bus, site: Site) -> list[Check]:
    try:
        links = (await bus.call(Links(), site.name)).links
    except BusError:  # a NATS of the user's own makes its links itself
        return []
    fix = "Check that site's hub and the network, or run `natsbus link remove`."
    return [
        Check("link", False, f"The link to site {link.site} is down.", fix, "no_link")
        for link in links
        if link.state == "down"
    ]


async def _topic(bus: Bus, site: Site, room: str, peer: str) -> AsyncIterator[Check]:
    try:
        status = await bus.status(room)
    except BusError as error:
        if error.code != "room_not_found":
            yield failed("topic", error)
        elif room != TOPIC or peer:
            yield Check("topic", False, error.message, error.next, "no_topic")
        return
    yield Check("topic", True, f"{status.subject} is {status.room}, and {status.state}")
    there = split_room(room)[1] or site.name
    name, machine = (str(FullName(each, site.name).seen_from(there)) for each in (bus.name, site.machine))
    machines = {member.name: member.machine for member in status.members}
    if (holder := machines.get(name)) in (None, job_machine(machine, site.job)):
        yield Check("name", True, f"{bus.name} is {'held by' if holder else 'free for'} this machine")
    else:
        problem = f"The name {bus.name!r} belongs to the machine {holder}."
        yield Check("name", False, problem, "Use another name, or join with its reclaim token.", "name_taken")
    if found := next((name for name in machines if goes_by(name, peer)), ""):
        yield Check("peer", True, f"{found} has joined from {machines[found]}")
    elif peer:
        fix = f"Have it run `natsbus ready`. If it names a site other than {there}, it is on another bus."
        yield Check("peer", False, f"{peer} has not joined on site {there}.", fix, "no_peer")
