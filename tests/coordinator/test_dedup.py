"""A command takes effect once at most, and never after its caller was refused, whichever try comes first."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from natsbus.client import retry
from natsbus.coordinator.erasing.eraser import Eraser
from natsbus.coordinator.handlers import posting
from natsbus.coordinator.service.dispatch import Dispatcher
from natsbus.coordinator.service.leader import LeaderLease
from natsbus.coordinator.storage import dedup
from natsbus.coordinator.storage.jetstream import STREAM, Store, StoreError, room_subject
from natsbus.coordinator.storage.room_log import RoomLog
from natsbus.rules import messages
from tests.faults.wire import Wire, code
from tests.support.rooms import bodies, gather_in, is_, refused
from tests.support.waiting import until


def lose_an_answer(monkeypatch, meanwhile):
    """The next send is stored, `meanwhile` happens, and its caller hears that there is no outcome."""
    reply = Dispatcher._reply

    async def losing(self, subject, data, bounce=""):
        if b'"recipients"' in data:
            monkeypatch.setattr(Dispatcher, "_reply", reply)
            await meanwhile(self._rooms)
            data = b'{"error":{"code":"unconfirmed","message":"Lost.","next":"Again."}}'
        await reply(self, subject, data, bounce)

    monkeypatch.setattr(Dispatcher, "_reply", losing)


@pytest.mark.parametrize("failover", [False, True])
async def test_a_held_up_try_cannot_land_after_its_retry_was_refused(hub, failover):
    room, a = await gather_in(hub, "a")
    wire = await Wire.of(hub)
    await a.signal(room, "pause")
    assert code(await wire.ask("send", "one", "a", age=5, room=room, body="late")) == "room_paused"
    await a.signal(room, "wake")
    if failover:
        await hub.restart_coordinator()
    for age in (0, 2):
        assert code(await wire.ask("send", "one", "a", age=age, room=room, body="late")) == "unconfirmed"
    assert bodies(await a.recap(room)) == []
    assert not code(await wire.ask("send", "one", "a", age=6, room=room, body="asked again"))


async def test_a_held_up_try_is_not_stored_again_by_the_next_coordinator(hub):
    room, a = await gather_in(hub, "a")
    wire = await Wire.of(hub)
    await wire.ask("send", "one", "a", age=5, room=room, body="once")
    await hub.restart_coordinator()
    await wire.ask("send", "one", "a", room=room, body="once")
    assert bodies(await a.recap(room)) == ["once"]


async def test_the_retries_after_a_failover_share_their_reads_of_the_log(hub, monkeypatch):
    room, a = await gather_in(hub, "a", kind="topic")
    wire, reads, seek = await Wire.of(hub), [], dedup.StoredOutcomes._seek
    first = [await wire.ask("send", str(n), "a", room=room, body=str(n)) for n in range(30)]
    await hub.restart_coordinator()
    monkeypatch.setattr(dedup.StoredOutcomes, "_seek", lambda *args: reads.append(1) or seek(*args))
    again = await asyncio.gather(
        *(wire.ask("send", str(n), "a", age=3, room=room, body=str(n)) for n in range(30))
    )
    assert [sent["seq"] for sent in again] == [sent["seq"] for sent in first]
    assert (await a.status(room)).messages == 30
    assert 0 < len(reads) < 15


async def test_retries_that_queue_in_a_room_share_their_catch_up(hub, monkeypatch):
    room, a = await gather_in(hub, "a", kind="topic")
    wire, reads, catch_up = await Wire.of(hub), [], RoomLog._catch_up
    monkeypatch.setattr(RoomLog, "_catch_up", lambda log: reads.append(1) or catch_up(log))
    await asyncio.gather(*(wire.ask("send", str(n), "a", age=3, room=room, body=str(n)) for n in range(30)))
    assert (await a.status(room)).messages == 30
    assert 0 < len(reads) < 15


async def test_a_retry_after_the_laptop_slept_says_how_old_it_is(hub, monkeypatch):
    room, a = await gather_in(hub, "a")

    async def sleep_for_an_hour(rooms):
        monkeypatch.setattr(retry, "time", SimpleNamespace(time=lambda: time.time() + 3600))
        outcomes = rooms.get(room).log.outcomes
        outcomes._done.clear()
        outcomes._since = time.monotonic() - dedup.REMEMBER_SECONDS

    lose_an_answer(monkeypatch, sleep_for_an_hour)
    await a.send(room, "once")
    assert bodies(await a.recap(room)) == ["once"]


async def test_a_send_that_landed_before_its_sender_was_evicted_is_not_called_refused(hub, monkeypatch):
    room, a = await gather_in(hub, "a")
    lose_an_answer(monkeypatch, lambda _: a.evict(room, "a"))
    with refused("unconfirmed"):
        await a.send(room, "stored")
    assert bodies(await a.recap(room)) == ["stored"]


async def test_a_fault_after_the_commit_is_not_called_a_refusal(hub, monkeypatch):
    room, a = await gather_in(hub, "a")
    monkeypatch.setattr(posting, "Sent", None)
    with refused("unconfirmed") as caught:
        await a.send(room, "stored")
    monkeypatch.undo()
    assert (await a.send(room, "stored", key=caught.value.details["key"])).duplicate


async def test_an_append_that_landed_unanswered_wakes_its_reader(hubs, monkeypatch):
    hub = await hubs(archive_after=0.4)  # which sets how often the coordinator looks
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    waiting = asyncio.create_task(b.wait(room, timeout=30))
    await until(lambda: is_(a, room, "b", "waiting"))
    write = Store.write

    async def unanswered(self, subject, data, *args, **options):
        position = await write(self, subject, data, *args, **options)
        if b"last words" in data:
            raise StoreError("timeout")
        return position

    monkeypatch.setattr(Store, "write", unanswered)
    assert (
        code(await (await Wire.of(hub)).ask("send", "one", "a", room=room, body="last words"))
        == "unconfirmed"
    )
    assert bodies(await waiting) == ["last words"]


async def test_a_held_up_try_of_a_wait_does_not_end_it(hub):
    room, a, _ = await gather_in(hub, "a", "b")
    wire = await Wire.of(hub)
    live = asyncio.create_task(wire.ask("wait", "one", "b", room=room))
    await until(lambda: is_(a, room, "b", "waiting"))
    await wire.ask("wait", "one", "b", room=room, timeout=0)
    assert code(await live) == "unconfirmed", "which a client asks again, where `superseded` would stop it"


async def test_a_deletion_takes_along_nothing_that_waited_for_the_same_sync(hub, monkeypatch):
    room, a = await gather_in(hub, "a", kind="topic")
    monkeypatch.setattr(Eraser, "lacks_space", lambda _: True)  # so that the deletion's record stays
    await asyncio.gather(*(a.send(room, "private") for _ in range(10)), a.delete(room))
    assert b"private" not in (await hub.store.last(STREAM, room_subject(room))).data
    await hub.stop_coordinator()
    await hub.store.api("STREAM.DELETE.KV_natsbus_rooms")
    await hub.start_coordinator()
    assert (await a.rooms(all=True)).rooms == []


async def test_a_coordinator_that_outlived_its_lease_stores_nothing_that_it_had_in_hand(hub, monkeypatch):
    room, a = await gather_in(hub, "a")
    send, held = messages.send, LeaderLease.held

    def frozen_meanwhile(*args):
        monkeypatch.setattr(LeaderLease, "held", False)
        return send(*args)

    monkeypatch.setattr(messages, "send", frozen_meanwhile)
    assert code(await (await Wire.of(hub)).ask("send", "one", "a", room=room, body="late")) == "unconfirmed"
    monkeypatch.setattr(LeaderLease, "held", held)
    assert bodies(await a.recap(room)) == []


async def test_a_write_that_met_a_full_disk_is_not_called_refused(hub, monkeypatch):
    room, a = await gather_in(hub, "a")

    async def full(*_, **__):
        raise StoreError("write 1.blk: no space left on device")

    monkeypatch.setattr(RoomLog, "_append", full)
    with refused("unconfirmed", "disk is full"):
        await a.send(room, "another node may have it")
