"""Following one room or all of them, as the person: no cursor moves and nobody is present."""

import asyncio
from collections.abc import AsyncIterator

from msgspec import Struct

from natsbus.client.bus import Bus
from natsbus.client.retry import BRIEF
from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.overview import Ping
from natsbus.protocol.ops.person import Changes, Need, RoomNews
from natsbus.protocol.seqs import before_last
from natsbus.settings import Settings
from natsbus.sites import known_sites
from natsbus.workflows.export import pages
from natsbus.workflows.poll import PASSING

LOOK = 5.0  # seconds in one wait: a call reports an outage only once its time is up


class Event(Struct, tag_field="event", tag=str.lower):
    pass


class Said(Event):
    room: str
    entry: Entry


class Needed(Event):
    room: str
    need: Need


class Settled(Event):
    room: str
    need: Need


class Connected(Event):
    pass


class Disconnected(Event):
    reason: str


async def onlooker(settings: Settings) -> Bus:
    """A bus with no name, which is nobody's presence. It starts the hub now, but never undoes a `down`."""
    async with Bus(settings, view="cli") as starter:
        await starter.call(Ping())
    bus = Bus(settings, view="cli", start_hub=False, patience=BRIEF)
    return bus.named("")


async def events(bus: Bus, room: str = "", last: int = 0) -> AsyncIterator[Event]:
    """Follow one room, or all rooms of every site that `needs` lists.

    `last` is how many earlier entries to show from each room that exists at the start.
    """
    others = [] if room else list(known_sites(bus.settings).values())[1:]
    sites = ["", *(site.name for site in others if not site.guest)]
    watches = [aiter(_SiteWatch(bus, site, room, last)) for site in sites]
    coming = {asyncio.ensure_future(anext(watch)): watch for watch in watches}
    try:
        while True:
            done, _ = await asyncio.wait(coming, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                watch = coming.pop(task)
                yield task.result()
                coming[asyncio.ensure_future(anext(watch))] = watch
    finally:
        for task in coming:
            task.cancel()


class _SiteWatch:
    """`site` is "" for the default one. Any other is tried again whatever fails, so it ends no watch."""

    def __init__(self, bus: Bus, site: str, room: str, last: int) -> None:
        self._bus = bus
        self._site = site
        self._room = room
        self._last: int | None = last  # None once the start is over
        self._marks: dict[str, str] = {}
        self._shown: dict[str, int] = {}
        self._needs: dict[str, dict[str, Need]] = {}

    async def __aiter__(self) -> AsyncIterator[Event]:
        connected = True if self._site else None  # only the default site announces the start
        while True:
            try:
                timeout = LOOK if connected and self._last is None else 0
                news = await self._bus.call(Changes(self._room, self._marks, timeout), self._site)
                if not connected:
                    connected = True
                    yield Connected()
                for row in news.changed:
                    async for event in self._follow(row):
                        yield event
                for room in news.gone:
                    del self._marks[room]
                    for need in self._needs.pop(room).values():
                        yield Settled(room, need)
                self._last = self._last if news.more else None
            except BusError as error:
                if error.code == "room_not_found" and not self._room:  # deleted while it was read
                    continue
                if not self._site and (connected is None or error.cause not in PASSING):
                    raise
                if connected:
                    connected = False
                    yield Disconnected(error.message)
                await asyncio.sleep(1)

    async def _follow(self, row: RoomNews) -> AsyncIterator[Event]:
        room, head = row.summary.room, row.summary.head
        self._room = self._room and room  # a topic's name may pass to a newer room
        start = 0 if self._last is None else before_last(self._last, head, row.summary.gaps)
        after = self._shown.setdefault(room, start)
        if after < head:
            async for page in pages(self._bus, room, after):
                for entry in page.entries:
                    self._shown[room] = entry.seq
                    yield Said(room, entry)
                if page.after >= head:
                    break
        before, needs = self._needs.get(room, {}), {need.id: need for need in row.needs}
        self._marks[room], self._needs[room] = row.mark, needs
        for need in before.values():
            if need.id not in needs:
                yield Settled(room, need)
        for need in row.needs:
            if need.id not in before:
                yield Needed(room, need)
