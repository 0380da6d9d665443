from datetime import UTC, datetime
from itertools import count

import msgspec
import pytest

from natsbus.coordinator.search.index_messages import IndexRequest
from natsbus.coordinator.storage.jetstream import Message, room_subject
from natsbus.coordinator.storage.records import FORMAT, Command, Record
from natsbus.protocol.entries import Entry
from natsbus.protocol.limits import PAGE_MAX
from natsbus.protocol.ops.search import Search
from natsbus.rules.events import EntryPosted, RoomDeleted
from natsbus.search import index as module
from natsbus.search.index import Index, connect
from natsbus.search.query import Finder

positions = count(1)


def record(room, event):
    data = msgspec.json.encode(Record(FORMAT, 1, 0, 0, [Command("id", [event])]))
    return Message(room_subject(room), next(positions), data)


def said(room, body):
    return record(
        room, EntryPosted(Entry(seq=1, kind="message", sender="ann", at=datetime.now(UTC), body=body))
    )


@pytest.fixture
def file(tmp_path):
    return tmp_path / "index.db"


@pytest.fixture
def index(file):
    made = Index(file)
    yield made
    made.close()


def find(file, query, deadline=float("inf")):
    db = connect(file)
    found = Finder(db, IndexRequest(0, page=PAGE_MAX), Search(query, limit=200), deadline).run(None)
    db.close()
    return found


def test_a_deleted_room_is_purged_in_steps_while_others_are_written_to(index, file, monkeypatch):
    monkeypatch.setattr(module, "MERGE_PAGES", 1)
    for batch in range(30):
        filler = " ".join(f"w{batch}x{n}" for n in range(300))
        index.add([said(room, f"shared {room}zq {filler}") for room in ("kept", "gone") * 10])
    index.add([record("gone", RoomDeleted())])
    assert {hit.room for hit in find(file, "shared").results} == {"kept"}
    steps = 0
    while index.tidy():
        index.add([said("kept", "meanwhile")])
        assert (steps := steps + 1) < 200
    assert b"gonezq" not in b"".join(part.read_bytes() for part in file.parent.iterdir())
    assert len(find(file, "meanwhile").results) == steps > 3


def test_nothing_stays_in_pages_from_which_rows_were_moved(index, file):
    rooms = [f"{n * 7919 % 1500:04}-{'gonezq' if n % 3 else 'kept'}-with-a-long-subject" for n in range(1500)]
    for _ in range(2):
        index.add([said(room, f"word {room}") for room in rooms])
    index.add([record(room, RoomDeleted()) for room in rooms if "gonezq" in room])
    while index.tidy():
        pass
    assert b"gonezq" not in b"".join(part.read_bytes() for part in file.parent.iterdir())
    assert len(index.rooms()) == 500


def test_records_that_come_twice_are_indexed_once(index, file):
    first, second = said("room", "word"), said("room", "word")
    index.add([first])
    index.add([first, second])
    assert len(find(file, "word").results) == 2


def test_a_query_out_of_time_gives_what_it_has_and_says_so(index, file):
    index.add([said("room", "a->b") for _ in range(3)])
    found = find(file, "->", deadline=0)
    assert found.partial and len(found.results) == 1
