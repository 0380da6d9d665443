"""What the coordinator does beside the commands: consumers, saving, and reading ahead."""

import asyncio
import json

import pytest

from natsbus.coordinator.storage import entry_cache
from natsbus.coordinator.storage.facts import RoomFacts
from natsbus.coordinator.storage.jetstream import PRESENCE, STREAM, Store, StoreError
from natsbus.coordinator.storage.records import LogPosition
from natsbus.coordinator.storage.room_log import RoomLog
from tests.support.rooms import bodies, gather_in
from tests.support.storage import key_of
from tests.support.waiting import until


async def consumers(hub):
    return (await hub.store.api(f"CONSUMER.LIST.{STREAM}"))["consumers"]


async def test_a_consumer_that_a_crash_left_behind_is_removed(hub):
    room, _ = await gather_in(hub, "a")
    await hub.stop_coordinator()
    for name in (f"{room}__gone-123456", "an-operators-own"):
        request = {"stream_name": STREAM, "config": {"durable_name": name, "ack_policy": "all"}}
        await hub.store.api(f"CONSUMER.DURABLE.CREATE.{STREAM}.{name}", request)
    await hub.start_coordinator()

    async def only_the_members_and_the_operators():
        return sorted(each["name"].partition("__")[2][:2] for each in await consumers(hub)) == ["", "a-"]

    await until(only_the_members_and_the_operators)


async def test_a_consumer_with_no_leader_stops_no_start_and_is_replaced(hub, monkeypatch):
    room, a, b = await gather_in(hub, "a", "b")
    await a.send(room, "hello")
    await hub.stop_coordinator()
    await hub.store.api(f"STREAM.DELETE.KV_{PRESENCE}")
    old, api = {each["created"] for each in await consumers(hub)}, Store.api

    async def leaderless(self, call, request=None):
        if call.startswith("CONSUMER.INFO."):
            raise StoreError("JetStream system temporarily unavailable", 10008)
        return await api(self, call, request)

    async def replaced():
        return len({each["created"] for each in await consumers(hub)} - old) == 2

    monkeypatch.setattr(Store, "api", leaderless)
    await hub.start_coordinator()
    assert bodies(await b.wait(room)) == ["hello"]
    await until(replaced)


async def test_a_cursor_is_saved_while_facts_are_still_being_written(hub, monkeypatch):
    saving, written = asyncio.Event(), asyncio.Event()
    monkeypatch.setattr(RoomFacts, "save", lambda _: saving.set() or written.wait())
    room, a, b = await gather_in(hub, "a", "b")
    await saving.wait()
    await a.send(room, "hello")
    await b.wait(room, (await b.wait(room)).seen, 0)

    async def saved():
        value = (await hub.store.values(PRESENCE)).get(await key_of(hub, room))
        return value and json.loads(value.data)["members"].get("b", {}).get("cursor") == 1

    await until(saved)
    written.set()


async def test_reading_ahead_through_shared_records_keeps_the_entry_that_it_came_for(hub, monkeypatch):
    monkeypatch.setattr(entry_cache, "AHEAD_BYTES", 20_000)
    monkeypatch.setattr(entry_cache, "CACHE_BYTES", 100_000)
    room, a = await gather_in(hub, "a", kind="topic")
    for _ in range(12):
        await asyncio.gather(*(a.send(room, "x") for _ in range(40)))
    await hub.restart_coordinator()
    assert [entry.seq for entry in (await hub.bus(patience=1).recap(room)).entries] == list(range(1, 481))


async def test_a_cancellation_that_meets_the_stores_answer_is_not_lost(hub, monkeypatch):
    """Or a service would outlive its term, and the next term would never begin."""
    connection = hub.store.connection
    publish = connection.publish

    async def cancel_with_the_answer(*args, **options):
        for answer in connection._resp_map.values():
            answer.add_done_callback(lambda _: asking.cancel())
        await publish(*args, **options)

    monkeypatch.setattr(connection, "publish", cancel_with_the_answer)
    asking = asyncio.create_task(hub.store.exists(STREAM))
    await asyncio.wait([asking])
    assert asking.cancelled()


async def test_a_leader_whose_log_is_short_is_made_to_step_down(hub, monkeypatch):
    room, _ = await gather_in(hub, "a")
    store, calls = Store(hub.store.connection, replicas=3), []
    api = store.api

    async def clustered(call, request=None):
        calls.append(call)
        return await api(call, request) if "MSG.GET" in call else {"cluster": {"leader": "home-2"}}

    monkeypatch.setattr(store, "api", clustered)
    log = RoomLog(store, room, lambda *_: None, None, None)
    await log.catch_up()
    log.end = LogPosition(log.end.position + 1, log.end.number + 1)
    with pytest.raises(StoreError, match="home-2 lacks confirmed records"):
        await log.catch_up()
    assert calls.count(f"STREAM.LEADER.STEPDOWN.{STREAM}") == 1
