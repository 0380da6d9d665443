"""Trying the notification URLs."""

from collections.abc import Sequence

from natsbus.client.bus import Bus
from natsbus.client.retry import BRIEF
from natsbus.coordinator.notify.sender import SEND_SECONDS, destinations, labels, send_test
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.notify import CheckNotify, NotifyChecked
from natsbus.settings import Settings

NO_HUB = "No hub could be asked, so this shell sent the test. Start the hub, and run this again."


class Tested(Result):
    sent_to: list[str]  # the services, by their URLs' schemes, and with any person that `[notify]` names
    hub_uses_them: bool


async def send_test_note(settings: Settings) -> Tested:
    """The hub sends it, since it may lack this shell's CAs and proxy. URLs that it lacks are tried here."""
    urls = destinations(settings.notify)
    async with Bus(settings, view="cli", start_hub=False, patience=BRIEF) as bus:
        try:
            hubs = await bus.call(CheckNotify(digest(*urls)))
        except BusError:
            hubs = NotifyChecked(False, next=NO_HUB)
        if hubs.services and (hubs.same or not urls):
            bus.patience = SEND_SECONDS + 10
            tested = await bus.call(CheckNotify(send=True))
            _require_sent(tested.services, tested.failures)
            return Tested(list(tested.services), True, next=tested.next)
    if not urls:
        fix = "On the hub, set NATSBUS_NOTIFY, or `notify` in config.toml, to Apprise URLs."
        raise BusError("invalid", "No notification URL is set.", fix)
    _require_sent(labels(urls), await send_test(urls))
    return Tested(labels(urls), False, next=hubs.next)


def _require_sent(services: Sequence[str], failures: Sequence[str]) -> None:
    if any(failures):
        numbered = enumerate(zip(services, failures, strict=True), 1)
        report = " ".join(f"URL {number} ({name}): {why or 'Sent.'}" for number, (name, why) in numbered)
        raise BusError(
            "unavailable", report, "Mend that, and run `natsbus notify --test` again.", cause="notify"
        )
