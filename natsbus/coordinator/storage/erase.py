"""Erasing many messages, at a cost in step with their number and without holding up other rooms.

Each message is erased by a request of its own, since only that surely removes its bytes. A purge leaves them
in any block that also has a live message. On nats-server 2.15 it even keeps a block that it has emptied, if
some earlier deletion was noted there.
"""

import asyncio
from contextlib import aclosing
from time import monotonic
from weakref import WeakKeyDictionary

from natsbus.coordinator.storage import consumer_read
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import STREAM

# While rooms are written to, erasing rests this many times as long as it has worked.
LOG_REST = 4  # an erasure in the log holds the lock that every send needs
OTHER_REST = 1  # one in another stream only shares the disk with them
BUSY_SECONDS = 1  # for which one write to a room makes erasing rest
LOOK_EVERY = 0.05  # seconds between looks for such writes


class Pacer:
    """Lets a store erase one message at a time, so that no other request waits behind more than that one."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._log_end = 0
        self._looked_at = self._written_at = self._rested_at = 0.0

    async def erase(self, store: Store, stream: str, position: int) -> None:
        async with self._turn:
            if self._rested_at > monotonic() and await self._is_busy(store):
                await asyncio.sleep(self._rested_at - monotonic())
            started = monotonic()
            await store.erase(stream, position)
            rest = LOG_REST if stream == STREAM else OTHER_REST
            self._rested_at = monotonic() + rest * (monotonic() - started)

    async def _is_busy(self, store: Store) -> bool:
        """Whether the log has grown lately. Growth since a look that was long ago does not count."""
        now = monotonic()
        if now > self._looked_at + LOOK_EVERY:
            end = (await store.state(STREAM))["last_seq"]
            if end != self._log_end and now < self._looked_at + BUSY_SECONDS:
                self._written_at = now
            self._log_end, self._looked_at = end, now
        return now < self._written_at + BUSY_SECONDS


_pacers: WeakKeyDictionary[Store, Pacer] = WeakKeyDictionary()


async def erase_all(store: Store, stream: str, subject: str, before: int | None = None) -> None:
    """Erase a subject's messages, or those before a position, the oldest first."""
    pacer = _pacers.setdefault(store, Pacer())
    for position in await _positions(store, stream, subject):
        if before is None or position < before:
            await pacer.erase(store, stream, position)


async def _positions(store: Store, stream: str, subject: str) -> list[int]:
    """Where a subject's messages are. A single server can tell that without sending their data."""
    last = await store.last(stream, subject) if store.replicas == 1 else None
    if last and (reader := await store.create_reader(stream, subject, 1, headers_only=True)):
        messages = consumer_read.consume(
            store.connection, store.reading(stream), stream, reader, last.position, 256
        )
    else:
        messages = store.read(stream, subject)
    async with aclosing(messages):
        return [message.position async for message in messages]
