"""Trying the notification URLs."""

import asyncio

from natsbus.client.bus import Bus
from natsbus.client.retry import BRIEF
from natsbus.coordinator.notify.note import Note
from natsbus.coordinator.notify.sender import Sender, destinations, service_name
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.notify import CheckNotify
from natsbus.settings import Settings

TEST_NOTE = Note("natsbus: a test", "Needs that have stood for a minute will arrive here.")


class Tested(Result):
    sent_to: list[str]  # the services, by their URLs' schemes, and with any person that `[notify]` names
    hub_uses_them: bool


async def send_test_note(settings: Settings) -> Tested:
    urls = destinations(settings.notify)
    if not urls:
        fix = "On the hub, set NATSBUS_NOTIFY, or `notify` in config.toml, to Apprise URLs."
        raise BusError("invalid", "No notification URL is set.", fix)
    names = [service_name(url) + (person and f" for {person}") for person, url in urls]
    outcomes = await asyncio.gather(*(_send(url) for _, url in urls))
    if any(outcomes):
        numbered = enumerate(zip(names, outcomes, strict=True), 1)
        report = " ".join(f"URL {number} ({name}): {why or 'Sent.'}" for number, (name, why) in numbered)
        raise BusError(
            "unavailable", report, "Mend that, and run `natsbus notify --test` again.", cause="notify"
        )
    try:
        async with Bus(settings, view="cli", start_hub=False, patience=BRIEF) as bus:
            checked = await bus.call(CheckNotify(digest(*urls)))
    except BusError:
        return Tested(
            names, False, next="No hub could be asked. One that starts with this setting will use it."
        )
    return Tested(names, checked.same, next=checked.next)


async def _send(url: str) -> str:
    with Sender() as sender:
        return await sender.send(url, TEST_NOTE)
