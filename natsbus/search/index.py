"""The SQLite file, and all that changes it. Each method is one transaction or a few."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from natsbus.coordinator.storage.layout import Message, room_of, split_copy
from natsbus.coordinator.storage.records import Record, decode_unless_damaged
from natsbus.protocol.entries import Entry
from natsbus.protocol.names import digest, is_conversation_id
from natsbus.rules.audience import FIRST_PERSON, SITE
from natsbus.rules.events import RoomOpened
from natsbus.search.text import indexed

EVERY = "§"  # a word that each entry has; its tags start with it, and no text is cut into such a word
HOUR = 3600 * 10**6
SWEEP_ENTRIES = 200  # in one step of `tidy`
MERGE_PAGES = 200

SCHEMA = """
PRAGMA page_size = 8192;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA journal_size_limit = 8388608;

-- Each room's last record, or copy of one. A deleted room has a row until its entries have been removed.
CREATE TABLE IF NOT EXISTS rooms (room PRIMARY KEY, token, position, identity, deleted) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS rooms_by_position ON rooms (position);
CREATE INDEX IF NOT EXISTS deleted_rooms ON rooms (deleted);
-- The parties that each conversation was opened for, with spaces between. Its entries have a tag for each.
CREATE TABLE IF NOT EXISTS conversations (room PRIMARY KEY, parties) WITHOUT ROWID;
-- FTS5 keeps a removed word until all of its segments have been merged. That is 'due' or has 'begun'.
CREATE TABLE IF NOT EXISTS merge (id INTEGER PRIMARY KEY, state);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, room, parties, sender, kind, type, body, seq, at, person, human
);
-- For each entry with files, where its own body ends and their names begin.
CREATE TABLE IF NOT EXISTS attached (entry INTEGER PRIMARY KEY, body_chars);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (text, content = '', columnsize = 0, tokenize = ascii);
-- The ids that each hour's entries lie between, which turns dates into a range that FTS5 can seek.
CREATE TABLE IF NOT EXISTS hours (hour INTEGER PRIMARY KEY, first, last);
CREATE TABLE IF NOT EXISTS passages (entry, start, vector, PRIMARY KEY (entry, start)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS model (fingerprint);
"""


class Checkpoint(NamedTuple):
    """The last record of a room that the index has."""

    room: str
    token: str  # the end of its subject, which for a copy is `ID=POSITION`
    position: int
    identity: str


@lru_cache(4096)
def tag(field: str, value: str) -> str:
    """A filter as a word, so that the index narrows by it as quickly as by any other."""
    return EVERY + digest(field, value.casefold(), length=20)


def identity(record: Record) -> str:
    """Tells a record from another in its place. It says nothing of the text, and a redacted copy keeps it."""
    commands = [command.id for command in record.commands]
    return digest(
        record.number, record.previous, commands, [_microseconds(each) for each in record.entries()]
    )


def _opens_room(record: Record) -> bool:
    return any(isinstance(event, RoomOpened) for event in record.events())


def connect(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(file, timeout=30, isolation_level=None, check_same_thread=False)


def discard(file: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{file}{suffix}").unlink(missing_ok=True)


def _document(room: str, parties: str, sender: str, kind: str, label: str, body: str) -> str:
    tags = tag("room", room), tag("sender", sender), tag("type", kind), tag("type", label or kind)
    return " ".join((indexed(body), EVERY, *tags, *(tag("party", party) for party in parties.split())))


def _microseconds(entry: Entry) -> int:
    return round(entry.at.timestamp() * 10**6)


def _searchable(entry: Entry) -> str:
    """Its body, and the names of its files on lines of their own."""
    return "\n".join([entry.body, *(file.name for file in entry.files)])


class Index:
    def __init__(self, file: Path) -> None:
        if not file.exists():
            discard(file)  # a journal that was left without its file
        self._db = connect(file)
        self._db.executescript(SCHEMA)

    def close(self) -> None:
        self._db.close()

    def position(self) -> int:
        return self._db.execute("SELECT max(position) FROM rooms").fetchone()[0] or 0

    def checkpoints(self) -> list[Checkpoint]:
        """One for each room, the newest first."""
        rows = self._db.execute("SELECT room, token, position, identity FROM rooms ORDER BY position DESC")
        return [Checkpoint(*row) for row in rows]

    def rooms(self, *, deleted: bool = False) -> set[str]:
        return {room for (room,) in self._db.execute("SELECT room FROM rooms WHERE deleted = ?", (deleted,))}

    def mark_deleted(self, rooms: Iterable[str]) -> None:
        """Have `tidy` remove these rooms. Their records no longer say how far the index has got."""
        with self._writing():
            rows = [(room,) for room in rooms]
            self._db.executemany("UPDATE rooms SET deleted = 1, position = 0 WHERE room = ?", rows)

    def add(self, messages: list[Message]) -> None:
        with self._writing():
            reached = self.position()  # a deposed coordinator's process may have added some of these
            deleted = self.rooms(deleted=True)
            latest: dict[str, tuple[Message, Record]] = {}
            for message in messages:
                if message.position <= reached or not (record := decode_unless_damaged(message.data, Record)):
                    continue
                room, copied = split_copy(room_of(message.subject))
                if record.deletes_room():
                    deleted.add(room)
                elif room in deleted and copied is None and _opens_room(record):  # the store was replaced
                    while self._sweep(room):
                        pass
                    deleted.remove(room)
                latest[room] = message, record
                if room not in deleted:
                    self._add_entries(room, record, is_copy=copied is not None)
            for room, (message, record) in latest.items():
                row = room, room_of(message.subject), message.position, identity(record), room in deleted
                self._db.execute("REPLACE INTO rooms VALUES (?, ?, ?, ?, ?)", row)

    def _add_entries(self, room: str, record: Record, *, is_copy: bool) -> None:
        """Add a record's entries. Those of a copy may be there already, from its original."""
        for event in record.events():
            if isinstance(event, RoomOpened) and event.parties:
                self._note_parties(room, " ".join(event.parties), is_late=is_copy)
        for entry in record.entries():
            rows = self._rows_of(room, entry) if is_copy else []
            if entry.redacted:
                self._remove(rows)
            elif not (rows or entry.hidden_from) and (entry.body or entry.files):
                self._insert(room, entry)

    def _parties(self, room: str) -> str:
        if known := self._db.execute("SELECT parties FROM conversations WHERE room = ?", (room,)).fetchone():
            return str(known[0])
        return FIRST_PERSON if is_conversation_id(room) else SITE

    def _note_parties(self, room: str, parties: str, *, is_late: bool) -> None:
        """A room's opening comes after its other records if it was redacted, so they are tagged again."""
        if parties == self._parties(room):
            return
        self._db.execute("REPLACE INTO conversations VALUES (?, ?)", (room, parties))
        for row, _, before, *text in self._rows_in(room, -1) if is_late else ():
            self._unindex(row, _document(room, before, *text))
            self._db.execute("UPDATE entries SET parties = ? WHERE id = ?", (parties, row))
            self._db.execute(
                "INSERT INTO words (rowid, text) VALUES (?, ?)", (row, _document(room, parties, *text))
            )

    def _unindex(self, row: int, document: str) -> None:
        self._db.execute("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", (row, document))

    def _rows_in(self, room: str, most: int) -> list[Any]:
        return self._db.execute(
            "SELECT id, room, parties, sender, kind, type, body FROM words JOIN entries ON id = words.rowid"
            " WHERE words MATCH ? LIMIT ?",
            (tag("room", room), most),
        ).fetchall()

    def _rows_of(self, room: str, entry: Entry) -> list[Any]:
        return self._db.execute(
            "SELECT id, room, parties, sender, kind, type, body FROM hours"
            " JOIN entries ON id BETWEEN first AND last WHERE hour = ? AND room = ? AND seq = ?",
            (_microseconds(entry) // HOUR, room, entry.seq),
        ).fetchall()

    def _remove(self, rows: list[Any]) -> None:
        for row, *text in rows:
            self._unindex(row, _document(*text))
            self._db.execute("DELETE FROM entries WHERE id = ?", (row,))
            self._db.execute("DELETE FROM passages WHERE entry = ?", (row,))
            self._db.execute("DELETE FROM attached WHERE entry = ?", (row,))
        if rows:
            self._db.execute("REPLACE INTO merge VALUES (1, 'due')")

    def _insert(self, room: str, entry: Entry) -> None:
        text = room, self._parties(room), entry.sender, entry.kind, entry.type, _searchable(entry)
        at = _microseconds(entry)
        values = (*text, entry.seq, at, int(entry.person), int(entry.human))
        row = self._db.execute(
            "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values
        ).lastrowid
        if entry.files:
            self._db.execute("INSERT INTO attached VALUES (?, ?)", (row, len(entry.body)))
        self._db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (row, _document(*text)))
        self._db.execute(
            "INSERT INTO hours VALUES (?, ?, ?) ON CONFLICT (hour) DO UPDATE SET last = excluded.last",
            (at // HOUR, row, row),
        )

    def tidy(self) -> bool:
        """A step towards leaving no trace of erased text in the file. Says whether it found one to take."""
        if deleted := self._db.execute("SELECT room FROM rooms WHERE deleted = 1").fetchone():
            with self._writing():
                if not self._sweep(*deleted):
                    self._db.execute("DELETE FROM rooms WHERE room = ?", deleted)
                    self._db.execute("REPLACE INTO merge VALUES (1, 'due')")
            return True
        match self._db.execute("SELECT state FROM merge").fetchone():
            case ("due",):
                self._merge(-MERGE_PAGES)  # a negative count starts that, and a positive one carries it on
                self._db.execute("UPDATE merge SET state = 'begun'")
            case ("begun",):
                if not self._merge(MERGE_PAGES):
                    # `secure_delete` misses what a row leaves behind in a page from which it was once moved.
                    self._db.execute("VACUUM")
                    self._db.execute("DELETE FROM merge WHERE state = 'begun'")
                    self.empty_journal()
            case _:
                return False
        return True

    def empty_journal(self) -> bool:
        """Drop the old pages that the journal holds. Says whether no reader prevented that."""
        return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def _sweep(self, room: str) -> bool:
        """Remove some of a room's entries. Says whether it had any."""
        rows = self._rows_in(room, SWEEP_ENTRIES)
        self._db.execute("DELETE FROM conversations WHERE room = ?", (room,))
        self._remove(rows)
        return bool(rows)

    def _merge(self, pages: int) -> bool:
        """Says whether there was anything to merge."""
        before = self._db.total_changes
        self._db.execute("INSERT INTO words (words, rank) VALUES ('merge', ?)", (pages,))
        return self._db.total_changes - before >= 2

    # Vectors

    def adopt(self, fingerprint: str) -> None:
        """Use this model from now on. Another model's vectors are dropped, since they mean nothing to it."""
        with self._writing():
            if self._db.execute("SELECT * FROM model").fetchall() != [(fingerprint,)]:
                self._db.execute("DELETE FROM passages")
            self._db.execute("DELETE FROM model")
            self._db.execute("INSERT INTO model VALUES (?)", (fingerprint,))

    def newest(self) -> int:
        return self._db.execute("SELECT max(id) FROM entries").fetchone()[0] or 0

    def unembedded(self, after: int, through: int, most: int) -> list[tuple[int, str]]:
        return self._db.execute(
            "SELECT id, body FROM entries WHERE id > ? AND id <= ?"
            " AND NOT EXISTS (SELECT 1 FROM passages WHERE entry = id) ORDER BY id DESC LIMIT ?",
            (after, through, most),
        ).fetchall()

    def add_passages(self, passages: list[tuple[int, int, bytes]]) -> None:
        with self._writing():  # the room may have been deleted while these were made
            self._db.executemany(
                "REPLACE INTO passages SELECT id, ?, ? FROM entries WHERE id = ?",
                [(start, vector, entry) for entry, start, vector in passages],
            )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield
