"""A restore reuses no seq. A number that an agent still holds names nothing, and skips nothing."""

import asyncio

import pytest

from tests.support.agents import answer, listed
from tests.support.released import released_program
from tests.support.rooms import bodies, gather_in, member, refused
from tests.support.storage import begin_gap, snapshot

OLD_SEEN = 6


async def restored(hub, read, kind="topic"):
    """A room that was backed up at entry 1, read by `b` up to OLD_SEEN, and restored."""
    room, a, _ = await gather_in(hub, "a", "b", kind=kind, hard_cap=100)
    await a.send(room, "kept")
    put_back = await snapshot(hub)
    for number in range(2, OLD_SEEN + 1):
        await a.send(room, f"undone {number}")
    assert await read(room) == OLD_SEEN
    await put_back()
    return room, a


async def send_new(a, room, count):
    sent = [f"new {number}" for number in range(count)]
    for body in sent:
        await a.send(room, body)
    return ["kept", *sent]


def reader(bus):
    async def read(room):
        return (await bus.wait(room)).seen

    return read


@pytest.mark.parametrize(("count", "same_client"), [(0, True), (5, True), (8, False)])
async def test_an_old_seen_skips_nothing_however_often_a_result_is_dropped(hub, count, same_client):
    b = hub.bus("b")
    room, a = await restored(hub, reader(b))
    expected = await send_new(a, room, count)
    b = b if same_client else hub.bus("b")
    for dropped in range(6):
        page = await b.wait(room, OLD_SEEN, 0)
        assert bodies(page) == expected
        if dropped in (0, 3):
            await hub.restart_coordinator()
    assert bodies(await b.wait(room, page.seen, 0)) == []
    assert (await member(a, room, "b")).unread == 0


async def test_an_old_seen_passes_no_guard_and_an_old_ack_confirms_nothing(hub):
    b = hub.bus("b")
    room, a = await restored(hub, reader(b), "chat")
    expected = await send_new(a, room, 8)
    for _ in range(2):
        with refused("unseen_messages") as refusal:
            await b.send(room, "answer", OLD_SEEN)
        assert bodies(refusal.value.details) == expected
        assert (await b.ack(room, OLD_SEEN)).unread == 9
    assert (await b.send(room, "answer", refusal.value.details["seen"])).unread == 0


async def test_an_old_mark_skips_nothing(hub):
    b = hub.bus("b")

    async def follow(room):
        await b.join(room)
        return (await b.follow(room, timeout=0)).entries[-1].seq

    room, a = await restored(hub, follow)
    expected = await send_new(a, room, 8)
    with refused("invalid", f"no entry {OLD_SEEN}"):
        await b.mark(room, OLD_SEEN)
    assert (await b.mark(room, OLD_SEEN, back=True)).mark == 0
    page = await b.follow(room, timeout=0)
    assert bodies(page) == expected
    assert (await b.mark(room, page.entries[-1].seq)).mark == page.entries[-1].seq
    assert (await b.mark(room, page.entries[1].seq - 1, back=True)).mark == 1
    assert bodies(await b.follow(room, timeout=0)) == expected[1:]


async def test_an_old_seq_names_no_entry(hub):
    room, a = await restored(hub, reader(hub.bus("b")))
    for count in (0, 8):
        expected = await send_new(a, room, count)
        for call in (
            a.send(room, "answer", reply_to=OLD_SEEN),
            a.redact(room, OLD_SEEN),
            a.fetch(room, OLD_SEEN),
        ):
            with refused("invalid", f"no entry {OLD_SEEN}"):
                await call
        assert bodies(await a.recap(room, OLD_SEEN)) == expected[1:]


async def test_an_old_task_id_names_no_task_and_a_watch_hears_of_work_that_is_due_again(hub):
    room, builder = await gather_in(hub, "builder", kind="pair")
    person = hub.bus()
    await builder.next_task(room, "builder", timeout=0)
    await person.task(room, "kept")
    put_back = await snapshot(hub)
    undone = (await person.task(room, "undone")).task
    await put_back()
    watched = await asyncio.wait_for(builder.inbox(600, known={room: undone.seq}), 30)
    assert [row.task for row in watched.rooms] == ["t1"]

    new = (await person.task(room, "new")).task
    with refused("invalid", undone.id):
        await builder.handoff(room, "builder", "done", "user", task_id=undone.id)
    for task in ("t1", new.id):
        assert (await builder.next_task(room, "builder")).task.id == task
        await builder.handoff(room, "builder", "done", "user", task_id=task)


async def test_restoring_in_any_order_reuses_no_seq(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    given = []

    async def post(body):
        given.append((await a.send(room, body)).seq)

    await post("kept")
    older = await snapshot(hub)
    await post("in the newer")
    newer = await snapshot(hub)
    for put_back, kept in ((older, ["kept"]), (older, ["kept"]), (newer, ["kept", "in the newer"])):
        await put_back()
        await post("new")
        for _ in range(2):
            page = await b.wait(room, given[-2], 0)
            assert bodies(page) == [*kept, "new"]
        await b.ack(room, page.seen)
    assert given == sorted(set(given))


async def test_a_topic_that_was_undone_and_is_opened_again_reuses_nothing(hub):
    put_back = await snapshot(hub)
    undone, a, b = await gather_in(hub, "a", "b", kind="topic")
    await a.send("plan", "undone")
    seen = (await b.wait("plan")).seen
    await put_back()
    room, *_ = await gather_in(hub, "a", "b", kind="topic")
    await a.send("plan", "new")
    for _ in range(2):
        assert bodies(await b.wait("plan", seen, 0)) == ["new"]
    assert room != undone
    with refused("room_not_found"):
        await b.wait(undone, seen, 0)


async def test_a_conversation_that_was_undone_is_not_mistaken_for_the_next(hub):
    front, back = await listed(hub, "front"), await listed(hub, "back")
    put_back = await snapshot(hub)
    undone, _ = await asyncio.gather(front.ask("back", "Port?"), answer(back, "80"))
    await put_back()
    await listed(hub, "back")
    with refused("room_not_found"):
        await front.wait(undone.room, undone.seen, 0)
    asking = hub.bus("front").ask("back", "Host?", seen=undone.seen)  # by a bus that never confirms it
    dropped, _ = await asyncio.gather(asking, answer(back, "db"))
    assert dropped.room != undone.room and bodies(dropped) == ["db"]
    await front.ask("back", "Hello?", seen=undone.seen, timeout=0)
    assert bodies(await front.wait(dropped.room, timeout=0)) == ["db"]


async def test_reading_joining_and_rewinding_cross_a_gap(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    sent = []
    for _ in range(2):
        sent += [(await a.send(room, "word")).seq for _ in range(15)]
        await begin_gap(hub)
    sent.append((await a.send(room, "word")).seq)
    assert [entry.seq for entry in (await hub.bus("late").join(room)).entries] == sent[-20:]
    assert sorted(hit.seq for hit in (await a.search("word", limit=40)).results) == sent

    await hub.restart_coordinator()  # so that the entries are read from the store
    seen = 0
    for number, seq in enumerate(sent):
        page = await b.wait(room, seen, limit=1)
        assert [entry.seq for entry in page.entries] == [page.seen] == [seq]
        assert (await member(a, room, "b")).unread == len(sent) - number
        seen = page.seen
    await b.ack(room, seen)
    assert (await b.rewind(room, sent[15] - 1)).seen == sent[14]
    assert (await member(a, room, "b")).unread == 16


async def test_a_plain_restart_repeats_nothing_that_was_handed_over_and_leaves_no_gap(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await a.send(room, "question")
    seen = (await b.wait(room)).seen
    await hub.restart_coordinator()
    assert (await hub.bus("b").send(room, "answer", seen)).seq == 2


@pytest.mark.slow
async def test_a_released_client_skips_nothing(hub, tmp_path):
    old = await hub.mcp("--as", "b", program=released_program(tmp_path / "released"))

    async def read(room):
        return (await old.call("wait", room=room))["seen"]

    room, a = await restored(hub, read)
    expected = await send_new(a, room, 8)
    for _ in range(3):
        page = await old.call("wait", room=room, seen=OLD_SEEN)
        assert bodies(page) == expected
    assert bodies(await old.call("wait", room=room, seen=page["seen"], timeout=0)) == []


@pytest.mark.slow
async def test_the_commands_restore_in_any_order_without_reusing_a_seq(machine):
    room, a, b = await gather_in(machine, "a", "b", kind="topic")
    given = []
    for body in ("older", "newer"):
        given.append((await a.send(room, body)).seq)
        assert "error" not in await machine.cli("backup", body)
    for backup, kept in (("older", ["older"]), ("older", ["older"]), ("newer", ["older", "newer"])):
        assert "error" not in await machine.cli("restore", backup, "--yes")
        given.append((await a.send(room, "new")).seq)
        for _ in range(2):
            assert bodies(await b.wait(room, given[-2], 0)) == [*kept, "new"]
    assert given == sorted(set(given))
