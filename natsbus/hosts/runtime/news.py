"""An agent's mail as it was last seen, and how much of it the agent has been told or given."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from natsbus.client.bus import Bus
from natsbus.hosts.runtime.identity import Identity
from natsbus.hosts.runtime.mailbox import InboxRow, Mailbox
from natsbus.hosts.runtime.notices import BRIEFING_ROOMS, briefing, notice
from natsbus.hosts.runtime.proof import Returned
from natsbus.hosts.runtime.push import Pusher
from natsbus.protocol.errors import BusError

Received = Mapping[tuple[str, str], tuple[str, int]]  # see `Caller.received`


class AgentNews:
    def __init__(self, bus: Bus, identity: Identity, pusher: Pusher, received: Received) -> None:
        """`received` holds how far the agent's own calls have read."""
        self.mailbox = Mailbox(bus)
        self.rows: list[InboxRow] = []  # at the latest look
        self.patience = bus.settings.hook_wait  # for the bus, while a hook holds up the host
        self.bus_away = False
        self._identity = identity
        self._pusher = pusher
        self._received = received
        self._handed: dict[tuple[str, str], int] = {}  # by name and room: how far results have gone

    def note_result(self, returned: Returned | None) -> None:
        self.bus_away = False  # the call may have started the hub
        if returned:
            self._handed[returned.bus.name, returned.receipt.room] = returned.receipt.last

    async def look(self, *, scripted: bool, just_changed: bool = False) -> None:
        rows = await self.mailbox.look(self._identity.record, just_changed=just_changed)
        # A program reads a scripted run's last words. Rooms that it never used must not change them.
        self.rows = [row for row in rows if not scripted or self._read_up_to(row)]
        self.bus_away = False
        for row in rows:
            if not row.has_mail:  # a task that is offered again looks just like what was told before
                self._identity.record.told.pop(row.key, None)

    async def look_briefly(self, *, scripted: bool) -> None:
        """A bus that is slow or away is no reason to hold up an agent."""
        if not self.bus_away:
            with suppress(BusError, TimeoutError):
                await asyncio.wait_for(self.look(scripted=scripted), self.patience)

    def due(self, *, trusts_results: bool) -> list[InboxRow]:
        """The rows with something that the agent has not been told and does not have in hand."""
        untold = [row for row in self._pusher.as_read(self.rows) if row.untold(self._identity.record)]
        return [row for row in untold if not (self.was_handed(row) and (row.ended or trusts_results))]

    def was_handed(self, row: InboxRow) -> bool:
        return not row.awaiting.task and row.awaiting.head in self._read_up_to(row)

    def tell(self, rows: list[InboxRow]) -> str:
        """The notice for these rows, which count as told from now on."""
        record = self._identity.record
        for row in rows:
            row.tell(record)
        if any(row.ended for row in rows):
            self._identity.save()
        return notice(record, rows, maybe_read=any(map(self.was_handed, rows))) if rows else ""

    async def briefing(self) -> str:
        record = self._identity.record
        rows = [row for row in self._pusher.as_read(self.rows) if not row.ended or row.untold(record)]
        rows.sort(key=lambda row: not (row.has_mail or row.awaiting.holding))
        claims: dict[str, list[str]] = {}
        with suppress(BusError, TimeoutError):
            asking = asyncio.gather(*map(self.mailbox.claims, rows[:BRIEFING_ROOMS]))
            claims = dict(await asyncio.wait_for(asking, self.patience))
        return briefing(record, rows, claims) if rows else ""

    def _read_up_to(self, row: InboxRow) -> set[int]:
        """How far its latest results from this room went. It is empty if there were none."""
        names = row.name, self._identity.record.name  # a call with no `as` is noted under the agent's own
        keys = [(name, row.awaiting.room) for name in names]
        received = {self._received[key][1] for key in keys if key in self._received}
        return received | {self._handed[key] for key in keys if key in self._handed}
