"""A result that gave an agent entries, and whether its host's hook shows that it reached the conversation."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from natsbus.client.bus import Bus
from natsbus.protocol.receipts import Receipt


class Returned(NamedTuple):
    bus: Bus  # under the reader's name
    receipt: Receipt
    text: str
    at: float
    confirm: Callable[[], Awaitable[object]]

    def lies_within(self, shown: object) -> bool:
        """A hook after some other call proves nothing, and neither does a result that the host has cut."""
        return _holds(shown, self.text)


def _holds(shown: object, text: str) -> bool:
    """Hosts wrap a result in lists and objects, and some parse it and write it again."""
    if isinstance(shown, str):
        with suppress(ValueError, RecursionError):
            return text in shown or (shown[:1] in ("{", "[") and _holds(json.loads(shown), text))
    if isinstance(shown, dict):
        return _holds(list(shown.values()), text) or shown == json.loads(text)
    return isinstance(shown, list) and any(_holds(item, text) for item in shown)
