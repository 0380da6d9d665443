"""One coordinator serves at a time. Safety does not rest on this: every append is a compare-and-set."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from msgspec import DecodeError, json
from nats import errors
from nats.aio.msg import Msg

from natsbus.coordinator.storage.jetstream import LEASE, Conflict, Store, StoreError, bucket, translated
from natsbus.coordinator.storage.records import FORMAT, LeaseValue
from natsbus.sites import host_name

SECONDS = 6.0
RENEW_EVERY = 2.0
STREAM, SUBJECT = bucket(LEASE, "coordinator")


@dataclass
class Sighting:
    """The revision that a standby saw last, and since when. It outlasts a cluster's election."""

    revision: int = -1
    since: float = 0


class LeaderLease:
    """No clocks are compared: a standby takes over when it has watched the lease stand still."""

    def __init__(
        self, store: Store, holder: str, storage: str = "file", heartbeat: Callable[[], None] = lambda: None
    ) -> None:
        self._store = store
        self._storage = storage
        self._heartbeat = heartbeat
        self.holder = holder
        self._writing = asyncio.Lock()
        self._revision = 0
        self._good_until = 0.0

    @property
    def held(self) -> bool:
        return monotonic() < self._good_until

    async def acquire(self, sighting: Sighting) -> None:
        store = self._store
        await store.ensure_bucket(LEASE, "natsbus: which coordinator is serving", self._storage)
        await store.connection.subscribe(f"natsbus.alive.{self.holder}", cb=self._answer)
        while True:
            self._heartbeat()
            current = await store.last(STREAM, SUBJECT)
            self._revision = current.position if current else 0
            if self._revision != sighting.revision:
                sighting.revision = self._revision
                sighting.since = monotonic()
            value = _decode(current.data) if current else None
            holder = value.holder if value else self.holder
            if holder == self.holder or monotonic() - sighting.since > SECONDS or await self.is_gone(holder):
                with suppress(Conflict):
                    return await self._renew()
            await asyncio.sleep(0.25)

    async def keep(self) -> None:
        """Renews until that fails or comes too late, so that time spent frozen counts in no term."""
        await asyncio.sleep(RENEW_EVERY)
        while self.held:
            await self._renew()
            await asyncio.sleep(RENEW_EVERY)
        raise StoreError("the lease ran out")

    async def release(self) -> None:
        self._good_until = 0
        await self._store.write(SUBJECT, b"", self._revision)

    async def _renew(self) -> None:
        async with self._writing:
            started = monotonic()
            value = LeaseValue(FORMAT, self.holder, host_name(), os.getpid())
            self._revision = await self._store.write(SUBJECT, json.encode(value), self._revision)
            self._good_until = started + SECONDS
            self._heartbeat()

    async def is_gone(self, holder: str) -> bool:
        """Whether its connection has ended, or its node has left the majority. Either way it cannot write."""
        with translated():
            try:
                await self._store.connection.request(f"natsbus.alive.{holder}", timeout=0.25)
            except errors.Error as error:
                return isinstance(error, errors.NoRespondersError)
        return False

    async def _answer(self, message: Msg) -> None:
        await self._store.connection.publish(message.reply)


def _decode(data: bytes) -> LeaseValue | None:
    """None for a lease that was released, or is damaged."""
    try:
        return json.decode(data, type=LeaseValue)
    except (DecodeError, UnicodeError):
        return None
