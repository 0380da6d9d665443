"""Comparing a repository's surfaces with the log."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from natsbus.packets.surfaces import Contents, Items, Surface, Texts, inbox_line
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.protocol.ops.packets import Packet, StoredPacket
from natsbus.rules.packet_format import document, read_packet, written

_INBOX_LINE = re.compile(r"- \[(.+?)\] (.+ -> .+)")


class Discrepancy(Struct, frozen=True, omit_defaults=True):
    surface: Surface
    packet_id: str = ""
    where: str = ""  # a path, or a path and a line


def parse(data: bytes | str) -> Packet:
    """A packet file in any Unicode encoding, or a line of the lane."""
    try:
        return read_packet(json.loads(data, object_pairs_hook=_once_each, parse_constant=str))
    except (ValueError, RecursionError) as error:
        raise BusError("invalid", f"It is not JSON: {error}.", "Correct it, and save it as UTF-8.") from None


def renamed(packet: Packet) -> Packet:
    """Other tools give two packets of one second the same id. The one whose file was lost gets this."""
    return replace(packet, packet_id=f"{packet.packet_id}-{digest(packet.created_at, length=6)}")


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return table


def _parsed(data: bytes | str) -> Packet | None:
    try:
        return parse(data)
    except BusError:
        return None


class Survey:
    """Without the repository's `root` no file is read, and one with a packet's name is taken as sound."""

    def __init__(self, log: Sequence[StoredPacket], contents: Contents, root: Path | None = None) -> None:
        self.log = log
        self.sound: Texts = {}
        self.lacking: list[tuple[Surface, StoredPacket]] = []
        self.altered: list[Discrepancy] = []
        self.repeated: list[Discrepancy] = []
        self.unknown: list[Discrepancy] = []  # they look like packets, and the log has none such
        self._packets = {packet.packet_id: packet for packet in log}
        self._by_id("file", contents["file"], self._files(contents["file"], root))
        self._by_id("lane", contents["lane"], self._lane(contents["lane"]))
        self._inbox(contents["inbox"])

    def _files(self, files: Items, root: Path | None) -> Iterator[tuple[str, bool]]:
        for where, packet_id in files:
            if root and (packet := self._packets.get(packet_id)):
                yield packet_id, _equal(_parsed((root / where).read_bytes()), packet)
            else:
                yield packet_id, True

    def _lane(self, lines: Items) -> Iterator[tuple[str, bool]]:
        exact = {written(packet): packet.packet_id for packet in self.log} if lines else {}
        for _, line in lines:
            if line in exact:
                yield exact[line], True
                continue
            found = _parsed(line) or Packet()
            if (other := renamed(found)).packet_id in self._packets:
                found = other
            yield found.packet_id, _equal(found, self._packets.get(found.packet_id))

    def _by_id(self, surface: Surface, items: Items, verdicts: Iterator[tuple[str, bool]]) -> None:
        """A verdict gives an item's id, and whether it matches the log."""
        present = set()
        for (where, text), (packet_id, sound) in zip(items, verdicts, strict=True):
            finding = Discrepancy(surface, packet_id[:200], where)
            if packet_id not in self._packets:
                self.unknown.append(finding)
                continue
            if sound:
                self.sound[surface, self._packets[packet_id].seq] = text
            else:
                self.altered.append(finding)
            if packet_id in present:
                self.repeated.append(finding)
            present.add(packet_id)
        self.lacking += [(surface, packet) for packet in self.log if packet.packet_id not in present]

    def _inbox(self, lines: Items) -> None:
        """These lines carry no id, so each packet claims one: its own, or else one with its time.

        Other tools stamp a line with a time of their own, so an imported packet goes by its text.
        """
        unclaimed = {where: key for where, line in lines if (key := _time_and_text(line))}
        keys = {packet.seq: _time_and_text(inbox_line(packet)) for packet in self.log}

        def claim(packets: Sequence[StoredPacket], part: slice) -> dict[int, str]:
            places = defaultdict[tuple[str, ...], deque[str]](deque)
            for where, key in unclaimed.items():
                places[key[part]].append(where)
            claimed = {p.seq: free.popleft() for p in packets if (free := places.get(keys[p.seq][part]))}
            for where in claimed.values():
                del unclaimed[where]
            return claimed

        found = claim(self.log, slice(2))
        ids = {keys[packet.seq]: packet.packet_id for packet in self.log}
        for where in [where for where, key in unclaimed.items() if key in ids]:
            self.repeated.append(Discrepancy("inbox", ids[unclaimed.pop(where)], where))
        found |= claim([p for p in self.log if p.imported_by and p.seq not in found], slice(1, 2))
        texts = dict(lines)
        self.sound |= {("inbox", seq): texts[where] for seq, where in found.items()}
        rest = [packet for packet in self.log if packet.seq not in found]
        changed = claim([packet for packet in rest if not packet.imported_by], slice(1))
        self.altered += [Discrepancy("inbox", p.packet_id, changed[p.seq]) for p in rest if p.seq in changed]
        self.lacking += [("inbox", packet) for packet in rest if packet.seq not in changed]
        self.unknown += [Discrepancy("inbox", where=where) for where in unclaimed]


def _equal(found: Packet | None, logged: Packet | None) -> bool:
    return found is not None and logged is not None and document(found) == document(logged)


def _time_and_text(line: str) -> tuple[str, ...]:
    """Empty for a person's own notes. Other tools do not escape a bar."""
    found = _INBOX_LINE.fullmatch(line)
    return (found[1], " ".join(found[2].replace(r"\|", "|").split())) if found and "|" in line else ()
