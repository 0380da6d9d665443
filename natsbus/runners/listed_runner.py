"""A runner with no room of its own: it is listed in the directory, and answers whoever asks it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from natsbus.client.names import working_directory
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.talk import Ack, Delivery, Wait
from natsbus.racing import first_of
from natsbus.runners.runner import Ending, Runner
from natsbus.workflows.listing import Announcer, State


class ListedRunner(Runner):
    """Its `room` is that of the entry in hand."""

    _state: State = "idle"

    async def run(self) -> Ending:
        self._name = self.bus.name
        host = Path(self.command[0]).name
        listing = Announcer(self.bus, host, working_directory(), lambda: (self._name, self._state))
        await self.bus.ping()  # a bus that is away at the start is an error, as it is with a room
        keeping = asyncio.create_task(listing.keep())
        try:
            await listing.tried.wait()
            if listing.refusal:
                raise listing.refusal
            self.tell(f"{self._name} is waiting to be asked, with a reply budget of {self.budget}.")
            return await self._serve_all(listing)
        finally:
            keeping.cancel()
            self.room = ""

    async def _serve_all(self, listing: Announcer) -> Ending:
        while self.replies < self.budget:
            delivery = await self._call(Wait(limit=1))
            if delivery.status == "superseded":
                return "superseded"
            if delivery.entries:
                self._state = "busy"
                listing.changed.set()
                await self._deal_with(delivery)
                self._state = "idle"
                listing.changed.set()
            elif delivery.status == "task":
                await asyncio.sleep(1)  # it is for a runner of this name with a role, and stays due
        return "budget_spent"

    async def _deal_with(self, delivery: Delivery) -> None:
        self.room = delivery.room
        entry = delivery.entries[0]
        with self._passing_over():
            await first_of(self._answer(entry), self._stay_present())
        with self._passing_over():
            await self._call(Ack(self.room, delivery.seen))
            if entry.kind == "vote" and not delivery.more:
                await self._agree_to_close(delivery.seen)

    async def _stay_present(self) -> None:
        """A member that works in silence would go stale, and be passed over by a close."""
        while True:
            await asyncio.sleep(min(60, self.bus.settings.stale_after / 3))
            with suppress(BusError):
                await self.bus.status(self.room)

    @contextmanager
    def _passing_over(self) -> Iterator[None]:
        """A room that takes no reply must not keep the runner from the others."""
        try:
            yield
        except BusError as error:
            if error.code not in ("cap_reached", "room_closed", "room_not_found", "not_a_member"):
                raise
            self.tell(f"{self.room} gets no reply. {error.message}")
