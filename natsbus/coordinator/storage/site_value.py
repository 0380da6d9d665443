"""The one message in the log that belongs to no room: what the site must remember of itself.

Its subject lies among the rooms', so that an earlier release reads it, meets its format and stops.
"""

import msgspec

from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import SITE_SUBJECT, STREAM
from natsbus.coordinator.storage.records import SiteValue, decode_unless_damaged


async def load(store: Store) -> SiteValue | None:
    message = await store.last(STREAM, SITE_SUBJECT)
    return decode_unless_damaged(message.data, SiteValue) if message else None


async def save(store: Store, value: SiteValue) -> None:
    await store.write(SITE_SUBJECT, msgspec.json.encode(value), replace=True)
