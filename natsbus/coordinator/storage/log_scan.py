"""Reading the whole log, a few seconds at a time, to find records that are lost."""

from contextlib import aclosing
from time import monotonic

from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import (
    SITE_SUBJECT,
    STREAM,
    Message,
    room_of,
    room_subject,
    split_copy,
)
from natsbus.coordinator.storage.log_reader import copies_before
from natsbus.coordinator.storage.records import Record, decode_unless_damaged
from natsbus.coordinator.storage.replay import describe_loss


class LogScan:
    """One pass from the log's start to its end. It notes each gap in the store's `health`."""

    def __init__(self, store: Store) -> None:
        self.position = 0
        self.records = 0
        self.finished = False
        self._store = store
        self._ends: dict[str, tuple[int, int]] = {}  # by room, the number and the head of its last record

    def length_of(self, room: str) -> int:
        """The number of the room's last record that was read."""
        return self._ends.get(room, (0, 0))[0]

    async def run(self, seconds: float) -> None:
        """Go on for about this long."""
        deadline = monotonic() + seconds
        async with aclosing(self._store.read(STREAM, room_subject("*"), self.position + 1)) as messages:
            async for message in messages:
                if message.position > self.position:  # two checkups may share the pass
                    await self._check(message)
                if monotonic() > deadline:
                    return
        self.finished = True

    async def _check(self, message: Message) -> None:
        self.position = message.position
        self.records += message.subject != SITE_SUBJECT
        room, copied = split_copy(room_of(message.subject))
        if copied is not None or not (record := decode_unless_damaged(message.data, Record)):
            return
        number, head = self._ends.get(room, (0, 0))
        self._ends[room] = record.number, record.head
        if record.number > number + 1 and not record.deletes_room():
            copies = await copies_before(self._store, room, record, 0)
            first = next((copy.record for copy in copies if copy.record), record)
            if first.number > number + 1:
                self._store.health.note_loss(room, describe_loss(head + 1, first.first_seq - 1, first.gaps))
