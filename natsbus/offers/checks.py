"""What `doctor` finds out about this machine's offers."""

import asyncio
from time import monotonic

from natsbus.checks.doctor import Check, failed
from natsbus.client.bus import Bus
from natsbus.client.retry import BRIEF
from natsbus.offers import declared, launch, offering
from natsbus.offers.declared import Offer
from natsbus.offers.offering import OfferRow
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.settings import Settings

START_SECONDS = 8  # for a process that this very command has started again


async def check_offers(settings: Settings) -> list[Check]:
    """It starts no host, so a lost login shows only once runs have failed."""
    checks, offers = [], []
    for file in launch.declared_files(settings.home):
        try:
            offers.append(declared.load(file))
        except BusError as error:
            checks.append(failed("offer", error))
    if offers:
        rows = await _settled_rows(settings)
        checks += [_check(settings, offer, rows[offer.name]) for offer in offers if offer.name in rows]
    return checks


async def _settled_rows(settings: Settings) -> dict[str, OfferRow]:
    deadline = monotonic() + START_SECONDS
    async with Bus(settings, view="cli", start_hub=False, patience=BRIEF) as bus:
        while True:
            rows = await offering.rows(bus)
            is_up = launch.is_served(settings.home) and all(row.state != "offline" for row in rows)
            if is_up or monotonic() > deadline:
                return {row.name: row for row in rows}
            await asyncio.sleep(0.1)


def _check(settings: Settings, offer: Offer, row: OfferRow) -> Check:
    title = f"offer {offer.name}"
    try:
        offer.check()
    except BusError as error:
        return Check(title, False, error.message, f"{error.next} Then make the offer again.", "broken_offer")
    if row.paused:
        why = "its runs kept failing" if row.paused == "failures" else "its budget of runs is spent"
        fix = f"See `natsbus runs`, then run {Hints('cli', offer.name)('offer', resume=True)}."
        return Check(title, False, f"It is paused, since {why}.", fix, "paused_offer")
    if row.state in ("offline", "unknown") or not launch.is_served(settings.home):
        fix = f"See {launch.log_of(settings.home)}."
        return Check(title, False, "It is not listed as running.", fix, "offline_offer")
    what = row.host or row.command
    return Check(title, True, f"{what} in {row.folder} is {row.state}, after {row.runs_today} runs today")
