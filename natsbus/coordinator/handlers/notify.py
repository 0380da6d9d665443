"""Notifications. Importing this module also starts their service with each coordinator."""

from natsbus.coordinator.gate.access import Call, handler
from natsbus.coordinator.notify import service as _service  # noqa: F401
from natsbus.coordinator.notify.sender import destinations
from natsbus.protocol.names import digest
from natsbus.protocol.ops.notify import CheckNotify, NotifyChecked
from natsbus.protocol.text import some_of


@handler
async def check_notify(call: Call, op: CheckNotify) -> NotifyChecked:
    urls = destinations(call.settings.notify)
    if op.digest == digest(*urls):
        step = "The hub sends each need there once it has stood for a minute."
        if unknown := sorted({person for person, _ in urls if person} - call.people.names):
            step += f" It has no person called {some_of(unknown)}: `natsbus machines` shows their names."
        return NotifyChecked(True, next=step)
    step = "The hub was started with other URLs or none. Restart it: `natsbus down`, then `natsbus up`."
    return NotifyChecked(False, next=step)
