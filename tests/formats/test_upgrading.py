"""Stores and backups that the released programs really wrote, on a hub, a cluster and a NATS of one's own."""

import asyncio
import os
import signal
from hashlib import sha256
from pathlib import Path

import pytest

from natsbus.coordinator.storage.jetstream import STREAM
from natsbus.coordinator.transfer import migration
from natsbus.hub.backup.archive import open_store
from natsbus.protocol.ops.compat_agent_bus import Draft
from tests.support.released import released_program
from tests.support.rooms import bodies, gather_in, is_
from tests.support.sites import Cluster, enrolled, hub_port, own_server
from tests.support.slow_disk import slow_server
from tests.support.storage import failed_checks, holders
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.server]

SECRET = "zqhunter"


async def fill(machine, *, files=False):
    room, a, b = await gather_in(machine, "a", "b", kind="topic")
    for body in ("read", SECRET, "unread"):
        await a.send(room, body, key=body[:4])
    await b.ack(room, (await b.wait(room, limit=1)).seen)
    doomed, _ = await gather_in(machine, "a", subject=f"{SECRET} plans")
    if files:
        (machine.cwd / "file").write_bytes(os.urandom(700_000))
        await a.send(room, "attached", files=[str(machine.cwd / "file")], to="a")
    return room, doomed


async def assert_whole_and_erasable(machine, room, doomed):
    a, b = machine.bus("a", patience=90), machine.bus("b", patience=90)
    assert bodies(await b.wait(room)) == [SECRET, "unread"]
    assert (await a.send(room, "read", key="read")).duplicate
    assert (await a.redact(room, 2)).erased and (await a.delete(doomed)).erased
    assert bodies(await a.recap(room))[:3] == ["read", "[redacted]", "unread"]
    assert await failed_checks(a) == {}


async def assert_has_file(machine, room, original):
    (fetched,) = (await machine.bus("a").fetch(room, 4)).files
    assert Path(fetched.path).read_bytes() == (original.cwd / "file").read_bytes()


def digests(folder):
    return {file: sha256(file.read_bytes()).digest() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(("release", "sync_ms"), [("0.1", 2), ("0.2", 10), ("0.2 rebuilt", 0)])
async def test_a_hub(machines, tmp_path, monkeypatch, release, sync_ms):
    if sync_ms:
        monkeypatch.setenv("NATSBUS_SERVER_BIN", slow_server(tmp_path, sync_ms))
    hub, has_files = machines("hub"), release != "0.1"
    if release == "0.2 rebuilt":
        await hub.cli("up", program=released_program(tmp_path / "first"))
    old = released_program(tmp_path / "old", release[:3])
    await hub.cli("up", program=old)
    room, doomed = await fill(hub, files=has_files)
    quiet, a, b = await gather_in(hub, "a", "b", subject="quiet")
    if has_files:  # which leaves a record with the room's id, and rebuilds a log of 0.1
        await a.delete((await a.open(f"{SECRET} gone")).room)
    waiting = asyncio.create_task(b.wait(quiet, timeout=100))
    await until(lambda: is_(a, quiet, "b", "waiting"))

    assert (await hub.cli("up"))["restarted"]
    assert (await a.send(quiet, "still here")).seq == 1
    assert bodies(await waiting) == ["still here"]
    await assert_whole_and_erasable(hub, room, doomed)
    if has_files:
        await assert_has_file(hub, room, hub)

    await hub.cli("down")
    assert holders(hub.home, SECRET) == []
    before = digests(hub.hub.store)
    assert "format 2" in (await hub.cli("up", program=old))["error"]["message"]
    assert digests(hub.hub.store) == before
    assert bodies(await a.recap(quiet)) == ["still here"]


async def test_conversations_stay_the_first_persons_and_tokens_keep_their_rooms(machines, tmp_path):
    hub, job, old = machines("hub"), machines("job"), released_program(tmp_path / "old", "0.2")
    await hub.cli("up", program=old)
    laptop = await enrolled(hub, machines("laptop"))
    job.env["NATSBUS_TOKEN"] = (await hub.cli("token", "ci", program=old))["token"]
    topic = (await hub.bus().open("builds", "topic")).room
    await hub.bus("backend").announce()
    ask = "ask", "backend", "walrus", "--timeout", "0", "--as"
    own, laptops, jobs = [
        (await each.cli(*ask, each.cwd.parent.name, program=old))["room"] for each in (hub, laptop, job)
    ]

    async def sees(machine):
        listed = {row["room"] for row in (await machine.cli("list"))["rooms"]}
        assert {hit["room"] for hit in (await machine.cli("search", "walrus"))["results"]} == listed - {topic}
        return listed

    assert (await hub.cli("up"))["restarted"]
    assert (await hub.cli(*ask, "hub"))["room"] == own
    assert await sees(laptop) == {topic, own, laptops, jobs}
    assert await sees(job) == {topic, jobs}
    assert await sees(await enrolled(hub, machines("desk"), person="bob")) == {topic}
    await hub.cli("machines", "laptop", "--person", "alice")
    await hub.cli("backup", "site.backup")
    await hub.cli("restore", "site.backup", "--yes")
    assert (await sees(laptop), await sees(hub)) == ({topic, laptops}, {topic, own, laptops, jobs})


@pytest.mark.parametrize("release", ["0.1", "0.2"])
async def test_a_nats_of_the_users_own(machines, tmp_path, release):
    user, old = await own_server(machines, "own"), released_program(tmp_path / "old", release)
    admin, desk = user("coordinator"), user("desk")
    first = await admin.spawn("coordinator", program=old)
    room, doomed = await fill(desk)
    second = await user("coordinator", "new").spawn("coordinator")
    first.terminate()
    await first.wait()
    await assert_whole_and_erasable(desk, room, doomed)

    second.terminate()
    await second.wait()
    async with open_store(admin.settings) as store:

        async def ends():
            listed = (await store.api("STREAM.LIST", {}))["streams"]
            return {each["config"]["name"]: each["state"]["last_seq"] for each in listed} | {
                "KV_natsbus_lease": 0
            }

        before = await ends()
        refusing = await admin.spawn("coordinator", program=old)  # on Python 3.11.2, 0.1 adds a traceback
        assert b"format 2" in (await refusing.communicate())[1]
        assert await ends() == before


@pytest.mark.parametrize("sync_ms", [2, 10])
async def test_a_backup_of_format_1_onto_a_slow_disk(machines, tmp_path, monkeypatch, sync_ms):
    """nats-server 2.15 gives up on a snapshot if it has to sync the messages of one chunk for over 5 s."""
    hub, old = machines("hub"), released_program(tmp_path / "old", "0.2")
    await hub.cli("up", program=old)
    room, doomed = await fill(hub, files=True)
    long, a = await gather_in(hub, "a", kind="topic", subject="long")
    for start in range(0, 600, 50):
        await a.send_all(long, [Draft("short", key=str(number)) for number in range(start, start + 50)])
    await hub.cli("backup", "b", "--move", program=old)
    await hub.cli("down")

    monkeypatch.setenv("NATSBUS_SERVER_BIN", slow_server(tmp_path, sync_ms))
    if sync_ms == 2:
        new = machines("new", machine=None)
        assert "error" not in await new.cli("restore", hub.cwd / "b", "--listen", new.settings.listen)
        await assert_whole_and_erasable(new, room, doomed)
    else:
        user = await own_server(machines, "own")
        admin, new = user("coordinator"), user("desk")
        assert "error" not in await admin.cli("restore", hub.cwd / "b")
        await admin.spawn("coordinator")
    await assert_has_file(new, room, hub)
    assert (await new.bus().status(long)).head == 600


async def test_a_cluster_that_is_upgraded_a_node_at_a_time(machines, tmp_path):
    """Its first coordinator to migrate is killed as it deletes the old log."""
    old = released_program(tmp_path / "old", "0.2")
    nodes = [machines(f"node{number}", site="home", listen=f"127.0.0.1:{hub_port()}") for number in (1, 2, 3)]
    cluster = Cluster(nodes, [int(node.settings.listen.rpartition(":")[2]) for node in nodes])
    addresses = [node.settings.listen for node in nodes]
    await nodes[0].cli("backup", backup := nodes[0].cwd / "b", "--move", program=old)
    for node, address in zip(nodes, addresses, strict=True):
        node.configure(listen=None)
        options = "--cluster", ",".join(addresses), "--node", address, "--yes"
        assert "error" not in await node.cli("restore", backup, *options, program=old)
    room, doomed = await fill(nodes[0], files=True)

    last = await cluster.active()
    for node in nodes:
        if node is not last:
            assert (await node.cli("up"))["restarted"]
            await cluster.whole()
    last = await cluster.active()
    watcher = next(node for node in nodes if node is not last)
    killed = []

    async def kill(_):
        if not killed:
            killed.extend(node.pid("coordinator") for node in nodes)
            for pid in filter(None, killed):
                os.kill(pid, signal.SIGKILL)

    async with open_store(watcher.settings) as store:
        await store.connection.subscribe(f"$JS.API.STREAM.DELETE.{STREAM}", cb=kill)
        await last.cli("up")

        async def is_migrated(store):
            return not await migration.is_due(store)

        await cluster.ask(is_migrated)
    await assert_whole_and_erasable(nodes[0], room, doomed)
    await assert_has_file(nodes[0], room, nodes[0])
    await cluster.whole()
    assert killed
