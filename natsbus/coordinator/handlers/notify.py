"""Notifications. Importing this module also starts their service with each coordinator."""

from natsbus.coordinator.gate.access import Call, handler
from natsbus.coordinator.notify import service as _service  # noqa: F401
from natsbus.coordinator.notify.sender import urls_in
from natsbus.protocol.names import digest
from natsbus.protocol.ops.notify import CheckNotify, NotifyChecked


@handler
async def check_notify(call: Call, op: CheckNotify) -> NotifyChecked:
    if op.digest == digest(*urls_in(call.settings.notify)):
        return NotifyChecked(True, next="The hub sends each need there once it has stood for a minute.")
    step = "The hub was started with other URLs or none. Restart it: `natsbus down`, then `natsbus up`."
    return NotifyChecked(False, next=step)
