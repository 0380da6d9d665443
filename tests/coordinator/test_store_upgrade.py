"""A store that natsbus 0.1 made is upgraded at its first erasure, and no interruption loses anything."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress

import pytest

from natsbus import BusError
from natsbus.coordinator.erasing import upgrade
from natsbus.coordinator.service.leader import LeaderLease, Sighting
from natsbus.coordinator.storage import snapshots
from natsbus.coordinator.storage.jetstream import ROOMS, STREAM, Store, bucket, room_subject
from natsbus.hub.backup.archive import open_store
from tests.support.released import released_program
from tests.support.rooms import bodies, gather_in, refused
from tests.support.sites import Cluster, own_server
from tests.support.storage import failed_checks, flip, holders, last_block, snapshot, stopped
from tests.support.waiting import until

SECRET = "zqhunter"


async def make_old(store):
    """Give an empty site the streams that natsbus 0.1 made."""
    for stream, subjects, config in (
        (STREAM, room_subject("*"), {}),
        (*bucket(ROOMS, ">"), {"max_msgs_per_subject": 1}),
    ):
        if await store.exists(stream):
            await store.api(f"STREAM.DELETE.{stream}")
        await store.ensure_stream(stream, subjects, "old", deny_delete=True, **config)


async def fill(machine):
    room, a, b = await gather_in(machine, "a", "b", kind="topic")
    for body in ("read", SECRET, "unread"):
        await a.send(room, body, key=body[:4])
    await b.ack(room, (await b.wait(room, limit=1)).seen)
    return room, a, b


async def assert_whole(room, a, b, second):
    assert bodies(await a.recap(room)) == ["read", second, "unread"]
    assert bodies(await b.wait(room)) == [second, "unread"]
    assert (await a.send(room, "read", key="read")).duplicate


@pytest.fixture
async def old(hub):
    await hub.stop_coordinator()
    await make_old(hub.store)
    await hub.start_coordinator()
    return hub


async def test_the_first_erasure_upgrades_it_while_waits_carry_on(old):
    room, a, b = await fill(old)
    other, _, _ = await gather_in(old, "a", "b", kind="topic", subject=f"{SECRET} subject")
    quiet, _, _ = await gather_in(old, "a", "b", subject="quiet")
    config = {"durable_name": "an-operators-own", "ack_policy": "all"}
    await old.store.api(
        f"CONSUMER.DURABLE.CREATE.{STREAM}.an-operators-own", {"stream_name": STREAM, "config": config}
    )
    await old.restart_coordinator()
    waiting = asyncio.create_task(b.wait(quiet))
    assert (await a.delete(other)).erased
    assert (await a.redact(room, 2)).erased
    assert holders(old.home, SECRET) == []
    await assert_whole(room, a, b, "[redacted]")
    await a.send(quiet, "still here")
    assert bodies(await waiting) == ["still here"]
    assert "an-operators-own" in await old.store.consumer_names()
    assert not await old.store.exists(upgrade.COPY)
    assert await failed_checks(a) == {}


@pytest.mark.parametrize("obstacle", ["free on the hub's disk", "damaged record", "last try failed"])
async def test_where_it_is_not_safe_redact_refuses_and_delete_says_what_stays(old, monkeypatch, obstacle):
    async def forbidden(*_):
        raise upgrade.StoreError("planted")

    room, a, _ = await fill(old)
    monkeypatch.setattr(upgrade, "_failures", {})
    if obstacle == "damaged record":
        async with stopped(old) as streams:
            flip(last_block(streams), SECRET)
    elif obstacle == "last try failed":
        monkeypatch.setattr(snapshots, "load", forbidden)
    else:
        monkeypatch.setattr(upgrade, "SPARE_BYTES", shutil.disk_usage(old.home).total)
    with refused("conflict", obstacle):
        await a.redact(room, 1)
    assert bodies(await a.recap(room))[0] == "read"
    deleted = await a.delete(room)
    assert not (deleted.erased or deleted.pending) and obstacle in deleted.next
    assert (await a.rooms(all=True)).rooms == []
    if obstacle == "last try failed":  # which passes, and then the next erasure takes this room along
        monkeypatch.undo()
        assert (await a.delete((await a.open("other")).room)).erased
        assert (await a.erasing()).pending == 0
        assert holders(old.home, SECRET) == []
    elif obstacle == "free on the hub's disk":
        assert await old.store.count(STREAM, room_subject(room)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("server_too", [False, True])
async def test_a_kill_after_any_step_loses_nothing(old, monkeypatch, server_too):
    room, a, b = await fill(old)
    put_back = await snapshot(old)
    originals = {(Store, "_ask"): Store._ask, (snapshots, "_send_chunk"): snapshots._send_chunk}
    for step in range(1, 100):
        changes, killed = [], asyncio.Event()

        def dying(original, changes=changes, killed=killed, step=step):
            async def ask(store, subject, *rest):
                if killed.is_set():
                    await asyncio.Future()
                answer = await original(store, subject, *rest)
                reads = (".INFO", ".GET.", "CONSUMER.", "lease", "presence")
                if not any(word in subject for word in reads):
                    changes.append(subject)
                    if len(changes) == step:
                        killed.set()
                        await asyncio.Future()
                return answer

            return ask

        for (owner, name), original in originals.items():
            monkeypatch.setattr(owner, name, dying(original))
        asking = asyncio.create_task(a.redact(room, 2))
        await until(lambda asking=asking, killed=killed: asking.done() or killed.is_set())
        if not killed.is_set():
            break
        asking.cancel()
        if server_too:
            old.server.kill()
            await old.server.wait()
        await old.stop_coordinator()
        monkeypatch.undo()
        if server_too:
            await old.start_server()
        await old.start_coordinator()
        assert bodies(await a.recap(room))[::2] == ["read", "unread"], changes
        assert (await a.redact(room, 2)).erased, changes
        await assert_whole(room, a, b, "[redacted]")
        await until(lambda: not holders(old.home, SECRET))  # the server drops a broken-off restore in seconds
        await put_back()
    assert step > 15 and asking.result().erased


async def test_no_successor_goes_on_while_the_coordinator_that_may_delete_the_log_is_connected(old):
    room, a, b = await fill(old)
    await old.stop_coordinator()
    connection = await old.connect()
    frozen = LeaderLease(Store(connection), "frozen", "memory")
    await frozen.acquire(Sighting())
    steps = upgrade.Upgrade(Store(connection), frozen, old.home)
    await steps._rehearse()
    await steps._save_copy()
    await frozen.release()
    successor = LeaderLease(old.store, "successor", "memory")
    await successor.acquire(Sighting())
    with pytest.raises(upgrade.StoreError, match="still connected"):
        await upgrade.Upgrade(old.store, successor, old.home).finish()
    await successor.release()
    await connection.close()
    await old.start_coordinator()
    await assert_whole(room, a, b, SECRET)
    assert not (await old.store.config(STREAM)).get("deny_delete")


@pytest.mark.slow
async def test_a_hub_that_the_release_ran(machine, tmp_path):
    program = released_program(tmp_path / "released")
    room = (await machine.cli("open", "notes", "--kind", "topic", program=program))["room"]
    await machine.cli("join", room, "--as", "a", program=program)
    for body in ("kept", SECRET):
        await machine.cli("send", room, body, "--as", "a", program=program)
    await machine.cli("down", program=program)
    assert (await machine.cli("redact", room, 2, "--yes"))["erased"]
    assert holders(machine.home, SECRET) == []
    assert bodies(await machine.cli("recap", room, program=program)) == ["kept", "[redacted]"]


@pytest.mark.slow
async def test_a_nats_of_the_users_own(machines):
    user = await own_server(machines, "own")
    coordinator = user("coordinator")
    async with open_store(coordinator.settings) as store:
        await make_old(store)
    await coordinator.spawn("coordinator")
    room, a, b = await fill(user("desk"))
    assert (await a.redact(room, 2)).erased
    await assert_whole(room, a, b, "[redacted]")
    assert holders(coordinator.home.parents[1], SECRET) == []


@pytest.mark.slow
@pytest.mark.parametrize("kill_at", [None, "STREAM.DELETE", "STREAM.RESTORE"])
async def test_a_cluster(machines, kill_at):
    cluster = await Cluster.start(machines)
    await cluster.whole()
    async with open_store(cluster.nodes[0].settings) as store:
        await make_old(store)
    os.kill((await cluster.active()).pid("coordinator"), signal.SIGKILL)  # the next one finds them
    await cluster.whole()
    room, a, b = await fill(cluster.nodes[0])

    async def redacted():
        with suppress(BusError):
            return (await a.redact(room, 2)).erased

    async with open_store(cluster.nodes[0].settings) as store:
        assert (await store.config(STREAM))["deny_delete"]
        victims = [(await cluster.active()).pid("coordinator")]

        async def kill(_):
            while victims:
                os.kill(victims.pop(), signal.SIGKILL)

        if kill_at:
            await store.connection.subscribe(f"$JS.API.{kill_at}.{STREAM}", cb=kill)
        await until(redacted, 180)
        assert not (kill_at and victims)
    await assert_whole(room, a, b, "[redacted]")
    await cluster.whole()
