"""The coordinator's end of the index's process, which starts when it is first needed."""

import asyncio
import os
import socket
import sys
from asyncio.subprocess import DEVNULL
from contextlib import suppress
from itertools import count

from msgspec import json
from msgspec.structs import replace

from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.search.index_messages import LINE_BYTES, IndexReply, IndexRequest, Start
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.search import Found

FORMAT = 3  # in the file's name, so that no version of natsbus opens another's index
SILENT_SECONDS = 30  # longer than it takes over any query
TRIES = 3  # a damaged file costs one process, and finding it gone another

decode_answer = json.Decoder(IndexReply).decode


class IndexProcess:
    def __init__(self, rooms: RoomRegistry) -> None:
        self.file = rooms.settings.home / "search" / f"{rooms.site}.{FORMAT}.db"
        self._rooms = rooms
        self._ids = count()
        self._needed = asyncio.Event()
        self._writer: asyncio.StreamWriter | None = None
        self._open: dict[int, tuple[bytes, asyncio.Future[Found | None]]] = {}

    async def ask(self, ask: IndexRequest) -> Found:
        for _ in range(TRIES):
            if found := await self._try(replace(ask, id=next(self._ids))):
                return found
        fix = f"See the hub's logs, and check that it can write to {self.file.parent.name}/ in its home."
        raise BusError("unavailable", "The search index keeps failing.", fix, cause="fault")

    async def _try(self, ask: IndexRequest) -> Found | None:
        line = json.encode(ask) + b"\n"
        answer = asyncio.Future[Found | None]()
        self._open[ask.id] = line, answer
        if self._writer and not self._writer.is_closing():
            self._writer.write(line)
        self._needed.set()
        try:
            async with asyncio.timeout(SILENT_SECONDS):
                return await answer
        except TimeoutError:
            if self._writer:
                self._writer.transport.abort()
            return None
        finally:
            del self._open[ask.id]

    def discard(self) -> None:
        """Delete the index, and end its process. The next one starts from nothing."""
        if self._writer:
            self._writer.transport.abort()
        for file in self.file.parent.glob(f"{self.file.name}*"):
            file.unlink(missing_ok=True)

    def discard_outdated(self) -> None:
        """Delete the indexes of earlier formats, from which nothing would ever be erased."""
        for earlier in range(1, FORMAT):
            for file in self.file.parent.glob(f"{self._rooms.site}.{earlier}.db*"):
                file.unlink(missing_ok=True)

    async def run(self) -> None:
        """Start the process whenever it is needed. Its failure fails searches, and never the term."""
        while await self._needed.wait():
            with suppress(OSError):
                await self._run_process()
            self._needed.clear()
            for request in list(self._open):
                self._settle(request, None)

    async def _run_process(self) -> None:
        environment = os.environ | {"SQLITE_TMPDIR": str(self.file.parent)}  # no text leaves the home
        ours, theirs = socket.socketpair()
        with ours, theirs:
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-P",
                "-m",
                "natsbus.search",
                stdin=theirs.fileno(),
                stdout=DEVNULL,
                env=environment,
            )
            try:
                theirs.close()
                await self._exchange(ours.dup())
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    async def _exchange(self, link: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=link, limit=LINE_BYTES)
        try:
            self._writer = writer
            writer.writelines(
                [json.encode(self._first_line()), b"\n", *(line for line, _ in self._open.values())]
            )
            while (line := await reader.readline()).endswith(b"\n"):
                answer = decode_answer(line)
                self._settle(answer.id, answer.found)
        finally:
            self._writer = None
            writer.transport.abort()

    def _first_line(self) -> Start:
        store = self._rooms.store
        assert store.site, "a term's store knows its site"
        url = store.connection.connected_url
        return Start(
            site=store.site,
            url=url.geturl() if url else store.site.urls[0],
            replicas=store.replicas,
            file=str(self.file),
            model=self._rooms.settings.embedding_model,
        )

    def _settle(self, request: int, found: Found | None) -> None:
        if request in self._open and not (answer := self._open[request][1]).done():
            answer.set_result(found)
