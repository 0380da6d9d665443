"""Notifications. Importing this module also starts their service with each coordinator."""

from natsbus.coordinator.gate.access import Call, handler
from natsbus.coordinator.notify.sender import destinations, labels
from natsbus.coordinator.notify.service import try_destinations
from natsbus.protocol.names import digest
from natsbus.protocol.ops.notify import CheckNotify, NotifyChecked
from natsbus.protocol.text import some_of


@handler
async def check_notify(call: Call, op: CheckNotify) -> NotifyChecked:
    urls = destinations(call.settings.notify)
    same = op.digest == digest(*urls)
    step = "The hub was started with other URLs or none. Restart it: `natsbus down`, then `natsbus up`."
    if same or op.send:
        step = "The hub sends each need there once it has stood for a minute."
        if unknown := sorted({person for person, _ in urls if person} - call.people.names):
            step += f" It has no person called {some_of(unknown)}: `natsbus machines` shows their names."
    failures = await try_destinations(call) if op.send else []
    return NotifyChecked(same, tuple(labels(urls)), tuple(failures), next=step)
