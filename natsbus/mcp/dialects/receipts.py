"""Confirming deliveries for tools that have no `seen`.

That a result was written proves nothing, since a host may have dropped the call. So its receipt is stored
when the host's hook shows the result, or else at the reader's next call. That call gives the entries again
if hooks show that they were dropped, and otherwise names them.
"""

import asyncio
import os
from collections import defaultdict
from contextlib import suppress
from functools import partial
from time import monotonic

from anyio.lowlevel import checkpoint_if_cancelled

from natsbus.client.retry import BRIEF
from natsbus.hosts.runtime.proof import Returned
from natsbus.mcp.tool import Use
from natsbus.protocol.errors import BusError
from natsbus.protocol.receipts import Receipt

Reader = tuple[str, str]  # a name and a room


class Receipts:
    def __init__(self) -> None:
        self._host = os.getppid()
        self._owed: dict[Reader, Returned] = {}
        self._unproved: dict[Reader, range] = {}  # entries that count as read, with no proof
        self._repeated: dict[Reader, int] = {}  # the first entry that was last given again
        self._locks: defaultdict[Reader, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def after_reply(self, use: Use, name: str, receipt: Receipt, text: str) -> None:
        """Owe the receipt if this call's result is written. Nothing may be awaited after this."""
        await checkpoint_if_cancelled()
        reader, callbacks = (name, receipt.room), use.session.stdio.after_reply

        def written() -> None:
            if os.getppid() == self._host:  # a dead host's other children may keep its pipes open
                bus, confirm = use.session.bus.aliased(name), partial(self._confirm, reader, receipt)
                self._owed[reader] = Returned(bus, receipt, text, monotonic(), confirm)
                use.session.agent.note_result(self._owed[reader])

        def forget(_: object) -> None:
            if callbacks.get(use.request_id) is written:
                del callbacks[use.request_id]

        callbacks[use.request_id] = written
        request = asyncio.current_task()  # which ends after the write, or in place of it
        assert request
        request.add_done_callback(forget)

    async def settle(self, use: Use, name: str, room: str, *, replies: bool) -> range:
        """Deal with what is owed, before the reader's next call. Gives the entries that this call must name.

        They are named until a call `replies` to them. An outage leaves the receipt owed.
        """
        reader = name, room
        async with self._locks[reader]:
            if owed := self._owed.get(reader):
                first, last = owed.receipt.first, owed.receipt.last
                # Only once, since a hook never shows a result whole that its host always cuts.
                if use.session.agent.takes_as_dropped(owed) and self._repeated.get(reader) != first:
                    self._repeated[reader] = first
                    del self._owed[reader]
                else:
                    await self._store(reader, owed)
                    self._unproved[reader] = range(
                        min([first, *self._unproved.get(reader, ())[:1]]), last + 1
                    )
        return self._unproved.pop(reader, range(0)) if replies else self._unproved.get(reader, range(0))

    async def close(self) -> None:
        """A script reads its result and hangs up at once. An older result may have been dropped."""
        fresh = [(reader, owed) for reader, owed in self._owed.items() if monotonic() - owed.at < BRIEF]
        storing = asyncio.gather(*(self._store(*each) for each in fresh), return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(storing, BRIEF)

    async def _confirm(self, reader: Reader, receipt: Receipt) -> None:
        """A hook has shown the result, and with it the names of any earlier entries."""
        async with self._locks[reader]:
            if (owed := self._owed.get(reader)) and owed.receipt is receipt:
                await self._store(reader, owed)
                self._unproved.pop(reader, None)

    async def _store(self, reader: Reader, owed: Returned) -> None:
        """A receipt that is refused has lost its meaning, as when the reader has left the room."""
        try:
            await owed.bus.call(owed.receipt.op)
        except BusError as error:
            if error.code in ("unavailable", "unconfirmed"):
                raise
        if self._owed.get(reader) is owed:
            del self._owed[reader]
