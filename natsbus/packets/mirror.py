"""Keeping a repository's surfaces up with a room's log, without reading its history again.

While nothing else has touched them, the packets after the bookmark are simply appended. Otherwise the
traces tell which earlier packets are still in place, and only the rest are compared with the log.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from natsbus.client.bus import Bus
from natsbus.packets.bookmarks import Bookmark, Bookmarks, Trace, fingerprint
from natsbus.packets.surfaces import SURFACES, Contents, Surfaces
from natsbus.packets.survey import Survey
from natsbus.protocol.names import digest
from natsbus.protocol.ops.packets import PacketLog, PacketPage, StoredPacket


class Mirror:
    """Its caller holds the repository's lock."""

    def __init__(self, bus: Bus, room: str, surfaces: Surfaces) -> None:
        self.room = room
        self._bus = bus
        self._surfaces = surfaces
        self._bookmarks = Bookmarks(bus.settings.home / "cache" / f"packets-{digest(surfaces.root, room)}")

    async def catch_up(self) -> list[str]:
        """Write what the surfaces lack, and give those packets' ids."""
        bookmark = self._bookmarks.load()
        new = await self.read(bookmark.after)
        if new.log == bookmark.log:
            imported = any(packet.imported_by for packet in new.packets)  # perhaps from these very files
            if not imported and bookmark.fingerprint == self._surfaces.fingerprint():
                survey = Survey(new.packets, {surface: [] for surface in SURFACES})
                return self._write(new, survey, bookmark.packets + len(new.packets))
            if traces := self._bookmarks.traces(bookmark):
                intact, doubtful, rest = _sift(traces, self._surfaces.contents())
                survey = Survey([*await self._read_these(doubtful), *new.packets], rest)
                return self._write(new, survey, len(intact) + len(survey.log), intact)
        log = await self.read() if bookmark.after else new
        return self.restore(log, Survey(log.packets, self._surfaces.contents()))

    def restore(self, log: PacketPage, survey: Survey) -> list[str]:
        """Write what a survey of the whole log found lacking."""
        return self._write(log, survey, len(log.packets))

    async def read(self, after: int = 0) -> PacketPage:
        return await read_log(self._bus, self.room, after)

    async def _read_these(self, seqs: set[int]) -> list[StoredPacket]:
        packets, after, last = list[StoredPacket](), 0, max(seqs, default=0)
        for seq in sorted(seqs):
            if seq > after:
                page = await self._bus.call(PacketLog(self.room, seq - 1, last))
                packets += [packet for packet in page.packets if packet.seq in seqs]
                after = page.after
        return packets

    def _write(self, page: PacketPage, survey: Survey, total: int, intact: Sequence[Trace] = ()) -> list[str]:
        """A crash before the bookmark is saved leaves a fingerprint that differs, so nothing is repeated."""
        texts = survey.sound | self._surfaces.write(survey.lacking)
        traces = [
            Trace(packet.seq, tuple(fingerprint(s, texts.get((s, packet.seq), "")) for s in SURFACES))
            for packet in survey.log
        ]
        bookmark = Bookmark(page.after, page.log, total, self._surfaces.fingerprint())
        self._bookmarks.save(bookmark, [*intact, *traces])
        written = {packet.seq: packet.packet_id for _, packet in survey.lacking}
        return [written[seq] for seq in sorted(written)]


async def read_log(bus: Bus, room: str, after: int = 0) -> PacketPage:
    """All of a room's packets after a seq, as one page."""
    first = page = await bus.call(PacketLog(room, after))
    packets = page.packets
    while page.more:
        page = await bus.call(PacketLog(page.room, page.after))
        packets += page.packets
    return replace(page, packets=packets, log=first.log)  # which is out of date, if a restore came between


def _sift(traces: list[Trace], contents: Contents) -> tuple[list[Trace], set[int], Contents]:
    """The traces that are found whole, the seqs of the others, and the contents that the first leave over."""
    fingerprints = {
        surface: [fingerprint(surface, text) for _, text in items] for surface, items in contents.items()
    }
    spare = Counter(found for surface in SURFACES for found in fingerprints[surface])
    intact, doubtful = [], set()
    for trace in traces:
        if all(map(spare.get, trace.fingerprints)):
            intact.append(trace)
            for found in trace.fingerprints:
                spare[found] -= 1
        else:
            doubtful.add(trace.seq)
    rest: Contents = {surface: [] for surface in SURFACES}
    for surface, items in contents.items():
        for item, found in zip(items, fingerprints[surface], strict=True):
            if spare[found]:
                spare[found] -= 1
                rest[surface].append(item)
    return intact, doubtful, rest
