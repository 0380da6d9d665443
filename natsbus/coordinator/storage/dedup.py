"""What a room remembers of earlier tries, so that a command is stored at most once."""

import asyncio
from collections import OrderedDict
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import Any

from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.log_reader import read_records
from natsbus.coordinator.storage.records import Command
from natsbus.protocol.names import digest
from natsbus.rules.events import FactNoted

REMEMBER_SECONDS = 60  # command ids stay in memory this long; a later retry looks in the log
TRANSIT_SECONDS = 30  # how long a try can be on its way: by then the server has dropped a silent link
CLOCK_SLACK = 30  # between this clock and the server's
RETRIES_FACT = "retries"
RETRIES_KEPT = 256

Retries = dict[str, float]  # the ages of the latest retries, by a digest of their ids


class StoredOutcomes:
    """The outcomes of the commands that were stored lately, by id."""

    def __init__(self, store: Store, room: str) -> None:
        self._store = store
        self._room = room
        self._done: OrderedDict[str, tuple[float, Any]] = OrderedDict()
        self._since = monotonic()  # every command stored after this is in `_done`
        self._sought: dict[str, float] = {}
        self._seeking = asyncio.Lock()

    def __contains__(self, command_id: str) -> bool:
        return command_id in self._done

    def __len__(self) -> int:
        return len(self._done)

    def __getitem__(self, command_id: str) -> Any:
        return self._done[command_id][1]

    def note(self, command: Command) -> None:
        self._done[command.id] = (monotonic(), command.outcome)

    def forget_old(self) -> None:
        horizon = monotonic() - REMEMBER_SECONDS
        while self._done and next(iter(self._done.values()))[0] < horizon:
            self._done.popitem(last=False)
            self._since = max(self._since, horizon)

    async def recall(self, command_id: str, age: float) -> None:
        """Look in the log if memory does not reach back so far. The retries after a failover share a read."""
        first = monotonic() - age - TRANSIT_SECONDS
        if command_id in self or first > self._since:
            return
        self._sought[command_id] = min(first, self._sought.get(command_id, first))
        async with self._seeking:
            if command_id in self._sought:
                sought = dict(self._sought)
                await self._seek(sought)
                self._sought = dict(self._sought.items() - sought.items())

    async def _seek(self, sought: dict[str, float]) -> None:
        since = datetime.now(UTC) - timedelta(seconds=monotonic() - min(sought.values()) + CLOCK_SLACK)
        async for _, record, _ in read_records(self._store, self._room, since):
            for command in record.commands if record else ():
                if command.id in sought:
                    self.note(command)


def overtaken(retries: Retries, command_id: str, age: float) -> bool:
    """Whether this try was held up, and arrives after its own retry was decided.

    The caller may have been refused by then, so this try must not take effect.
    """
    return bool(retries) and age < retries.get(digest(command_id, length=12), 0)


def fence(retries: Retries, ages: dict[str, float]) -> Command:
    """The command that shuts out the earlier tries of these commands."""
    retries = retries | {digest(command_id, length=12): age for command_id, age in ages.items()}
    return Command("", [FactNoted(RETRIES_FACT, dict(list(retries.items())[-RETRIES_KEPT:]))])
