"""The three places in a repository that mirror a room's packets. Nothing in them is ever rewritten."""

import asyncio
import codecs
import fcntl
import fnmatch
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from natsbus.files import file_error
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.protocol.ops.packets import Packet, StoredPacket
from natsbus.protocol.text import one_line
from natsbus.rules.packet_format import file_location, written

Surface = Literal["file", "lane", "inbox"]
SURFACES: tuple[Surface, ...] = ("file", "lane", "inbox")
Items = list[tuple[str, str]]  # each a place and its text: a line, or the id that a file is named after
Contents = dict[Surface, Items]
Texts = dict[tuple[Surface, int], str]  # what stands for each packet, by its seq

FOLDER = "artifacts/agent_comm"
LANE = f"{FOLDER}/github_lanes/cross_talk.jsonl"
ACKS = f"{FOLDER}/github_lanes/cross_talk_acks.jsonl"  # another tool's, and only ever read
INBOX = "notes/_inbox.md"
DAYS = f"{FOLDER}/{'[0-9]' * 8}"
FILES = "cross-talk-*.json"


def inbox_line(packet: Packet) -> str:
    cells = (f"{packet.sender} -> {packet.recipient}", packet.task_id, packet.status, packet.summary)
    return f"- [{packet.created_at}] " + " | ".join(one_line(cell).replace("|", r"\|") for cell in cells)


@contextmanager
def file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise file_error(error) from None


@dataclass(frozen=True)
class Surfaces:
    root: Path  # resolved

    def path(self, name: str) -> Path:
        """A repository may come with a link that points anywhere."""
        path = self.root / name
        if not Path(os.path.realpath(path)).is_relative_to(self.root):
            problem = f"{name} leads out of the repository {self.root} through a link."
            raise BusError("invalid", problem, "Put a real folder or file in the link's place.")
        return path

    def check(self) -> None:
        """Refuse before a packet is sent, where it is plain that it could not be written."""
        for name in (LANE, INBOX):
            if (path := self.path(name)).exists():
                with path.open("rb") as file:
                    if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                        raise BusError("invalid", f"{name} is UTF-16 text.", "Save it as UTF-8.")

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """One writer at a time, from any home. The lock is on the folder, so it leaves no file."""
        folder = os.open(self.root, os.O_RDONLY)
        try:
            while True:
                try:
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.01)
            yield
        finally:
            os.close(folder)

    def fingerprint(self) -> str:
        """It changes with either list, and when a day's folder gains or loses a file."""
        paths = [self.root / LANE, self.root / INBOX, *sorted(self.root.glob(DAYS))]
        stats = [(path.name, path.stat()) for path in paths if path.exists()]
        return digest([(name, stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in stats])

    def contents(self) -> Contents:
        return {"file": self.files(), "lane": self.lines(LANE), "inbox": self.lines(INBOX)}

    def files(self) -> Items:
        found: Items = []
        for day in filter(Path.is_dir, self.root.glob(DAYS)):
            with os.scandir(day) as entries:  # several times quicker than a Path for each
                names = [entry.name for entry in entries if entry.is_file()]
            folder = f"{FOLDER}/{day.name}"
            found += [
                (f"{folder}/{name}", name.removesuffix(".json")) for name in fnmatch.filter(names, FILES)
            ]
        return sorted(found)

    def lines(self, name: str) -> Items:
        """Each line that is not blank, after its place. Windows tools put a BOM wherever they append."""
        path = self.path(name)
        text = path.read_text("utf-8", errors="replace") if path.exists() else ""
        stripped = (line.removeprefix("\ufeff").strip() for line in text.split("\n"))
        return [(f"{name}:{number}", line) for number, line in enumerate(stripped, 1) if line]

    def write(self, lacking: Iterable[tuple[Surface, StoredPacket]]) -> Texts:
        texts: Texts = {}
        for surface, packet in lacking:
            if surface == "file":
                name = "/".join((FOLDER, *file_location(packet)))
                if not (self.root / name).exists():
                    self.put(name, written(packet, indent=2) + "\n")
                texts[surface, packet.seq] = packet.packet_id
            else:
                texts[surface, packet.seq] = written(packet) if surface == "lane" else inbox_line(packet)
        self._append(LANE, [line for (surface, _), line in texts.items() if surface == "lane"])
        self._append(
            INBOX, [line for (surface, _), line in texts.items() if surface == "inbox"], "# Inbox\n\n"
        )
        return texts

    def put(self, name: str, text: str) -> None:
        """In one step, so that a crash leaves no half of a file to pass for an altered one."""
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(".natsbus-draft")
        draft.unlink(missing_ok=True)
        draft.write_bytes(text.encode())
        draft.replace(path)

    def _append(self, name: str, lines: list[str], heading: str = "") -> None:
        if not lines:
            return
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            if size := file.tell():
                file.seek(size - 1)
                heading = "" if file.read(1) == b"\n" else "\n"
            file.write((heading + "".join(f"{line}\n" for line in lines)).encode())
