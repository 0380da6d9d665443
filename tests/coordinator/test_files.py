"""An entry's files are whole, only its readers get them, and bytes that no entry has are erased."""

import asyncio
import hashlib
import os
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from natsbus.client.files import transfer
from natsbus.coordinator.files import store
from natsbus.coordinator.files.store import FileStore
from natsbus.coordinator.service.dispatch import Dispatcher
from natsbus.coordinator.storage.objects import BUCKET, FILES_STREAM
from natsbus.protocol import limits
from natsbus.protocol.entries import AttachedFile
from natsbus.protocol.ops.files import CHUNK_BYTES, PutChunk, StartUpload, Upload
from tests.support.agents import listed
from tests.support.rooms import gather_in, refused
from tests.support.sites import enrolled, linked_sites
from tests.support.waiting import until


def make(folder, name="data.bin", size=3 * CHUNK_BYTES + 5):
    path = folder / name
    path.write_bytes(random.Random(name).randbytes(size))
    return path


async def stored_messages(hub):
    return (await hub.store.api(f"STREAM.INFO.{FILES_STREAM}"))["state"]["messages"]


async def nothing_stored(hub):
    return await stored_messages(hub) == 0


async def fetched(bus, room, seq):
    return [Path(file.path).read_bytes() for file in (await bus.fetch(room, seq)).files]


async def test_files_of_any_size_reach_another_machine_whole_also_after_a_restart(hub, machines):
    room, a = await gather_in(hub, "a")
    b = hub.admit(machines("laptop")).bus("b")
    await b.join(room)
    sizes = (0, 1, CHUNK_BYTES, (transfer.IN_FLIGHT + 2) * CHUNK_BYTES + 1)
    paths = [make(hub.cwd, f"f{size}", size) for size in sizes]
    await a.send(room, "see these", files=paths)
    await hub.restart_coordinator()
    heard = await b.wait(room)
    contents = [path.read_bytes() for path in paths]
    assert tuple(replace(file, text=None) for file in heard.entries[0].files) == tuple(
        AttachedFile(path.name, len(data), hashlib.sha256(data).hexdigest())
        for path, data in zip(paths, contents, strict=True)
    )
    assert f'fetch(room="{room}", seq=1)' in heard.next
    assert await fetched(b, room, 1) == contents


async def test_a_nats_client_reads_a_file_as_an_object_and_its_own_objects_are_left_alone(hub):
    room, a = await gather_in(hub, "a")
    await a.send(room, "see this", files=[path := make(hub.cwd)])
    objects = await (await hub.connect()).jetstream().object_store(BUCKET)
    (info,) = await objects.list()
    assert (await objects.get(info.name)).data == path.read_bytes()
    await objects.put("an operator's", b"kept")
    await hub.restart_coordinator()
    await a.delete(room)
    assert [(await objects.get(info.name)).data for info in await objects.list()] == [b"kept"]


async def test_say_and_ask_attach_files_and_a_wrong_name_is_refused_before_the_upload(hub):
    room, a = await gather_in(hub, "a")
    back, path = await listed(hub, "back"), make(hub.cwd)
    with refused("invalid", "No listed agent"):
        await a.ask("nobody", "Why?", files=[path])
    assert not await hub.store.exists(FILES_STREAM)
    asked = await a.ask("back", "Why?", timeout=0, files=[path])
    said = await a.say(room, "Use this", files=[path])
    assert (
        await fetched(back, asked.room, asked.question)
        == await fetched(a, room, said.seq)
        == [path.read_bytes()]
    )


async def test_a_refused_or_duplicate_send_leaves_no_bytes_and_a_key_covers_the_files(hub):
    room, a = await gather_in(hub, "a", hard_cap=1)
    first, other = make(hub.cwd, "a.bin", 10), make(hub.cwd, "b.bin", 10)
    await a.send(room, "one", key="k", files=[first])
    assert (await a.send(room, "one", key="k", files=[first])).duplicate
    with refused("conflict", "another body"):
        await a.send(room, "one", key="k", files=[other])
    with refused("cap_reached"):
        await a.send(room, "two", files=[other])

    async def only_the_first_is_left():
        return await stored_messages(hub) == 3  # its chunk, and its information before and after the commit

    await until(only_the_first_is_left)
    assert await fetched(a, room, 1) == [first.read_bytes()]


async def test_an_upload_starts_over_when_the_coordinator_restarts_under_it(hub, monkeypatch):
    room, a = await gather_in(hub, "a")
    path, put, reached = make(hub.cwd), FileStore.put, asyncio.Event()

    async def stall_once(self, machine, op):
        if op.chunk == 2 and not reached.is_set():
            reached.set()
            await asyncio.Event().wait()
        await put(self, machine, op)

    monkeypatch.setattr(FileStore, "put", stall_once)
    sending = asyncio.create_task(a.send(room, "see this", files=[path]))
    await reached.wait()
    await hub.restart_coordinator()
    assert await fetched(a, room, (await sending).seq) == [path.read_bytes()]

    async def the_broken_upload_is_erased():
        return await stored_messages(hub) == 4 + 2

    await until(the_broken_upload_is_erased)


@pytest.mark.slow
async def test_a_send_whose_answer_was_lost_with_its_coordinator_keeps_its_files(hub, monkeypatch):
    room, a = await gather_in(hub, "a")
    path, reply, stored = make(hub.cwd), Dispatcher._reply, asyncio.Event()

    async def lose_once(self, subject, data, *rest):
        if b'"recipients"' in data and not stored.is_set():
            return stored.set()
        return await reply(self, subject, data, *rest)

    monkeypatch.setattr(Dispatcher, "_reply", lose_once)
    monkeypatch.setattr(FileStore, "note_committed", lambda *_: None)
    sending = asyncio.create_task(a.send(room, "see this", files=[path]))
    await stored.wait()
    await hub.restart_coordinator()
    assert ((await sending).seq, (await a.status(room)).head) == (1, 1)
    assert await fetched(a, room, 1) == [path.read_bytes()]


async def test_an_abandoned_upload_is_erased_and_only_a_whole_own_one_is_attached(hub, machines, monkeypatch):
    room, a = await gather_in(hub, "a", kind="topic")
    upload_id, data = os.urandom(16).hex(), bytes(CHUNK_BYTES)
    upload = Upload(upload_id, (AttachedFile("f", 2 * CHUNK_BYTES, hashlib.sha256(data * 2).hexdigest()),))
    await a.call(StartUpload(upload_id, [2 * CHUNK_BYTES], room))
    await a.call(PutChunk(upload_id, 0, 0, data))
    with refused("invalid", "differ"):
        await a.send(room, "half", upload=upload)
    with refused("invalid", "does not fit"):
        await a.call(PutChunk(upload_id, 0, 1, b"short"))
    await a.call(PutChunk(upload_id, 0, 1, data))
    with refused("conflict", "no longer has"):
        await hub.admit(machines("laptop")).bus("b").send(room, "not mine", upload=upload)
    monkeypatch.setattr(store, "IDLE_SECONDS", 0.05)
    await until(lambda: nothing_stored(hub))
    assert (await a.status(room)).head == 0


@pytest.mark.parametrize("interrupted", [False, True])
async def test_deleting_a_room_erases_its_files_from_the_disk(hub, monkeypatch, interrupted):
    (room, a), (kept, _) = await gather_in(hub, "a"), await gather_in(hub, "a")
    (secret := hub.cwd / "log.txt").write_text("planted-text " * 50_000)
    await a.send(room, "see this", files=[secret])
    await a.send(kept, "and this", files=[other := make(hub.cwd)])
    if interrupted:
        monkeypatch.setattr(FileStore, "erase_room", lambda *_: asyncio.sleep(0))
        await hub.restart_coordinator()  # which settles both uploads
    await a.delete(room)
    if interrupted:
        await hub.restart_coordinator()

    def erased():
        return not any(b"planted-text" in file.read_bytes() for file in hub.hub.store.rglob("*.blk"))

    if interrupted:
        await until(erased)
    assert erased()
    assert await fetched(a, kept, 1) == [other.read_bytes()]


async def test_a_deletion_that_lands_while_an_upload_is_being_kept_still_erases_it(hub, monkeypatch):
    room, a = await gather_in(hub, "a")
    save, keeping, deleted = FileStore._save_state, asyncio.Event(), asyncio.Event()

    async def slowly(self, *arguments):
        keeping.set()
        await deleted.wait()
        await save(self, *arguments)

    erase = FileStore.erase_room
    monkeypatch.setattr(FileStore, "_save_state", slowly)
    monkeypatch.setattr(FileStore, "erase_room", lambda *arguments: deleted.set() or erase(*arguments))
    await a.send(room, "see this", files=[make(hub.cwd)])
    await keeping.wait()
    await a.delete(room)
    assert await nothing_stored(hub)


async def test_a_sites_quota_and_an_entrys_count_are_refused_before_any_byte_is_sent(hubs):
    hub = await hubs(file_quota=100_000)
    room, a = await gather_in(hub, "a")
    with refused("too_large", "at most 100,000 bytes"):
        await a.send(room, "big", files=[make(hub.cwd, size=100_001)])
    small = [make(hub.cwd, f"{n}", 10) for n in range(limits.FILES + 1)]
    with refused("too_large", f"{limits.FILES} files"):
        await a.send(room, "many", files=small)
    assert await nothing_stored(hub)
    assert len(await fetched(a, room, (await a.send(room, "most", files=small[1:])).seq)) == limits.FILES


async def begin_upload(bus, room, chunks, sent):
    """What a sender leaves behind when it is killed."""
    upload_id = os.urandom(16).hex()
    await bus.call(StartUpload(upload_id, [chunks * CHUNK_BYTES], room))
    for chunk in range(sent):
        await bus.call(PutChunk(upload_id, 0, chunk, bytes(CHUNK_BYTES)))


async def test_a_retry_near_the_quota_displaces_its_own_killed_upload_and_no_other(
    hubs, machines, monkeypatch
):
    monkeypatch.setattr(store, "STALLED_SECONDS", 0.1)
    hub = await hubs(file_quota=5 * CHUNK_BYTES)
    room, a = await gather_in(hub, "a", kind="topic")
    path = make(hub.cwd, size=4 * CHUNK_BYTES)
    await begin_upload(a, room, chunks=4, sent=3)
    with refused("unavailable", "being uploaded or erased"):
        await hub.admit(machines("laptop")).bus("b", patience=0.3).send(room, "mine", files=[path])
    assert await stored_messages(hub) == 3
    assert await fetched(a, room, (await a.send(room, "again", files=[path])).seq) == [path.read_bytes()]
    with refused("too_large"):
        await a.send(room, "and again", files=[path])


async def test_a_guest_is_not_told_what_takes_the_space(hubs, machines):
    hub = await hubs(file_quota=5 * CHUNK_BYTES)
    (room, a), (hidden, _) = await gather_in(hub, "a", kind="topic"), await gather_in(hub, "a")
    guest = (await enrolled(hub, machines("guest"), rooms=[room])).bus("g", patience=0.1)

    async def refusal(chunks):
        with refused("unavailable") as raised:
            await begin_upload(guest, room, chunks, sent=0)
        return raised.value.document()

    past_the_quota = await refusal(6)
    await a.send(hidden, "secret", files=[make(hub.cwd, size=2 * CHUNK_BYTES)])
    beside_hidden_files = await refusal(4)
    await begin_upload(a, hidden, chunks=2, sent=1)
    assert past_the_quota == beside_hidden_files == await refusal(2)


@pytest.mark.slow
async def test_a_file_at_the_limit_travels_and_one_byte_more_does_not(machine):
    room, a = await gather_in(machine, "a")
    with (path := machine.cwd / "big").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with refused("too_large"):
        await a.send(room, "big", files=[path])
    os.truncate(path, limits.FILE_BYTES)
    await a.send(room, "big", files=[path])
    assert Path((await a.fetch(room, 1)).files[0].path).stat().st_size == limits.FILE_BYTES
    await a.delete(room)


@pytest.mark.slow
async def test_files_cross_a_link_both_ways_only_while_the_room_is_shared(machines):
    home, lab, _ = await linked_sites(machines, file_quota=10**7)
    room, near = await gather_in(home, "near", kind="topic")
    far, remote, path = lab.bus("far"), f"{room}@home", make(lab.cwd)
    await near.share(room, "lab")
    await far.send(remote, "from the lab", files=[path])
    assert await fetched(near, room, 1) == await fetched(far, remote, 1) == [path.read_bytes()]
    await far.call(StartUpload(os.urandom(16).hex(), [9 * 10**6], remote))  # announced and never sent
    await near.send(room, "not held up", files=[path])
    await near.share(room, "lab", stop=True)
    with refused("room_not_found"):
        await far.fetch(remote, 1)


async def test_a_text_file_that_fits_the_page_comes_with_its_message_until_it_is_redacted(hub):
    room, a, b = await gather_in(hub, "a", "b")
    b.page = 4096
    contents = {
        "notes.txt": "\ufeffnaïve\r\n".encode(),
        "empty": b"",
        "image": b"PNG\0",
        "latin": b"na\xefve",
        "quotes": b'"' * 2000,  # which fits only until it is escaped
        "long": b"x" * 4096,
    }
    for name, data in contents.items():
        (hub.cwd / name).write_bytes(data)
    await a.send(room, "see these", files=[hub.cwd / name for name in contents])
    await hub.restart_coordinator()
    for heard in (await b.wait(room), await b.wait()):
        assert [file.text for file in heard.entries[0].files] == ["naïve\r\n", "", None, None, None, None]
        assert "fetch(" in heard.next
    assert not any(file.text for file in (await b.recap(room)).entries[0].files)

    await a.send(room, "and this", files=[hub.cwd / "notes.txt"])
    assert "fetch(" not in (await b.wait(room, seen=1)).next
    await hub.bus().redact(room, 2)
    assert [(entry.redacted, entry.files) for entry in (await b.wait(room)).entries] == [(True, ())]
    with refused("invalid", "text"):
        Upload("0" * 32, (AttachedFile("a", 1, "0" * 64, text="not its bytes"),))


@pytest.mark.parametrize(("size", "fits"), [(7000, True), (8192, False)])
async def test_a_file_fills_the_page_and_never_overfills_it(hub, size, fits):
    room, a, _ = await gather_in(hub, "a", "b")
    (hub.cwd / "log").write_text("x" * size)
    await a.send(room, "see this", files=[hub.cwd / "log"])
    shown = (await hub.run("wait", room, "--as", "b", *([] if fits else ["--json"]))).out
    assert ("x" * size in shown) == fits and len(shown) <= 8192
