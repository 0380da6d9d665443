"""Erasing many messages leaves no byte of them, rewrites little else, and lets other rooms go on."""

import asyncio

import pytest

from natsbus.coordinator.storage.erase import erase_all
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import SMALL_BLOCKS
from natsbus.coordinator.storage.objects import FILES_STREAM
from natsbus.protocol.ops.files import CHUNK_BYTES
from tests.support.rooms import bodies, gather_in
from tests.support.slow_disk import slow_server
from tests.support.storage import holders, stopped

pytestmark = pytest.mark.server


def largest_block(hub, stream):
    return max(block.stat().st_size for block in hub.hub.store.rglob(f"{stream}/msgs/*.blk"))


async def test_a_subject_is_erased_from_small_blocks_whatever_else_they_hold(hub):
    """A purge would fail both where subjects are interleaved, and where a block notes an earlier deletion."""
    store = hub.store
    await store.ensure_stream("test", "test.*", "", **SMALL_BLOCKS)
    kept = [await store.write("test.kept", b"kept") for _ in range(2)]
    for number in range(300):
        await store.write("test.doomed", b"planted-text " * 80)
        if number < 50:
            kept.append(await store.write("test.kept", b"kept"))
        if number == 150:
            await store.erase("test", kept.pop(1))
    kept.append(await store.write("test.doomed", b"the last"))
    assert largest_block(hub, "test") <= 32_000
    await erase_all(store, "test", "test.doomed", before=kept[-1])
    assert not holders(hub.hub.store, "planted-text")
    assert [message.position async for message in store.read("test", "test.*")] == kept


@pytest.mark.parametrize("from_an_earlier_release", [False, True])
async def test_each_chunk_of_a_file_has_a_block_of_its_own(hub, from_an_earlier_release):
    room, a = await gather_in(hub, "a", kind="topic")
    (file := hub.cwd / "log.txt").write_text("planted-text " * 80_000)
    if from_an_earlier_release:
        subjects = [f"$O.natsbus_files.{kind}.>" for kind in "CM"]
        await hub.store.api(f"STREAM.CREATE.{FILES_STREAM}", {"name": FILES_STREAM, "subjects": subjects})
        (small := hub.cwd / "small.txt").write_text("planted-text")
        await a.send(room, "see this", files=[small])
        async with stopped(hub):
            pass
    await a.send(room, "see this", files=[file])
    assert largest_block(hub, FILES_STREAM) < 2 * CHUNK_BYTES
    assert (await a.delete(room)).erased and not holders(hub.hub.store, "planted-text")


@pytest.mark.slow
@pytest.mark.parametrize("sync_milliseconds", [2, 10])
async def test_on_a_slow_disk_rooms_are_erased_a_message_at_a_time_while_another_is_used(
    hubs, tmp_path, monkeypatch, sync_milliseconds
):
    monkeypatch.setenv("NATSBUS_SERVER_BIN", slow_server(tmp_path, sync_milliseconds))
    hub = await hubs()
    bus = hub.bus("a")
    kept, *doomed = [(await bus.open(f"topic-{n}", "topic")).room for n in range(4)]
    (file := hub.cwd / "log.txt").write_text("planted-text " * 50_000)
    for number in range(8):
        for room in doomed:
            await bus.send(room, "planted-text", files=[] if number else [file])

    erase, erasing, most = Store.erase, set(), 0

    async def counted(self, stream, position):
        nonlocal most
        erasing.add((stream, position))
        most = max(most, sum(not name.startswith("KV_") for name, _ in erasing))
        try:
            await erase(self, stream, position)
        finally:
            erasing.remove((stream, position))

    monkeypatch.setattr(Store, "erase", counted)
    deleting, sent = asyncio.gather(*map(bus.delete, doomed)), []
    while not deleting.done() and len(sent) < 40:
        sent.append(f"meanwhile {len(sent)}")
        await bus.send(kept, sent[-1])
    await deleting
    assert not (await bus.erasing()).pending and most == 1
    assert not holders(hub.hub.store, "planted-text")
    assert bodies(await bus.recap(kept)) == sent
