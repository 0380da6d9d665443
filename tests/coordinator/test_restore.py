"""A restore reuses seqs. Nothing is skipped, whatever numbers an agent still holds."""

import pytest

from tests.support.released import released_program
from tests.support.rooms import bodies, gather_in, member, refused
from tests.support.storage import snapshot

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


@pytest.mark.parametrize("count", [3, 5, 8])
@pytest.mark.parametrize("same_client", [True, pytest.param(False, marks=pytest.mark.slow)])
async def test_an_old_seen_skips_nothing_even_if_a_result_is_dropped(hub, count, same_client):
    b = hub.bus("b")
    room, a = await restored(hub, reader(b))
    expected = await send_new(a, room, count)
    b = b if same_client else hub.bus("b")
    await b.wait(room, OLD_SEEN)  # dropped by the host
    await hub.restart_coordinator()
    for _ in range(3):
        await b.wait(room, OLD_SEEN)
    page = await b.wait(room, OLD_SEEN, 0)
    assert bodies(page) == expected
    if page.entries[-1].seq == OLD_SEEN:  # then `seen` stops one short, and that entry comes again
        page = await b.wait(room, page.seen, 0)
        assert bodies(page) == expected[-1:] and page.entries[0].repeat
    assert bodies(await b.wait(room, page.seen, 0)) == []
    assert (await member(a, room, "b")).unread == 0


async def test_an_old_seen_passes_no_guard_and_an_old_ack_confirms_nothing(hub):
    b = hub.bus("b")
    room, a = await restored(hub, reader(b), "chat")
    expected = await send_new(a, room, 8)
    assert (await b.ack(room, OLD_SEEN)).unread == 9
    assert [row.unread for row in (await b.inbox(5, known={room: 20})).rooms] == [9]
    with refused("unseen_messages") as refusal:
        await b.send(room, "answer", OLD_SEEN)
    assert bodies(refusal.value.details) == expected
    assert (await b.send(room, "answer", refusal.value.details["seen"])).unread == 0


async def test_a_mark_that_was_owed_from_before_skips_nothing(hub):
    b = hub.bus("b")

    async def follow(room):
        await b.join(room)
        return (await b.follow(room, timeout=0)).entries[-1].seq

    room, a = await restored(hub, follow)
    expected = await send_new(a, room, 8)
    await b.mark(room, OLD_SEEN)
    assert bodies(await b.follow(room, timeout=0)) == expected
    assert (await b.mark(room, 9)).mark == 9


async def test_a_plain_restart_repeats_nothing_that_was_handed_over(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await a.send(room, "question")
    seen = (await b.wait(room)).seen
    await hub.restart_coordinator()
    assert (await hub.bus("b").send(room, "answer", seen)).seq == 2


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 8])
async def test_a_released_client_skips_nothing(hub, machines, tmp_path, count):
    old = await hub.mcp("--as", "b", program=released_program(tmp_path / "released"))

    async def read(room):
        return (await old.call("wait", room=room))["seen"]

    room, a = await restored(hub, read)
    expected = await send_new(a, room, count)
    for _ in range(2):
        assert bodies(page := await old.call("wait", room=room, seen=OLD_SEEN)) == expected
    assert bodies(await old.call("wait", room=room, seen=page["seen"], timeout=0)) == []
