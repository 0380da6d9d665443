"""A backup is whole or is refused, whatever happens to the store meanwhile, and so is a restore."""

import asyncio
import os
import signal
import zipfile
from pathlib import Path

import pytest
from msgspec import json

from natsbus.coordinator.search import indexing
from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.jetstream import STREAM, Store, room_subject
from natsbus.coordinator.transfer import dump, loading, staging
from natsbus.coordinator.transfer.progress import Progress
from natsbus.hub.backup import archive
from natsbus.hub.backup.loading import Backup
from natsbus.hub.layout import Hub
from natsbus.hub.process import launch, pidfiles
from natsbus.protocol.ops.compat_agent_bus import Draft
from tests.support.rooms import bodies, gather_in, is_, refused
from tests.support.slow_disk import slow_server
from tests.support.storage import failed_checks, holders
from tests.support.waiting import until

pytestmark = pytest.mark.server

SECRET = "zqhunter"


@pytest.fixture
def hub(hub, monkeypatch):
    monkeypatch.setattr(launch, "ensure", lambda _: None)  # a quick hub has no supervisor
    return hub


async def restore(hub, file, **options):
    await hub.stop_coordinator()
    await loading.remove_site(hub.store)
    with archive.opened(file) as (opened, manifest):
        await Backup(opened, manifest, Progress(), **options).load_into(hub.store, hub.home)
    await hub.start_coordinator()


@pytest.mark.parametrize("before", ["_copy_log", "_copy_files", "_copy_late_erasures", "_count_records"])
async def test_what_is_erased_meanwhile_is_whole_or_gone(hub, monkeypatch, before):
    room, a = await gather_in(hub, "a", kind="topic")
    doomed, _ = await gather_in(hub, "a", subject="doomed")
    (file := hub.cwd / "file").write_text(SECRET)
    for where in (doomed, room, room):
        await a.send(where, "with a file", files=[str(file)])
    await hub.restart_coordinator()  # which saves the rooms' values
    step = getattr(dump._Writer, before)

    async def erasing_first(writer):
        await a.redact(room, 1)
        await a.delete(doomed)
        await a.send(room, "too late", files=[str(file)])
        return await step(writer)

    monkeypatch.setattr(dump._Writer, before, erasing_first)
    await archive.back_up(hub.settings, hub.cwd / "b", Progress())
    await restore(hub, hub.cwd / "b")
    assert (await a.erasing()).pending == 0
    assert [row.room for row in (await a.rooms(all=True)).rooms] == [room]
    entries = (await a.recap(room)).entries
    assert entries[0].redacted == (before != "_count_records") and entries[1].files
    for entry in entries:
        assert entry.redacted or Path((await a.fetch(room, entry.seq)).files[0].path).read_text() == SECRET
    objects = await hub.store.subjects("OBJ_natsbus_files", "$O.natsbus_files.C.>")
    assert len(objects) == sum(bool(entry.files) for entry in entries)
    assert await failed_checks(a) == {}


async def test_a_room_whose_deletion_is_all_but_finished_is_left_out(hub, monkeypatch):
    doomed, a = await gather_in(hub, "a", subject="doomed")
    (file := hub.cwd / "file").write_text(SECRET)
    await a.send(doomed, "with a file", files=[str(file)])
    copy_files, purge = dump._Writer._copy_files, indexing.purge
    contents_erased, backed_up, deleting = asyncio.Event(), asyncio.Event(), []

    async def slow_purge(rooms):
        contents_erased.set()
        await backed_up.wait()
        await purge(rooms)

    async def deleting_first(writer):
        deleting.append(asyncio.create_task(a.delete(doomed)))
        await contents_erased.wait()
        await copy_files(writer)

    monkeypatch.setattr(indexing, "purge", slow_purge)
    monkeypatch.setattr(dump._Writer, "_copy_files", deleting_first)
    manifest = await archive.back_up(hub.settings, hub.cwd / "b", Progress())
    backed_up.set()
    await deleting[0]
    assert manifest.contents.records == {}


async def test_a_restore_that_stopped_before_it_left_its_mark_is_no_site(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    await a.send(room, "one")
    await archive.back_up(hub.settings, hub.cwd / "b", Progress())
    await staging.create(hub.store)
    await restore(hub, hub.cwd / "b")
    assert bodies(await a.recap(room)) == ["one"]


async def test_a_log_that_lacks_records_is_saved_and_restored_only_when_the_user_says_so(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    for body in ("one", "two", "three"):
        await a.send(room, body)
    await hub.restart_coordinator()
    positions = [each.position async for each in hub.store.read(STREAM, room_subject(room))]
    await hub.store.erase(STREAM, positions[-2])
    file = hub.cwd / "b"
    with refused("conflict", rf"counts differ.*{room} \(1\)"):
        await archive.back_up(hub.settings, file, Progress())
    assert list(hub.cwd.iterdir()) == []
    await archive.back_up(hub.settings, file, Progress(), damaged=True)
    with refused("conflict", "counts differ"):
        await restore(hub, file)
    assert not await hub.store.exists(STREAM) and await staging.holds(hub.store, staging.RESTORING)
    await restore(hub, file, damaged=True)
    assert [entry.type for entry in (await a.recap(room)).entries] == ["", "lost", ""]
    assert (await failed_checks(a)).keys() == {"damaged"}


async def test_a_read_that_skips_records_fails_the_backup(hub, monkeypatch):
    room, a = await gather_in(hub, "a", kind="topic")
    await a.send(room, SECRET)
    read = Store.read

    async def skipping(store, stream, subject, *rest, **options):
        async for message in read(store, stream, subject, *rest, **options):
            if subject != room_subject("*") or b'"joined"' not in message.data:
                yield message

    monkeypatch.setattr(Store, "read", skipping)
    with refused("unavailable", "counts differ.* 2 in place of 3"):
        await archive.back_up(hub.settings, hub.cwd / "b", Progress(), damaged=True)


async def test_a_restore_checks_its_counts_and_can_be_tried_again_after_any_failure(hub, monkeypatch):
    room, a = await gather_in(hub, "a", kind="topic")
    await a.send(room, "one")
    file = hub.cwd / "b"
    await archive.back_up(hub.settings, file, Progress())
    with zipfile.ZipFile(file) as whole, zipfile.ZipFile(hub.cwd / "edited", "w") as edited:
        manifest = json.decode(whole.read(archive.MANIFEST))
        manifest["contents"]["records"][room] += 1
        for name in whole.namelist():
            edited.writestr(name, json.encode(manifest) if name == archive.MANIFEST else whole.read(name))
    with pytest.raises(StoreError, match="counts differ"):
        await restore(hub, hub.cwd / "edited")

    async def gone(*_):
        monkeypatch.setattr(Store, "delete", gone)  # so that nothing is undone, as after a kill
        raise StoreError("planted")

    with pytest.raises(StoreError, match="planted"):
        monkeypatch.setattr(loading, "_fill", gone)
        await restore(hub, file)
    monkeypatch.undo()
    assert await hub.store.exists(STREAM) and await staging.holds(hub.store, staging.RESTORING)
    serving = asyncio.create_task(hub.start_coordinator())
    with refused("unavailable"):
        await hub.bus(start_hub=False, patience=0.5).ping()
    with archive.opened(file) as (opened, manifest):
        await Backup(opened, manifest, Progress()).load_into(hub.store, hub.home)
    await serving
    assert bodies(await a.recap(room)) == ["one"]


@pytest.mark.slow
@pytest.mark.parametrize("sync_ms", [2, 10])
async def test_on_a_slow_disk_a_killed_restore_changes_nothing_and_waits_outlast_the_next(
    machines, tmp_path, monkeypatch, sync_ms
):
    monkeypatch.setenv("NATSBUS_SERVER_BIN", slow_server(tmp_path, sync_ms))
    hub = machines("hub")
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    long, _ = await gather_in(hub, "a", kind="topic", subject="long")
    (file := hub.cwd / "file").write_bytes(SECRET.encode() + os.urandom(3_000_000))
    for start in range(0, 200, 50):
        await a.send_all(long, [Draft(SECRET, key=str(number)) for number in range(start, start + 50)])
    sent = await a.send(long, "a file", files=[str(file)])
    assert (await hub.cli("backup", "b"))["rooms"] == 2
    waiting = asyncio.create_task(b.wait(room, timeout=100))
    await until(lambda: is_(a, room, "b", "waiting"))

    draft, server = Hub(hub.home / "restoring"), hub.pid("server")
    restoring = await hub.spawn("restore", "b", "--yes")
    await until(lambda: pidfiles.holder(draft, "server"))
    restoring.send_signal(signal.SIGKILL)
    await restoring.wait()
    assert hub.pid("server") == server and not waiting.done()

    replaced = Path((await hub.cli("restore", "b", "--yes"))["replaced"])
    assert not draft.home.exists()
    await a.send(room, "after")
    assert bodies(await waiting) == ["after"]
    assert (await a.send(long, SECRET, key="199")).duplicate
    fetched = await a.fetch(long, sent.seq, into=str(hub.cwd / "fetched"))
    assert Path(fetched.files[0].path).read_bytes() == file.read_bytes()
    assert (await a.redact(long, 7)).erased
    await a.delete(long)
    assert (await a.erasing()).pending == 0
    assert [found for found in holders(hub.home, SECRET) if replaced not in found.parents] == []
