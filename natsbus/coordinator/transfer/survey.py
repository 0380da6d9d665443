"""Which records of which rooms a copy of the log holds."""

from collections import defaultdict

from natsbus.coordinator.storage.layout import DELETING, SITE_SUBJECT, Message, room_of, split_copy
from natsbus.coordinator.storage.records import Record, decode_unless_damaged


class LogSurvey:
    def __init__(self) -> None:
        self.originals: defaultdict[str, list[int]] = defaultdict(list)  # by room, its records' positions
        # By room, and by the position of the record that they replace: redacted copies, oldest first.
        self.copies: defaultdict[str, dict[int, list[Message]]] = defaultdict(dict)
        self.deleted: set[str] = set()
        self.site: Message | None = None

    def add(self, message: Message) -> None:
        room, copied = split_copy(room_of(message.subject))
        if message.subject == SITE_SUBJECT:
            self.site = message
        elif copied == DELETING or deletes_room(message):
            self.deleted.add(room)
        elif copied is None:
            self.originals[room].append(message.position)
        else:
            self.copies[room].setdefault(copied, []).append(message)

    def positions(self, room: str) -> list[int]:
        """Of each record that is there, as an original or as a copy."""
        return sorted({*self.originals.get(room, ()), *self.copies.get(room, ())})


def deletes_room(message: Message) -> bool:
    """Few records hold the word, so most need not be decoded."""
    record = decode_unless_damaged(message.data, Record) if b'"deleted"' in message.data else None
    return bool(record and record.deletes_room())
