"""Waking parked requests."""

import asyncio
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Literal

ANYTHING = "*"  # the key that is woken on every change in every room, presence too


def mail_key(machine: str, name: str) -> Hashable:
    """The key that is woken when something may await an agent in any of its rooms."""
    return "*", machine, name


def party_key(party: str) -> Hashable:
    """The key that is woken on every change in a room that has this party in its audience."""
    return "party", party


class Waiter:
    """One parked request."""

    def __init__(self) -> None:
        self.ended: Literal["", "superseded", "abandoned"] = ""
        self._woken = False
        self._future: asyncio.Future[None] | None = None

    def wake(self) -> None:
        self._woken = True
        self._release()

    def end(self, why: Literal["superseded", "abandoned"]) -> None:
        self.ended = self.ended or why
        self.wake()

    async def sleep(self, until: float) -> bool:
        """Sleep until woken or until a monotonic time, and say which. A wake before this call counts."""
        if not self._woken and (seconds := until - monotonic()) > 0:
            loop = asyncio.get_running_loop()
            self._future = loop.create_future()
            timer = loop.call_later(seconds, self._release)
            try:
                await self._future
            finally:
                timer.cancel()
        woken = self._woken
        self._woken = False
        return woken

    def _release(self) -> None:
        if self._future and not self._future.done():
            self._future.set_result(None)


class Wakeups:
    """Waiters by what they wait for: a room's id, a key from above, or ANYTHING. A seat wakes its own."""

    def __init__(self) -> None:
        self._waiters: dict[Hashable, set[Waiter]] = {}

    @contextmanager
    def listening(self, waiter: Waiter, key: Hashable) -> Iterator[None]:
        waiters = self._waiters.setdefault(key, set())
        waiters.add(waiter)
        try:
            yield
        finally:
            waiters.discard(waiter)
            if not waiters and self._waiters.get(key) is waiters:
                del self._waiters[key]

    def supersede(self, key: Hashable) -> None:
        for waiter in self._waiters.get(key, ()):
            waiter.end("superseded")

    def wake(self, *keys: Hashable) -> None:
        for key in keys:
            for waiter in self._waiters.get(key, ()):
                waiter.wake()
