"""A migration may be stopped after any change that it makes, and loses nothing."""

import asyncio
import json
import zipfile
from hashlib import sha256

import pytest

from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.jetstream import STREAM, Store
from natsbus.coordinator.transfer import loading, migration, snapshots, staging
from natsbus.coordinator.transfer.progress import Progress
from natsbus.disk import Reserve
from natsbus.hub.backup.archive import back_up
from natsbus.hub.process import launch
from tests.formats.sample import HERE, OPTIONS, expected_of, read_whole, within
from tests.support.rooms import refused
from tests.support.storage import failed_checks
from tests.support.waiting import until

pytestmark = pytest.mark.server

SAMPLE = "0.2.0"
EXPECTED = expected_of(SAMPLE)


@pytest.fixture
async def hub(hubs):
    hub = await hubs(**OPTIONS, archive_after=1e12, quiet_after=1e12)
    await hub.stop_coordinator()
    return hub


async def make_old(store, *, rebuilding=False):
    """Put the sample's streams in place of the site's. In a rebuild, natsbus 0.2 has just deleted the log."""
    await loading.remove_site(store)
    with zipfile.ZipFile(HERE / f"{SAMPLE}.zip") as sample:
        for name, described in json.loads(sample.read("manifest.json"))["streams"].items():
            if rebuilding and name == STREAM:
                data = sample.read(f"streams/{name}")
                manifest = {"described": described, "created": "", "sha256": sha256(data).hexdigest()}
                await store.ensure_stream(migration.REBUILD, "natsbus.upgrade.*", "")
                await store.write("natsbus.upgrade.chunk", data)
                await store.write("natsbus.upgrade.manifest", json.dumps(manifest | {"holder": "x"}).encode())
            else:
                with sample.open(f"streams/{name}") as source:
                    await snapshots.unpack(store, described, source, Progress())


async def assert_whole(hub):
    await hub.start_coordinator()
    assert within(EXPECTED, await read_whole(hub.bus("a"))) == EXPECTED
    assert not await migration.is_due(hub.store)
    await hub.stop_coordinator()


def stop_after(monkeypatch, changes):
    """Gives an event that is set once the store has had so many changes. It then takes no more requests."""
    ask, stopped, count = Store._ask, asyncio.Event(), 0

    async def stopping(store, subject, *rest):
        nonlocal count
        if stopped.is_set():
            await asyncio.Future()
        answer = await ask(store, subject, *rest)
        if not any(word in subject for word in (".INFO", ".GET.", "CONSUMER.")):
            count += 1
            if count == changes:
                stopped.set()
                await asyncio.Future()
        return answer

    monkeypatch.setattr(Store, "_ask", stopping)
    return stopped


@pytest.mark.slow
@pytest.mark.parametrize(("rebuilding", "server_too"), [(False, True), (True, False)])
async def test_a_kill_after_any_step_loses_nothing(hub, monkeypatch, rebuilding, server_too):
    for step in range(1, 100):
        await make_old(hub.store, rebuilding=rebuilding)
        if server_too:  # so that the sample, which is not synced, is on the disk
            hub.server.terminate()
            await hub.server.wait()
            await hub.start_server()
        with monkeypatch.context() as patch:
            stopped = stop_after(patch, step)
            running = asyncio.create_task(
                migration.Migration(Store(hub.store.connection), hub.home, Progress()).run()
            )
            await until(lambda running=running, stopped=stopped: running.done() or stopped.is_set())
            if server_too:
                hub.server.kill()
                await hub.server.wait()
            running.cancel()
            await asyncio.wait([running])
        if server_too:
            await hub.start_server()
        await assert_whole(hub)
        if not stopped.is_set():
            break
    assert step > 20 and running.result() is None


async def test_it_keeps_an_operators_settings_and_consumer_and_drops_the_digests(hub):
    store = hub.store
    await make_old(store)
    await store.api(f"STREAM.UPDATE.{STREAM}", await store.config(STREAM) | {"max_bytes": 10**9})
    config = {"durable_name": "an-operators-own", "ack_policy": "all"}
    await store.api(f"CONSUMER.CREATE.{STREAM}.an-operators-own", {"stream_name": STREAM, "config": config})

    async def has_digests(stream):
        return any([b'"digest"' in each.data async for each in store.read(stream, ">")])

    streams = STREAM, "KV_natsbus_facts"
    assert all([await has_digests(stream) for stream in streams])
    await assert_whole(hub)
    assert not any([await has_digests(stream) for stream in streams])
    assert (await store.config(STREAM))["max_bytes"] == 10**9
    assert "an-operators-own" in await store.consumer_names()
    await hub.start_coordinator()
    assert await failed_checks(hub.bus()) == {}


async def test_nothing_is_removed_where_the_copy_is_not_whole_or_has_no_space(hub, monkeypatch):
    await make_old(hub.store)
    before = await hub.store.info(STREAM)
    run = migration.Migration(hub.store, hub.home, Progress()).run
    with monkeypatch.context() as patch, refused("unavailable", "MB of free space"):
        patch.setattr(migration.disk, "LOG", Reserve(10**18, share=1))
        await run()
    write = Store.write
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="is damaged"):
        patch.setattr(Store, "write", lambda store, subject, data: write(store, subject, data[:-1]))
        await run()
    assert (await hub.store.info(STREAM))["created"] == before["created"]
    await assert_whole(hub)


async def test_no_successor_goes_on_while_the_coordinator_that_may_delete_the_log_is_connected(
    hub, monkeypatch
):
    async def die():
        if await staging.holds(hub.store, staging.MANIFEST):
            raise StoreError("planted")

    async def is_gone(holder):
        return holder != "frozen"

    await make_old(hub.store)
    with pytest.raises(StoreError, match="planted"):
        await migration.Migration(hub.store, hub.home, Progress(), "frozen", secure=die).run()
    with pytest.raises(StoreError, match="still connected"):
        await migration.Migration(hub.store, hub.home, Progress(), "next", is_gone).run()
    monkeypatch.setattr(launch, "ensure", lambda _: None)  # a quick hub has no supervisor
    with refused("conflict", "would not be whole"):
        await back_up(hub.settings, hub.cwd / "b", Progress())
    await assert_whole(hub)


async def test_callers_are_told_how_far_it_has_come_and_waits_carry_on(hub, monkeypatch):
    load, may_load = loading.load, asyncio.Event()

    async def held(*arguments):
        await may_load.wait()
        await load(*arguments)

    monkeypatch.setattr(loading, "load", held)
    await make_old(hub.store)
    starting = asyncio.create_task(hub.start_coordinator())
    await until(lambda: staging.holds(hub.store, staging.MANIFEST))
    waiting = asyncio.create_task(hub.bus("a", start_hub=False).wait("topic"))
    with refused("unavailable", r"is migrating its store\. Checking the copy: \d+%"):
        await hub.bus(start_hub=False, patience=0.2).ping()
    may_load.set()
    await starting
    assert (await waiting).entries
