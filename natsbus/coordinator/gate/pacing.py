"""Comparing claims in slices, so that no number of requests can keep the coordinator from its lease."""

import asyncio
from collections.abc import Hashable, Iterator
from itertools import count
from time import monotonic
from weakref import WeakValueDictionary

from natsbus.coordinator.gate.call import Call
from natsbus.protocol.errors import BusError

SLICE = 0.002  # seconds
LONGEST = 10  # seconds for one request, which is refused before its caller would give up
CHEAP_SLICES = 2  # work that ends within these is never refused: if it is late, the hub stalled

_locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()


def site_lock(call: Call, *purpose: str) -> asyncio.Lock:
    """The site's one lock for a purpose. It lasts while some request holds or awaits it."""
    return _locks.setdefault((call.rooms, *purpose), asyncio.Lock())


async def paced(call: Call, steps: Iterator[None]) -> None:
    """Take all the steps. One slice runs in each turn of the loop, and the site's requests take turns."""
    turn = site_lock(call, "slice")
    for slices in count(1):
        async with turn:
            if call.waiter.ended:
                raise BusError("unavailable", "The request's caller has gone.", "Try again.")
            until = monotonic() + SLICE
            try:
                if all(monotonic() < until for _ in steps):
                    return
            finally:
                await asyncio.sleep(0)
        if slices > CHEAP_SLICES and monotonic() > call.deadline + LONGEST:
            problem = f"Comparing these paths with the claims takes more than {LONGEST} s."
            raise BusError("too_large", problem, "Give fewer at a time, or simpler globs.")
