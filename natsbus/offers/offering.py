"""Making, listing and withdrawing this machine's offers."""

import asyncio
import shlex
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from filelock import Timeout
from msgspec import Struct
from msgspec.structs import replace

from natsbus.client.bus import Bus
from natsbus.offers import declared, launch
from natsbus.offers.declared import Offer
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.agents import Agent, Agents, Unlist
from natsbus.protocol.ops.runs import Resume
from natsbus.protocol.text import some_of
from natsbus.rules.names import member_name
from natsbus.runners.run_limits import RunLimits
from natsbus.sites import known_sites, refuse_token

START_SECONDS = 60
STOP_SECONDS = 15


class OfferRow(Struct, kw_only=True):
    name: str
    state: str  # in the directory, or `unknown` while its site does not answer
    host: str
    model: str
    command: str
    folder: str
    write: bool
    jobs: int
    runs: int  # its budget for a day
    runs_today: int
    paused: str  # `failures` or `budget`
    about: str


class OfferList(Result):
    offers: list[OfferRow]


async def make(bus: Bus, offer: Offer) -> Offer:
    """Declare an offer, or change the one of its name, and return once it is listed."""
    refuse_token(bus.settings)
    offer.check()
    home, site = bus.settings.home, await bus.site()
    if site.guest:
        raise BusError(
            "forbidden", "A guest's agents cannot be listed.", "Use `natsbus run ROOM` in its place."
        )
    offer = replace(offer, site=site.name)
    try:
        offer = await _take_name(bus, offer, offer.name or await declared.default_name(offer.host))
    except BusError as error:
        if offer.name or error.code != "name_taken":
            raise
        offer = await _take_name(bus, offer, f"{await declared.default_name(offer.host)}-{site.machine}")
    declared.save(home, offer)
    with suppress(BusError):  # whoever offers it anew has mended what failed
        await bus.call(Resume(offer.name))
    if not launch.is_served(home, tell=b"\n"):
        launch.start(home)
    deadline = monotonic() + START_SECONDS
    while not (_is_running(bus, offer.name) and await _is_listed(bus, offer)):
        if monotonic() > deadline:
            problem = f"{offer.name} is declared, but the process that serves it has not started."
            raise BusError("unavailable", problem, f"See {launch.log_of(home)}.", cause="fault")
        await asyncio.sleep(0.05)
    return offer


async def _take_name(bus: Bus, offer: Offer, written: str) -> Offer:
    name = member_name(written)
    earlier = _find(bus, name)
    if earlier and (earlier.folder, earlier.site) != (offer.folder, offer.site):
        fix = f"Give this one another NAME, or first run `natsbus offer {earlier.name} --stop`."
        raise BusError("conflict", f"{earlier.name} offers {earlier.folder} already.", fix)
    if earlier:
        return replace(offer, name=earlier.name)
    listed = await _listing(bus, name)
    if listed and listed.state != "offline" and listed.runner != "offer":
        raise BusError("name_taken", f"A running agent is called {name}.", "Give the offer another NAME.")
    await bus.named(name).announce("standby", runner="offer")
    return replace(offer, name=name)


async def _is_listed(bus: Bus, offer: Offer) -> bool:
    listed = await _listing(bus, offer.name)
    return bool(listed and listed.host and listed.state != "offline")


async def _listing(bus: Bus, name: str) -> Agent | None:
    return (await _own_listings(bus, "")).get(name)


async def _own_listings(bus: Bus, site: str) -> dict[str, Agent]:
    machine = known_sites(bus.settings).get(site, await bus.site()).machine
    rows: list[Agent] = []
    while True:
        page = await bus.call(Agents(skip=len(rows)), site)
        rows += page.agents
        if not page.more:
            return {row.name: row for row in rows if row.machine == machine}


async def withdraw(bus: Bus, name: str) -> str:
    """Stop an offer's runs and take it out of the directory. Gives what is left to do, if anything."""
    home, offer = bus.settings.home, _find(bus, name)
    if not offer:
        known = some_of(each.name for each in declared.load_all(home))
        problem = f"This machine has no offer called {name!r}. Its offers: {known}."
        fix = "Give its whole name, on the machine that made the offer. `natsbus agents` shows both."
        raise BusError("invalid", problem, fix)
    declared.file_of(home, offer.name).unlink()
    launch.is_served(home, tell=b"\n")
    await _until(lambda: not _is_running(bus, offer.name), STOP_SECONDS)
    if not _is_running(bus, offer.name):
        offer.tidy(home)
    declared.counts_file(home, offer.name).unlink(missing_ok=True)
    try:
        await bus.call(Resume(offer.name), offer.site)
        await bus.call(Unlist(offer.name), offer.site)
    except BusError as error:
        if error.code in ("unavailable", "unconfirmed") and error.cause != "revoked":  # which unlists it
            return f"Once its site answers, free its name with `natsbus unlist {offer.name}`."
    return ""


async def rows(bus: Bus) -> list[OfferRow]:
    home = bus.settings.home
    offers = declared.load_all(home)
    listings: dict[str, dict[str, Agent]] = {}
    for site in {offer.site for offer in offers}:
        with suppress(BusError):
            listings[site] = await _own_listings(bus, site)
    return [_row(bus, offer, listings.get(offer.site)) for offer in offers]


def _row(bus: Bus, offer: Offer, listings: dict[str, Agent] | None) -> OfferRow:
    limits = RunLimits(offer.runs, declared.counts_file(bus.settings.home, offer.name))
    listed = (listings or {}).get(offer.name)
    return OfferRow(
        name=offer.name,
        state="unknown" if listings is None else listed.state if listed else "offline",
        host=offer.host,
        model=offer.model,
        command=printable(shlex.join(offer.command)),
        folder=printable(offer.folder),
        write=offer.write,
        jobs=offer.jobs,
        runs=offer.runs,
        runs_today=limits.runs_today,
        paused=limits.pause.cause if limits.pause else "",
        about=offer.about,
    )


def printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _find(bus: Bus, name: str) -> Offer | None:
    offers = declared.load_all(bus.settings.home)
    return next((offer for offer in offers if offer.name.casefold() == name.strip().casefold()), None)


def _is_running(bus: Bus, name: str) -> bool:
    try:
        with declared.serving_lock(bus.settings.home, name).acquire(blocking=False):
            return False
    except Timeout:
        return True


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = monotonic() + seconds
    while not condition() and monotonic() < deadline:
        await asyncio.sleep(0.02)
