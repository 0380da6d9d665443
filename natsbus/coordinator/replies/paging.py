"""Fitting entries, rows and text into the page that a caller asked for."""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from msgspec import json
from msgspec.structs import replace

from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.replies.file_texts import with_texts
from natsbus.protocol.entries import Entry
from natsbus.protocol.seqs import before_last

T = TypeVar("T")


class Page(NamedTuple):
    entries: list[Entry]
    seen: int
    more: bool


class Rows(Generic[T]):
    """A result's rows, for as long as they fit. The first always does."""

    def __init__(self, call: Call) -> None:
        self.taken: list[T] = []
        self.more = False
        self._bytes_left = call.budget

    def take(self, row: T) -> bool:
        self._bytes_left -= len(json.encode(row)) + 1
        self.more = bool(self.taken) and self._bytes_left < 0
        if not self.more:
            self.taken.append(row)
        return not self.more


def fitting(call: Call, rows: Iterable[T]) -> tuple[list[T], bool]:
    """The rows that fit in a result, and whether there are more."""
    page = Rows[T](call)
    for row in rows:
        if not page.take(row):
            break
    return page.taken, page.more


def cut(text: str, size: int) -> str:
    """The longest start of a text that fits in about this many bytes of JSON; never an empty one."""
    text = text[: max(size, 1)]
    while len(text) > 1 and (encoded := len(json.encode(text))) > size:
        text = text[: max(1, min(len(text) - 1, len(text) * size // encoded))]
    return text


def excerpt(call: Call, text: str, size: int) -> str:
    """The start of a text that must fit beside a result's other fields, for a caller that takes slices."""
    start = cut(text, size) if call.sliced else text
    return text if start == text else f"{start} […]"


async def read(
    access: RoomAccess,
    after: int,
    select: Callable[[Entry], Entry | None],
    limit: int = 0,
    *,
    own_only: bool = False,
    reserved: int = 0,
) -> Page:
    """As many entries as fit, of those that `select` gives back. One that is too long may be sliced.

    With `own_only`, the page ends before the first entry that is not from the caller's own person.
    `reserved` bytes of it are left for something else.
    """
    head = access.room.head
    bytes_left = access.budget - reserved
    entries: list[Entry] = []
    async for stored in access.read(after, head):
        if not (entry := select(stored)):
            continue
        size = len(json.encode(entry)) + 1
        is_full = entries and (size > bytes_left or len(entries) == limit)
        if is_full or (own_only and not _is_own(access.call, entry)):
            return Page(entries, before_last(1, entry.seq, access.room.gaps), more=True)
        if size > bytes_left and access.call.sliced:
            entry = _sliced(entry, bytes_left)
        entries.append(entry)
        bytes_left -= size
    return Page(entries, head, more=False)


async def deliver(access: RoomAccess, after: int, limit: int = 0, *, own_only: bool = False) -> Page:
    """The member's next page. It comes again, marked as a repeat, until it is proved."""
    name, cursor = access.name, access.cursor
    shown = max(cursor.state.shown, cursor.seq)

    def select(entry: Entry) -> Entry | None:
        if not entry.is_for(name):
            return None
        return replace(entry, repeat=True) if entry.seq <= shown or cursor.has_received(entry.seq) else entry

    page = await read(access, cursor.skip_others(after), select, limit, own_only=own_only)
    cursor.note_delivery(page.seen)
    return Page(await with_texts(access, page.entries), page.seen, page.more)


def _is_own(call: Call, entry: Entry) -> bool:
    """Whether a machine of the caller's own person posted it. A token or a guest may run anyone's code."""
    if call.linked or not entry.machine or entry.by not in ("", call.person):
        return False
    sender = call.people.rights_of(entry.machine)
    return sender.person == call.person and not (sender.token or sender.guest or sender.revoked)


def _sliced(entry: Entry, size: int) -> Entry:
    bare = replace(entry, body="", truncated=True)
    if len(json.encode(bare)) > size // 2:
        bare = replace(bare, metadata=None)
    body = cut(entry.body, size - len(json.encode(bare)) - len(',"body":'))
    return replace(bare, body=body, truncated=len(body) < len(entry.body))
