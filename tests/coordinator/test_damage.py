"""Damage costs only itself, is named, and stops neither a room nor the site."""

import shutil

import pytest

from natsbus.coordinator import checks, supervision
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.service import background
from natsbus.coordinator.service.leader import SUBJECT as LEASE_SUBJECT
from natsbus.coordinator.storage.entry_cache import EntryCache
from natsbus.coordinator.storage.erase import erase_all
from natsbus.coordinator.storage.jetstream import (
    BUCKETS,
    FACTS,
    PRESENCE,
    ROOMS,
    Store,
    StoreError,
    bucket,
    room_subject,
)
from natsbus.coordinator.storage.layout import SITE_SUBJECT, STREAM
from natsbus.coordinator.supervision import SERVICES
from natsbus.protocol.ops.checkup import Checkup
from natsbus.protocol.ops.packets import Packet
from tests.support.rooms import bodies, gather_in, member, refused
from tests.support.storage import (
    begin_gap,
    cut,
    failed_checks,
    flip,
    forget_index,
    key_of,
    last_block,
    stopped,
)
from tests.support.waiting import until

WORDS = ["first", "second", "third"]
ACCIDENTS = {
    "cut": (lambda streams: cut(last_block(streams)), [3]),
    "cut in a crash": (lambda streams: (cut(last_block(streams)), forget_index(streams)), [3]),
    "flip at the end": (lambda streams: flip(last_block(streams), "third"), [3]),
    "flip": (lambda streams: flip(last_block(streams), "second"), [2]),
    "flip in a crash": (lambda streams: (flip(last_block(streams), "second"), forget_index(streams)), [2, 3]),
}


async def three_messages(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    for word in WORDS:
        await a.send(room, word, key=word.upper())
    return room, a, b


async def delete_buckets(hub, *names):
    await hub.stop_coordinator()
    for name in names:
        await hub.store.api(f"STREAM.DELETE.KV_{name}")
    await hub.start_coordinator()


def lost(result):
    return [entry.seq for entry in result.entries if entry.type == "lost"]


@pytest.mark.parametrize("accident", ACCIDENTS)
async def test_a_damaged_record_is_lost_and_named_and_the_room_goes_on(hub, accident):
    strike, gone = ACCIDENTS[accident]
    room, a, b = await three_messages(hub)
    async with stopped(hub) as streams:
        strike(streams)
    kept = [word for seq, word in enumerate(WORDS, 1) if seq not in gone]

    assert (await a.send(room, "fourth", key="4")).seq == 4
    page = await b.wait(room)
    assert (bodies(page), lost(page)) == ([*kept, "fourth"], gone)
    assert (await b.ack(room, page.seen)).unread == 0
    failed = await failed_checks(a)
    assert failed.keys() == {"damaged"} and room in failed["damaged"] and str(gone[0]) in failed["damaged"]
    assert len((await a.search("fourth")).results) == 1

    for names in ([], BUCKETS):
        await delete_buckets(hub, *names)
        recap = await a.recap(room)
        assert (bodies(recap), lost(recap)) == ([*kept, "fourth"], gone)
        assert (await a.send(room, "fourth", key="4")).duplicate
    await a.delete(room)
    assert await failed_checks(a) == {}


@pytest.mark.slow
@pytest.mark.parametrize("accident", ["cut", "flip at the end", "flip"])
@pytest.mark.parametrize("name", [PRESENCE, ROOMS])
async def test_a_bucket_may_be_gone_as_well(hub, accident, name):
    room, a, b = await three_messages(hub)
    await b.ack(room, (await b.wait(room)).seen)
    await hub.stop_coordinator()
    await hub.store.api(f"STREAM.DELETE.KV_{name}")
    async with stopped(hub) as streams:
        ACCIDENTS[accident][0](streams)
    await a.send(room, "fourth")
    assert bodies(await b.wait(room))[-1] == "fourth"
    assert "damaged" in await failed_checks(a)


@pytest.mark.parametrize("accident", ["cut", "flip in a crash"])
async def test_a_lost_end_gives_no_seq_out_again(hub, accident):
    room, a, b = await three_messages(hub)
    seen = (await b.wait(room)).seen
    async with stopped(hub) as streams:
        ACCIDENTS[accident][0](streams)
        shutil.rmtree(streams / f"KV_{ROOMS}")  # or the room's value would remember its last seq
    sent = [(await a.send(room, word)).seq for word in ("fourth", "fifth")]
    assert min(sent) > seen
    for _ in range(2):
        assert bodies(await b.wait(room, seen))[-2:] == ["fourth", "fifth"]
    with refused("invalid", "no entry 3"):
        await b.send(room, "answer", reply_to=seen)


@pytest.mark.parametrize("damaged", [["third"], ["fourth"], ["third", "fourth"], ["latecomer"]], ids="+".join)
async def test_a_damaged_record_beside_a_gap_costs_only_itself(hub, damaged):
    room, a, b = await three_messages(hub)
    await hub.bus("latecomer").join(room)
    await begin_gap(hub)
    seqs = {word: seq for seq, word in enumerate(WORDS, 1)}
    seqs |= {word: (await a.send(room, word)).seq for word in ("fourth", "fifth")}
    async with stopped(hub) as streams:
        for word in damaged:
            flip(last_block(streams), word)
    kept = [word for word in seqs if word not in damaged]
    gone = [seqs[word] for word in damaged if word in seqs]

    for names in ([], BUCKETS):
        await delete_buckets(hub, *names)
        page = await b.wait(room)
        assert (bodies(page), lost(page)) == (kept, gone)
        assert (await a.status(room)).gaps == ((3, seqs["fourth"] - 1),)
        named = (await failed_checks(a))["damaged"]
        assert all(f"entry {seq}" in named for seq in gone) and (gone or "a change after entry 3" in named)


async def test_a_room_that_lost_its_start_and_its_value_keeps_its_messages(hub):
    room, a, _ = await three_messages(hub)
    async with stopped(hub) as streams:
        flip(last_block(streams), '"opened"')
    await delete_buckets(hub, ROOMS)
    await a.send(room, "fourth")
    assert bodies(await a.recap(room)) == [*WORDS, "fourth"]


async def test_what_is_no_record_at_all_is_passed_over(hub):
    room, a, b = await three_messages(hub)
    await hub.store.write(room_subject(room), b"\xff not a record")
    await hub.store.write(room_subject("no-room"), b'{"format":1}')
    await a.send(room, "fourth")
    await hub.restart_coordinator()
    assert bodies(await b.wait(room)) == [*WORDS, "fourth"]
    assert len((await a.search("fourth")).results) == 1


async def test_a_lost_task_or_packet_leaves_the_others_usable(hub):
    team, a = await gather_in(hub, "a", kind="pair")
    topic, _ = await gather_in(hub, "a", kind="topic")
    for word in WORDS[:2]:
        await a.task(team, f"{word} task")
        await a.send_packet(topic, Packet(recipient="b", task_id=word, summary=f"{word} packet"))
    async with stopped(hub) as streams:
        flip(last_block(streams), "first task")
        flip(last_block(streams), "first packet")
    assert "is lost" in (await a.next_task(team, "builder")).task.body
    await a.handoff(team, "builder", "done", "user")
    assert (await a.next_task(team, "builder")).task.body == "second task"
    assert [each.task_id for each in (await a.packet_log(topic)).packets] == ["second"]


@pytest.mark.parametrize("garbage", [b"{", b'{"format":1}'])
async def test_bad_derived_values_are_made_again(hub, garbage):
    room, a, b = await three_messages(hub)
    await b.ack(room, (await b.wait(room, limit=1)).seen)
    await hub.stop_coordinator()
    for name in BUCKETS:
        for key in await hub.store.values(name):
            await hub.store.write(bucket(name, key)[1], garbage)
    await hub.store.write(LEASE_SUBJECT, garbage)
    await hub.start_coordinator()
    assert bodies(await b.wait(room)) == WORDS[1:]
    assert (await a.send(room, "first", key="FIRST")).duplicate
    assert await failed_checks(a) == {}
    await hub.stop_coordinator()
    assert garbage not in [
        value.data for name in BUCKETS for value in (await hub.store.values(name)).values()
    ]


@pytest.mark.parametrize("accident", ["cut", "flip", "garbage"])
async def test_a_damaged_fact_is_read_again_from_the_log(hub, accident):
    team, a = await gather_in(hub, "a", kind="pair")
    for word in WORDS:
        await a.task(team, word)
    await hub.stop_coordinator()
    if accident == "garbage":
        await hub.store.write(bucket(FACTS, f"{await key_of(hub, team)}.task.t2")[1], b"[]")
    async with stopped(hub) as streams:
        block = last_block(streams, f"KV_{FACTS}")
        if accident == "cut":
            cut(block)
        elif accident == "flip":
            flip(block, '"seq":2')
    for word in WORDS:
        assert (await a.next_task(team, "builder", timeout=0)).task.body == word
        await a.handoff(team, "builder", "done", "user")


@pytest.mark.parametrize("name", [PRESENCE, ROOMS])
async def test_a_flipped_value_costs_no_other_room_its_own(hub, name):
    rooms = [await gather_in(hub, "a", "b", kind="topic", subject=word) for word in WORDS]
    for room, a, b in rooms:
        await a.send(room, "read")
        await b.ack(room, (await b.wait(room)).seen)
    async with stopped(hub) as streams:
        flip(last_block(streams, f"KV_{name}"), '"format"')
    assert [(await member(a, room, "b")).seen for room, a, _ in rooms] == [1, 1, 1]


async def test_a_fault_in_a_background_job_is_reported_and_stops_nothing(hubs, monkeypatch):
    async def faulty_service(rooms):
        raise ZeroDivisionError("planted")

    async def move_consumers(live):
        raise KeyError("planted")

    monkeypatch.setattr(supervision, "LONGEST_PAUSE", 0.01)
    monkeypatch.setattr(background, "MOVE_EVERY", 0.01)
    monkeypatch.setattr("natsbus.coordinator.service.main.SERVICES", [*SERVICES, faulty_service])
    monkeypatch.setattr(LiveRoom, "move_consumers", move_consumers)
    room, a, b = await three_messages(await hubs())

    async def both_are_named():
        detail = (await failed_checks(a)).get("job_failing", "")
        return "faulty_service" in detail and f"move_consumers in {room}" in detail

    await until(both_are_named)
    assert bodies(await b.wait(room)) == WORDS


async def test_a_checkup_finds_history_that_cannot_be_read_and_a_search_that_fails(hub, monkeypatch):
    _, a, _ = await three_messages(hub)

    async def refuse(*_):
        raise StoreError("planted")

    monkeypatch.setattr(Store, "create_reader", refuse)
    (hub.home / "search").write_text("a file where its folder should be")
    assert (await failed_checks(a)).keys() == {"history_unreadable", "search_failing"}


async def test_a_site_that_has_lost_its_floor_takes_a_new_one(hub):
    room, a, _ = await three_messages(hub)
    await erase_all(hub.store, STREAM, SITE_SUBJECT)
    await hub.restart_coordinator()
    assert (await a.send(room, "fourth")).seq > 10**12


async def test_checkups_read_a_long_log_in_turns(hub, monkeypatch):
    _, a, _ = await three_messages(hub)
    async with stopped(hub) as streams:
        flip(last_block(streams), "second")
    monkeypatch.setattr(checks, "SCAN_SECONDS", 0)
    verdicts = [(await a.call(Checkup())).ok for _ in range(6)]
    assert verdicts == [True] * 5 + [False]


async def test_in_a_cluster_an_entry_is_lost_only_when_most_nodes_lack_it(hub, monkeypatch):
    room, *_ = await three_messages(hub)
    async with stopped(hub) as streams:
        flip(last_block(streams), "second")
    store, leaders = Store(hub.store.connection, replicas=3), iter(["one", "one", "two"])

    async def depose():
        return next(leaders)

    monkeypatch.setattr(store, "depose_log_leader", depose)
    cache = EntryCache(store)
    for _ in range(3):
        with pytest.raises(StoreError, match="lacks confirmed records"):
            await cache.get(room, 2)
    assert (await cache.get(room, 2)).entry.type == "lost"
