"""A site's metrics for Prometheus. They hold counts only: no text, and no name of a room or an agent."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

import structlog
from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from natsbus import __version__
from natsbus.coordinator.gate.access import HANDLERS, Call, now
from natsbus.coordinator.replies.needs import room_needs
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.service.micro import LATENCY_BOUNDS, REQUESTS
from natsbus.coordinator.storage.jetstream import STREAM
from natsbus.coordinator.supervision import service
from natsbus.hub.auth.roster import RosterStore
from natsbus.hub.layout import Hub, split_address
from natsbus.hub.links.status import link_statuses
from natsbus.protocol.ops.person import Needs
from natsbus.protocol.wire import Request

SCRAPE_SECONDS = 10
RETRY_SECONDS = 2

log = structlog.get_logger()

SERVING: dict[str, RoomRegistry] = {}  # by site, while this process holds its lease


@service
async def offer_metrics(rooms: RoomRegistry) -> None:
    """Let the HTTP endpoint, which outlasts a term, find the rooms."""
    SERVING[rooms.site] = rooms
    try:
        await asyncio.Future()
    finally:
        if SERVING.get(rooms.site) is rooms:
            del SERVING[rooms.site]


class _Families:
    def __init__(self, families: Iterable[Metric]) -> None:
        self.collect = lambda: families


async def text(call: Call) -> str:
    """Where the caller may not see all of the site, it gets only what can be counted in its own rooms."""
    if call.has_whole_site:
        families = await collect(call.rooms)
    else:
        families = [*_process(serving=True), *_rooms(call), *await _backlog(call), *await _roster(call)]
    return generate_latest(_Families(families)).decode()


async def serve_http(site: str, address: str) -> None:
    """Answer scrapes until cancelled, also on standby. A taken port never keeps the coordinator from work."""
    loop = asyncio.get_running_loop()

    class Scrape:
        def collect(self) -> list[Metric]:  # in the HTTP server's thread
            return asyncio.run_coroutine_threadsafe(collect(SERVING.get(site)), loop).result(SCRAPE_SECONDS)

    registry = CollectorRegistry()
    registry.register(Scrape())
    host, port = split_address(address)
    logged = False
    while True:
        try:
            # This looks up the host's name, which can take many seconds. The server ends with the process.
            await asyncio.to_thread(start_http_server, port, host, registry)
            return
        except OSError as error:
            if not logged:
                log.error("cannot serve metrics", address=address, why=error.strerror)
            logged = True
        await asyncio.sleep(RETRY_SECONDS)


async def collect(rooms: RoomRegistry | None) -> list[Metric]:
    """Without rooms, the metrics of a coordinator that is not serving."""
    families = _process(serving=bool(rooms))
    if rooms:
        call = Call.internal(rooms, Needs())
        families += [*_requests(rooms.site), *_rooms(call), *await _stored(rooms), *await _backlog(call)]
        families += await _roster(Call(rooms, Request("metrics"), Needs(), rooms.site, "metrics"))
    return families


def _process(*, serving: bool) -> list[Metric]:
    return [
        _gauges("natsbus_build_info", "The coordinator's version.", "version", {__version__: 1}),
        GaugeMetricFamily("natsbus_serving", "Whether this coordinator serves the site.", int(serving)),
    ]


def _gauges(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in sorted(values.items()):
        family.add_metric([key], value)
    return family


def _tally(values: Iterable[str], always: str) -> dict[str, int]:
    """Count values. Those in `always` appear at zero too, so that a query over them is never empty."""
    return dict.fromkeys(always.split(), 0) | Counter(values)


def _requests(site: str) -> Iterator[Metric]:
    requests = CounterMetricFamily("natsbus_requests", "Requests answered.", labels=["verb", "outcome"])
    latency = HistogramMetricFamily(
        "natsbus_request_seconds", "Time to answer a request that does not wait.", labels=["verb"]
    )
    for (of_site, verb), counts in sorted(REQUESTS.items()):
        if of_site != site:
            continue
        for outcome, number in counts.by_outcome.items():
            requests.add_metric([verb, outcome], number)
        if not HANDLERS[verb].op.waits:
            bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
            totals = accumulate(counts.by_latency[index] for index in range(len(bounds)))
            latency.add_metric([verb], list(zip(bounds, totals, strict=True)), counts.seconds)
    yield requests
    yield latency


def _rooms(call: Call) -> Iterator[Metric]:
    states = _tally((access.room.state for access in call.visible_rooms()), "open paused closed archived")
    yield _gauges("natsbus_rooms", "Rooms.", "state", states)
    seats = [(name, seat) for access in call.unended_rooms() for name, seat in access.seats.items()]
    order = ("offline", "stale", "live", "waiting")  # an agent in several rooms counts once, at its best
    judged = (((seat.machine, name), seat.presence()) for name, seat in seats)
    agents = dict(sorted(judged, key=lambda item: order.index(item[1])))
    presence = _tally(agents.values(), " ".join(order))
    yield _gauges("natsbus_agents", "Agents in rooms that have not ended.", "presence", presence)
    unread = sum(seat.cursor.unread for _, seat in seats)
    yield GaugeMetricFamily("natsbus_unread_entries", "Entries that members have yet to confirm.", unread)


async def _backlog(call: Call) -> list[Metric]:
    """How long mail has waited, and what waits for the person."""
    oldest = 0.0
    for access in call.unended_rooms():
        behind = [name for name, seat in access.seats.items() if seat.cursor.unread]
        if behind:
            slowest = min(behind, key=lambda name: access.seats[name].cursor.seq)
            if entry := await access.first_unread(slowest):
                oldest = max(oldest, (now() - entry.at).total_seconds())
    needs = sum([len(await room_needs(access, now(), everyones=True)) for access in call.unended_rooms()])
    return [
        GaugeMetricFamily("natsbus_oldest_unread_seconds", "Age of the oldest unconfirmed entry.", oldest),
        GaugeMetricFamily("natsbus_needs", "Things that wait for the person.", needs),
    ]


async def _stored(rooms: RoomRegistry) -> list[Metric]:
    state = (await rooms.store.api(f"STREAM.INFO.{STREAM}"))["state"]
    failing = len(rooms.health.failing_jobs())
    families: list[Metric] = [
        GaugeMetricFamily("natsbus_log_bytes", "Size of the rooms' logs.", state["bytes"]),
        GaugeMetricFamily("natsbus_consumers", "JetStream consumers.", state["consumer_count"]),
        GaugeMetricFamily("natsbus_failing_jobs", "Background jobs that keep failing.", failing),
        GaugeMetricFamily("natsbus_damaged", "Damage found in the store.", len(rooms.health.damage)),
    ]
    if rooms.disk:
        free = shutil.disk_usage(rooms.disk).free
        families.append(GaugeMetricFamily("natsbus_disk_free_bytes", "Free space for the store.", free))
    return families


async def _roster(call: Call) -> list[Metric]:
    if call.settings.url:  # another server's users and links are not ours to know
        return []
    roster = await RosterStore(Hub(call.settings.home), call.rooms.store).read()
    machines = (grant.state(now()) for grant in roster.machines.values() if not grant.hub)
    links = {link.site: int(link.state == "up") for link in await link_statuses(call, roster)}
    return [
        _gauges(
            "natsbus_machines", "Machines other than hubs.", "state", _tally(machines, "enrolled invited")
        ),
        _gauges("natsbus_link_up", "Whether a linked site answers.", "site", links),
    ]
