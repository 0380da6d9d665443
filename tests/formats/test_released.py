"""What a released natsbus stored opens, whole, in this one. Never rewrite a sample to make this pass."""

import json
import shutil
import zipfile
from typing import get_args

import pytest

from natsbus.coordinator.storage.jetstream import FACTS, ROOMS, STREAM
from natsbus.hub.backup.archive import SITE_KEYS, open_store
from natsbus.hub.provision import provision
from natsbus.rules.events import Event, RoomDeleted
from tests.formats.sample import HERE, OPTIONS, expected_of, populate, read_whole, within
from tests.support.rooms import bodies


async def delete_buckets(hub):
    """Stop a hub that has nothing but its log and its cursors. Gives the log."""
    async with open_store(hub.settings) as store:
        log = b"".join([message.data async for message in store.read(STREAM, "natsbus.room.*")])
        for name in (ROOMS, FACTS):
            await store.api(f"STREAM.DELETE.KV_{name}")
    await hub.cli("down")
    return log


@pytest.mark.parametrize("version", sorted(file.stem for file in HERE.glob("*.zip")))
async def test_a_store_opens_whole_from_its_buckets_and_from_its_log_alone(machines, version):
    keys, hub = machines("keys", **OPTIONS), machines("hub", archive_after=1e12, quiet_after=1e12)
    provision(keys.hub, keys.settings)
    with zipfile.ZipFile(shutil.copy(HERE / f"{version}.zip", hub.cwd), "a") as backup:
        for name in SITE_KEYS:
            backup.write(keys.hub.keys / name, f"keys/{name}")
    assert "error" not in await hub.cli("restore", f"{version}.zip", "--listen", hub.settings.listen)
    expected, a = expected_of(version), hub.bus("a")
    rooms = {parts["summary"]["subject"]: room for room, parts in expected.items()}
    conversations = [
        room
        for room, parts in expected.items()
        if parts["summary"]["kind"] == "conversation" and "a" in parts["summary"]["members"]
    ]

    for source in ("buckets", "log"):
        found = await read_whole(a)
        assert found.keys() == expected.keys()
        assert json.dumps(within(expected, found), indent=1) == json.dumps(expected, indent=1), source
        assert (
            await a.send(rooms["chat"], "a question, 你好", key="k", type="question", metadata={"n": [1]})
        ).duplicate
        assert bodies(await a.wait(rooms["topic"])) == ["sent twice"]
        assert (await a.search("你好")).results[0].room == rooms["chat"]
        for room in conversations:
            assert "ends by itself" in (await a.wait(room, timeout=0)).next, source
        await delete_buckets(hub)

    for room in conversations:
        is_for_two = len(expected[room]["summary"]["members"]) == 2  # or else an ask begins a new one
        assert ((await a.ask("Agent: Ü.1", "And now?", timeout=0)).room == room) is is_for_two
    assert "laptop" in [row.name for row in (await a.machines()).machines]
    await a.handoff(rooms["team"], "builder", "done", "user")
    assert (await a.next_task(rooms["team"], "builder")).task.body == "third"


@pytest.mark.slow
async def test_the_next_sample_holds_every_event_and_opens_from_its_log_alone(machines):
    """An event that is newer than the last sample needs a step in `populate`."""
    hub = machines("hub", **OPTIONS)
    await populate(hub, machines("laptop"))
    expected = await read_whole(hub.bus())
    log = await delete_buckets(hub)
    assert await read_whole(hub.bus()) == expected
    missing = [e for e in get_args(Event) if f'"event":"{e.__struct_config__.tag}"'.encode() not in log]
    assert missing == [RoomDeleted]  # which is erased with its room
