"""A running agent's name and record. The disk is reached from a thread, so no call waits for it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import IO

from natsbus.client.names import default_name
from natsbus.hosts.runtime.agents import AgentRecord, KnownAgents, Origin
from natsbus.settings import Settings


class Identity:
    def __init__(self, settings: Settings, origin: Origin, dialect: str = "") -> None:
        self.origin = origin
        self.first_name = settings.name or default_name(settings.home, origin.folder)
        self.record = AgentRecord(self.first_name, dialect=dialect)
        self.has_name = asyncio.Event()  # until then, the record is only a guess
        self.socket = ""
        self.on_rename: Callable[[], None] = lambda: None
        self.known = KnownAgents(settings.home)
        self._fixed_name = settings.name
        self._lock: IO[str] | None = None
        self._aside: dict[
            str, tuple[AgentRecord, IO[str]]
        ] = {}  # by conversation: the agent, and its name's lock
        self._one_at_a_time = asyncio.Lock()
        self._saving: set[asyncio.Task[None]] = set()

    @property
    def named(self) -> bool:
        return self.has_name.is_set()

    async def enter(self, conversation: str = "", *, apart: bool = False) -> None:
        """Take a name if it has none. A conversation that had another name brings that one back.

        With `apart`, the conversation that it leaves keeps its name, and so does each one from then on.
        """
        if self._is_in(conversation):
            return
        async with self._one_at_a_time:
            if self._is_in(conversation):
                return
            origin = self.origin._replace(conversation=conversation or self.origin.conversation)
            held_name = self.record.name if self.named else ""
            if (apart or self._aside) and self._lock and not self._fixed_name:
                self._aside[self.origin.conversation] = self.record, self._lock
                self._lock = None
                held_name = ""
            with suppress(OSError):  # a home that cannot be written has no names to share
                if conversation in self._aside:
                    self._adopt(*self._aside.pop(conversation), held_name)
                else:
                    taken = await asyncio.to_thread(
                        self.known.for_server, origin, self._fixed_name, held_name
                    )
                    self._adopt(*taken, held_name)
            self.origin = origin
            self.has_name.set()
        self.save()

    def name_aside(self, conversation: str) -> str:
        """The name that a conversation keeps while its window shows another, or ""."""
        return self._aside[conversation][0].name if conversation in self._aside else ""

    def adopt_record(self, record: AgentRecord) -> None:
        """Act for an agent without holding its name, as a hook does that has found no server."""
        self.record = record
        self.has_name.set()

    def save(self) -> None:
        task = asyncio.create_task(self._save())
        self._saving.add(task)
        task.add_done_callback(self._saving.discard)

    async def saved(self) -> None:
        await asyncio.gather(*self._saving)

    def _is_in(self, conversation: str) -> bool:
        return self.named and conversation in ("", self.origin.conversation)

    def _adopt(self, record: AgentRecord, lock: IO[str] | None, held_name: str) -> None:
        if record.name == held_name:
            self.record.conversation = record.conversation
            self.record.earlier_conversations = record.earlier_conversations
            return
        if self._lock:
            self._lock.close()
        record.dialect = self.record.dialect
        record.socket = self.socket
        record.listed = self.record.listed
        self.record = record
        self._lock = lock
        self.on_rename()

    async def _save(self) -> None:
        async with self._one_at_a_time:
            with suppress(OSError):  # only the next start would miss it
                await asyncio.to_thread(self.known.save, deepcopy(self.record))
