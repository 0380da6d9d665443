"""The index's process. Its stdin is a socket to the coordinator, and it ends when that closes.

It also ends on any fault. The coordinator then starts another, which goes on from what is on disk.
"""

import asyncio
import gc
import os
import signal
import socket
import sqlite3
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import local
from time import monotonic
from typing import NoReturn

import uvloop
from msgspec import json

from natsbus.coordinator.search.index_messages import LINE_BYTES, IndexReply, IndexRequest, Start
from natsbus.coordinator.storage.jetstream import Store
from natsbus.files import private_folder
from natsbus.protocol.ops.search import Found, Search
from natsbus.search.follower import Follower
from natsbus.search.index import connect, discard
from natsbus.search.query import Finder, Likeness
from natsbus.search.semantic import Meaning
from natsbus.transport.connect import dial

CATCH_UP_SECONDS = 6  # past either of these, a query answers with what it has
QUERY_SECONDS = 4
READERS = 4
NICENESS = 5
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Server:
    def __init__(self, start: Start, store: Store, writer: asyncio.StreamWriter) -> None:
        self._file = Path(start.file)
        self._writer = writer
        self._follower = Follower(store, self._file)
        self._meaning = Meaning(self._follower, start.model)
        self._readers = ThreadPoolExecutor(READERS)
        self._thread = local()

    async def run(self, reader: asyncio.StreamReader) -> None:
        await self._follower.verify()
        opened = self._file.stat()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follower.run())
            group.create_task(self._meaning.run())
            async for line in reader:
                if not (self._file.exists() and os.path.samestat(opened, self._file.stat())):
                    break
                group.create_task(self._answer(json.decode(line, type=IndexRequest)))
            _exit()

    async def _answer(self, ask: IndexRequest) -> None:
        deadline = monotonic() + CATCH_UP_SECONDS
        search = ask.search
        current = await self._follower.reach(ask.through, deadline)
        if ask.purge:
            current = current and await self._follower.purge(deadline)
        found = Found([], "words")
        if search:
            by_meaning = search.mode != "words"
            likeness = await self._meaning.likeness(search.query, deadline) if by_meaning else None
            current &= not likeness or await self._meaning.catch_up()
            found = await asyncio.get_running_loop().run_in_executor(
                self._readers, self._find, ask, search, likeness, monotonic() + QUERY_SECONDS
            )
            found.fell_back = self._meaning.problem if by_meaning and not likeness else ""
        found.partial |= not current
        self._writer.write(json.encode(IndexReply(ask.id, found)) + b"\n")

    def _find(self, ask: IndexRequest, search: Search, likeness: Likeness | None, deadline: float) -> Found:
        if not hasattr(self._thread, "db"):
            self._thread.db = connect(self._file)
        return Finder(self._thread.db, ask, search, deadline).run(likeness)


def _exit() -> NoReturn:
    os._exit(0)  # at once, whatever the threads are doing: SQLite undoes a transaction that is cut off


async def _disconnected() -> None:
    _exit()


async def main() -> None:
    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=0), limit=LINE_BYTES)
    if not (line := await reader.readline()):
        return
    start = json.decode(line, type=Start)
    try:
        private_folder(Path(start.file).parent)
        options = {"name": "natsbus coordinator search", "inbox_prefix": "_STORE", "closed_cb": _disconnected}
        store = Store(await dial(start.site, start.url, **options), start.replicas)
        await Server(start, store, writer).run(reader)
    except Exception as failure:
        fault = failure.exceptions[0] if isinstance(failure, ExceptionGroup) else failure
        traceback.print_exception(fault)
        if getattr(fault, "sqlite_errorcode", 0) & 0xFF in DAMAGED:
            discard(Path(start.file))
        _exit()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the coordinator
    os.umask(0o077)
    os.nice(NICENESS)
    sys.setswitchinterval(0.0005)  # a query gives up the GIL at each row, and must not queue behind indexing
    gc.freeze()
    uvloop.run(main())
