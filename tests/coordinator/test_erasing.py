"""Once `redact` or `delete` has returned, no view, file or later backup holds the text."""

import asyncio
import json
import time
import zipfile
from contextlib import suppress

import pytest

from natsbus import BusError
from natsbus.client import caller
from natsbus.coordinator.erasing.eraser import Eraser
from natsbus.coordinator.handlers import erasing
from natsbus.coordinator.storage.jetstream import BUCKETS, FACTS, ROOMS, Store
from natsbus.protocol.ops.compat_agent_bus import Draft
from natsbus.protocol.ops.packets import Packet
from tests.faults.wire import Wire
from tests.support.rooms import bodies, gather_in, member, refused
from tests.support.sites import Cluster
from tests.support.storage import failed_checks, holders
from tests.support.waiting import until

SECRET = "zqhunter"
MARKER = "[redacted]"


async def plant(machine, subject="work"):
    """A topic and a team with SECRET in each kind of entry. Gives them, and those entries' rooms and seqs."""
    topic, a, b = await gather_in(machine, "a", "b", kind="topic", subject=subject, metadata={"of": subject})
    team, _ = await gather_in(machine, "a", kind="pair", subject="team")
    (file := machine.cwd / f"{SECRET}name.txt").write_text(f"{SECRET}file")
    start = (await a.send(topic, "before")).seq - 1  # which is not 0 on a cluster
    await a.send(topic, f"{SECRET}message", key=f"{SECRET}key", type=SECRET, metadata={"m": SECRET})
    await a.send(topic, "with a file", files=[str(file)])
    await a.send_packet(topic, Packet(recipient="b", task_id="t", summary=SECRET, how=f"{SECRET}how"))
    await a.signal(topic, "waiting_user", text=f"{SECRET}question")
    await a.send(topic, "after", reply_to=start + 2)
    await a.signal(topic, "blocker_real_work", text=f"{SECRET}reason")
    await a.task(team, f"{SECRET}task")
    assert (await a.search(f"{SECRET}message")).results
    return topic, team, a, b, [*((topic, start + number) for number in (2, 3, 4, 5, 7)), (team, 1)]


async def views(bus, *rooms):
    shown = [await bus.rooms(all=True), await bus.changes(timeout=0), await bus.search(f"{SECRET}message")]
    for room in rooms:
        shown += [await bus.recap(room), await bus.status(room), await bus.packet_log(room)]
    return repr(shown)


async def in_a_backup(machine, machines):
    """The files that hold SECRET once a new backup is restored. A backup itself is compressed."""
    assert "error" not in await machine.cli("backup", machine.cwd / "backup")
    assert zipfile.is_zipfile(machine.cwd / "backup")
    other = machines("other")
    assert "error" not in await other.cli(
        "restore", machine.cwd / "backup", "--listen", other.settings.listen
    )
    return holders(other.home, SECRET), other


async def test_redacted_text_is_nowhere_and_all_else_goes_on(machine, machines):
    topic, team, a, b, planted = await plant(machine)
    await b.ack(topic, (await b.wait(topic, limit=1)).seen)
    await until(lambda: any(ROOMS in str(file) for file in holders(machine.home, f"{SECRET}reason")))
    for room, seq in planted[1:]:
        assert (await a.redact(room, seq)).erased
    result = await machine.cli("redact", topic, 2, "--yes")
    assert (result["seqs"], result["erased"]) == ([2], True) and "earlier backups" in result["next"]
    assert holders(machine.home, SECRET) == []
    found, other = await in_a_backup(machine, machines)
    assert found == []

    for bus in (a, other.bus("a")):
        assert SECRET not in await views(bus, topic, team)
        entries = (await bus.recap(topic)).entries
        assert [entry.seq for entry in entries if entry.redacted] == [2, 3, 4, 5, 7, 8]
        assert (await bus.status(topic)).questions == []
        assert await failed_checks(bus) == {}
    assert bodies(await b.wait(topic)) == [MARKER, MARKER, "after"]
    with refused("invalid"):
        await a.fetch(topic, 3)
    await a.signal(topic, "wake")
    assert (await a.send(topic, f"{SECRET}message", key=f"{SECRET}key")).duplicate
    (packet,) = (await b.pending_packets(topic)).packets
    assert (await b.ack_packet(topic, packet.packet_id)).packet.task_id == "t"
    assert (await a.next_task(team, "builder")).task.body == MARKER


@pytest.mark.slow
async def test_a_deleted_room_is_nowhere(machine, machines):
    topic, team, a, _, _ = await plant(machine, f"{SECRET}subject")
    await until(lambda: any(ROOMS in str(file) for file in holders(machine.home, f"{SECRET}reason")))
    await a.redact(topic, 1)
    kept, _ = await gather_in(machine, "a", subject="kept")
    await a.send(kept, "stays")
    assert (await a.delete(team)).erased
    assert (await machine.cli("delete", topic, "--yes"))["erased"]
    assert {file.name for room in (topic, team) for file in holders(machine.home, room)} <= {"index.db"}
    assert holders(machine.home, SECRET) == []
    found, other = await in_a_backup(machine, machines)
    assert found == []
    assert [room.room for room in (await other.bus().rooms(all=True)).rooms] == [kept]
    assert len((await a.search("stays")).results) == 1


@pytest.mark.slow
async def test_entries_that_shared_the_record_stay_and_the_log_replays(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    await a.send_all(room, [Draft("one", key="1"), Draft(SECRET), Draft("three"), Draft(f"{SECRET}2")])
    await a.send(room, f"{SECRET}3")
    assert (await a.search("three")).results
    for seq in (2, 5, 4, 4):
        assert (await a.redact(room, seq)).seqs == [seq]
    await hub.stop_coordinator()
    before = json.loads((await hub.store.values(ROOMS))[room].data)["room"]
    for names in ([], [ROOMS, FACTS], BUCKETS):
        for name in names:
            await hub.store.api(f"STREAM.DELETE.KV_{name}")
        await hub.start_coordinator()
        assert bodies(await b.recap(room, after=3)) == [MARKER, MARKER]
        assert bodies(await b.wait(room)) == ["one", MARKER, "three", MARKER, MARKER]
        assert (await a.send(room, "one", key="1")).duplicate
        assert [hit.seq for hit in (await a.search("three")).results] == [3]
        assert await failed_checks(a) == {}
        await hub.stop_coordinator()
        assert json.loads((await hub.store.values(ROOMS))[room].data)["room"] == before
        for file in (hub.home / "search").iterdir():
            file.unlink()
    await hub.start_coordinator()
    await b.ack(room, 5)
    assert (await member(a, room, "b")).unread == 0
    assert holders(hub.home, SECRET) == []
    with refused("invalid", "no entry 6"):
        await a.redact(room, 6)


async def test_a_reason_goes_from_the_archiving_that_repeated_it(hubs):
    hub = await hubs(archive_after=0.3)
    room, a = await gather_in(hub, "a", kind="topic")
    await a.vote(room, "close", reason=f"{SECRET}\n")

    async def archived():
        return (await a.status(room)).state == "archived"

    await until(archived)
    assert (await a.redact(room, 2)).seqs == [1, 2]
    assert holders(hub.home, SECRET) == []
    await hub.restart_coordinator()
    assert await archived() and await failed_checks(a) == {}


@pytest.mark.parametrize("verb", ["redact", "delete"])
async def test_an_erasure_that_is_interrupted_at_any_step_finishes_by_itself(hub, monkeypatch, verb):
    ask = Store._ask
    for step in range(1, 100):
        room, a = await gather_in(hub, "a", kind="topic", subject=f"room {step}")
        await a.signal(room, "pause", text=SECRET)
        changes, reached = [], asyncio.Event()

        async def stopping(store, subject, *rest, changes=changes, reached=reached, step=step):
            """After this many changes to the store, the coordinator is as good as dead."""
            if reached.is_set() and "lease" not in subject:
                raise asyncio.CancelledError
            answer = await ask(store, subject, *rest)
            if subject.startswith("natsbus.room.") or ".MSG.DELETE." in subject:
                changes.append(subject)
                if len(changes) == step:
                    reached.set()
            return answer

        monkeypatch.setattr(Store, "_ask", stopping)
        asking = asyncio.create_task(a.redact(room, 1) if verb == "redact" else a.delete(room))
        await until(lambda asking=asking, reached=reached: asking.done() or reached.is_set())
        if not reached.is_set():
            break
        asking.cancel()
        await hub.stop_coordinator()
        monkeypatch.undo()
        await hub.start_coordinator()
        assert (await a.erasing()).pending == 0
        assert holders(hub.home, SECRET) == [], changes
        assert SECRET not in repr(await a.rooms())
    assert step > 3 and asking.result().erased
    assert await failed_checks(a) == {}


async def test_a_long_erasure_is_said_to_go_on_and_the_command_line_waits_for_it(hub, monkeypatch):
    monkeypatch.setattr(erasing, "ANSWER_SECONDS", 0)
    room, a = await gather_in(hub, "a", kind="topic")
    await a.send(room, SECRET)
    result = await a.redact(room, 1)
    assert (result.erased, result.pending) == (False, True)
    ran = await hub.run("delete", room, "--yes", "--json")
    assert json.loads(ran.out)["erased"] and "Still erasing" in ran.err
    assert await hub.store.counts() == {}


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_three_nodes_forget_within_ten_minutes(machines):
    cluster = await Cluster.start(machines)
    await cluster.whole()
    first = await cluster.active()
    topic, team, *_ = await plant(first, f"{SECRET}subject")
    await first.cli("down")  # so that its index is a standby's
    second = await cluster.active()
    with suppress(BusError):
        await first.cli("up")
    await cluster.whole()
    owner = second.bus("a", patience=60)
    await owner.redact(team, 1)
    await owner.delete(topic)
    assert (await owner.erasing()).pending == 0
    assert SECRET not in await views(owner, team)
    for _ in range(120):  # reading three homes is too costly for `until`
        if not (found := [file for node in cluster.nodes for file in holders(node.home, SECRET)]):
            break
        await asyncio.sleep(5)
    assert found == []


async def test_the_retry_of_a_delete_that_could_not_erase_says_so_too(hub, monkeypatch):
    monkeypatch.setattr(Eraser, "lacks_space", lambda _: True)
    room, a = await gather_in(hub, "a")
    assert not (await a.delete(room)).erased
    await hub.restart_coordinator()
    retried = await (await Wire.of(hub)).ask("owner.delete", "again", "a", age=5, room=room)
    assert "its text may stay" in str(retried)


async def test_a_retry_of_a_redacted_send_is_not_told_to_post_the_text_again(hub, monkeypatch):
    room, a = await gather_in(hub, "a", kind="topic")
    stamp = f"{int(time.time()):010}-{'0' * 16}"
    with monkeypatch.context() as patch:
        patch.setattr(caller, "identify", lambda _: (stamp, 0))
        await a.send(room, SECRET)
    await a.redact(room, 1)
    again = await a.send(room, SECRET, key=f"retry-{stamp}")
    assert (again.seq, again.duplicate, bodies(await a.recap(room))) == (1, True, [MARKER])
