"""What this machine remembers of a repository's surfaces. Losing it only costs time."""

from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import msgspec
from msgspec import Struct, json

from natsbus.files import write_private
from natsbus.packets.surfaces import Surface


class Bookmark(Struct, frozen=True):
    """How far the log was written, and what the surfaces looked like then."""

    after: int = 0
    log: str = ""  # which log that was
    packets: int = 0
    fingerprint: str = ""


class Trace(Struct, frozen=True, array_like=True, gc=False):
    """How to know a packet again without reading it: a fingerprint for each surface, empty if altered."""

    seq: int
    fingerprints: tuple[str, ...]


def fingerprint(surface: Surface, text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8, person=surface.encode()).hexdigest()


class Bookmarks:
    """Two files: the bookmark, and a line with the trace of each packet before it."""

    def __init__(self, stem: Path) -> None:
        self._bookmark = stem.with_suffix(".json")
        self._traces = stem.with_suffix(".jsonl")

    def load(self) -> Bookmark:
        try:
            return json.decode(self._bookmark.read_bytes(), type=Bookmark)
        except (OSError, msgspec.DecodeError):
            return Bookmark()

    def traces(self, bookmark: Bookmark) -> list[Trace]:
        """None at all unless they are the bookmark's, since a crash may have come between the two files."""
        with suppress(OSError, msgspec.DecodeError):
            traces = json.Decoder(Trace).decode_lines(self._traces.read_bytes())
            if len(traces) == bookmark.packets:
                return traces
        return []

    def save(self, bookmark: Bookmark, traces: Sequence[Trace]) -> None:
        """Give either all of the bookmark's traces, or the new ones."""
        lines = json.Encoder().encode_lines(traces)
        with suppress(OSError):  # a sandbox may forbid it
            if len(traces) == bookmark.packets:
                write_private(self._traces, lines)
            else:
                with self._traces.open("ab") as file:
                    file.write(lines)
            write_private(self._bookmark, json.encode(bookmark))
