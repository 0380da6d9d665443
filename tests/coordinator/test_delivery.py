"""A cursor moves only on proof."""

import asyncio

import pytest

from natsbus.coordinator.storage import entry_cache
from natsbus.coordinator.storage.consumers import consumer_name
from natsbus.coordinator.storage.jetstream import STREAM
from tests.support.rooms import bodies, gather_in, is_, member, refused
from tests.support.waiting import until


async def test_an_entry_comes_again_as_a_repeat_until_it_is_proved(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await a.send(room, "one")
    first, again = await b.wait(room), await b.wait(room, seen=0)
    assert bodies(first) == bodies(again) == ["one"]
    assert (first.entries[0].repeat, again.entries[0].repeat) == (False, True)
    assert (await b.wait(room, again.seen, 0)).status == "timeout"
    assert (await member(a, room, "b")).unread == 0
    assert bodies(await b.wait(room, seen=0)) == ["one"], "a seen behind the cursor delivers from there"
    assert (await b.wait(room, timeout=0)).status == "timeout"


@pytest.mark.parametrize("mistake", ["seen", "seq"])
async def test_sending_past_unread_messages_in_a_topic_skips_none(hub, mistake):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    await a.send(room, "one")
    await a.send(room, "two")
    await b.wait(room)  # abandoned: the model never sees this
    sent = await b.send(room, "mine", seen=0)
    assert (sent.seq, sent.seen, sent.unread) == (3, 0, 2)
    assert bodies(await b.wait(room, getattr(sent, mistake))) == ["one", "two"]


async def test_a_seen_from_nowhere_proves_nothing(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await a.send(room, "one")
    assert bodies(await b.wait(room, seen=999)) == ["one"]


async def test_the_guard_hands_over_what_was_missed(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await a.send(room, "first")
    with refused("unseen_messages") as refusal:
        await b.send(room, "crossing", seen=0)
    missed = refusal.value.details
    assert bodies(missed) == ["first"]
    assert (await b.send(room, "answer", seen=missed["seen"])).seq == 2


async def test_a_recap_counts_as_handed_over_only_with_no_gap(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await a.send(room, "one")
    await a.send(room, "two")
    await b.recap(room, after=1)
    with refused("unseen_messages"):
        await b.vote(room, "close", seen=2)
    await a.send(room, "three")
    recap = await b.recap(room)
    assert (await member(a, room, "b")).unread == 3
    assert (await b.send(room, "read it all", seen=recap.seen)).unread == 0


async def test_a_directed_message_wakes_only_its_recipient(hub):
    room, a, b, c = await gather_in(hub, "a", "b", "c")
    waiting = asyncio.create_task(c.wait(room))
    await until(lambda: is_(a, room, "c", "waiting"))
    await a.send(room, "for b", to="b")
    await b.wait(room)
    await b.ack(room, 1)
    await a.named("d").join(room)
    await a.send(room, "for all")
    assert bodies(await waiting) == ["for all"]
    assert bodies(await c.recap(room)) == ["for b", "for all"]


async def test_a_newer_wait_supersedes_the_older(hub):
    room, a, b = await gather_in(hub, "a", "b")
    older = asyncio.create_task(b.wait())
    await until(lambda: is_(a, room, "b", "waiting"))
    newer = asyncio.create_task(b.wait(room))
    assert (await older).status == "superseded"
    assert "`as`" in older.result().next
    await a.send(room, "hello")
    assert bodies(await newer) == ["hello"]


async def test_a_wait_on_all_rooms_covers_one_joined_later_and_leaves_out_closed_ones(hub):
    closed, a, b = await gather_in(hub, "a", "b", kind="topic")
    await a.vote(closed, "close")
    other, *_ = await gather_in(hub, "b", subject="other")
    waiting = asyncio.create_task(b.wait())
    await until(lambda: is_(a, other, "b", "waiting"))
    later, *_ = await gather_in(hub, "a", "b")
    await a.send(later, "new room")
    assert ((await waiting).room, bodies(waiting.result())) == (later, ["new room"])


async def test_inbox_waits_without_being_presence_or_moving_a_cursor(hub):
    room, a, b = await gather_in(hub, "a", "b")
    watching = asyncio.create_task(b.inbox(timeout=30))
    assert (await b.inbox()).rooms == []
    assert await is_(a, room, "b", "live")
    await a.send(room, "hello")
    assert [(row.room, row.unread, row.seen) for row in (await watching).rooms] == [(room, 1, 0)]
    assert (await b.inbox()).rooms[0].unread == 1


async def test_rewind_goes_back_and_never_forward(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    for body in ("one", "two", "three"):
        await a.send(room, body)
    await b.recap(room)
    await b.ack(room, 2)
    with refused("invalid"):
        await b.rewind(room, 3)
    assert (await b.rewind(room, 1)).unread == 2
    assert bodies(await b.wait(room)) == ["two", "three"]


async def test_a_topic_is_joined_at_its_latest_page_and_a_chat_at_its_start(hub):
    for kind, first in (("topic", 11), ("chat", 1)):
        room, a = await gather_in(hub, "a", kind=kind, hard_cap=100)
        for n in range(1, 31):
            await a.send(room, str(n))
        joined = await a.named("b").join(room)
        assert (bodies(joined), joined.unread) == ([str(n) for n in range(first, 31)], 0)
        again = await a.named("b").join(room)
        assert (again.resumed, again.entries, again.unread) == (True, [], 31 - first)


async def test_any_entry_is_found_after_it_has_left_memory(hub, monkeypatch):
    monkeypatch.setattr(entry_cache, "AHEAD_RECORDS", 4)
    monkeypatch.setattr(entry_cache, "CACHE_BYTES", 100_000)
    room, a = await gather_in(hub, "a", kind="topic")
    other, _ = await gather_in(hub, "a", kind="topic", subject="noise")
    for n in range(40):
        await asyncio.gather(
            *(a.send(room, "x") for _ in range(n % 4 + 1)), *(a.send(other, "y") for _ in range(n % 7))
        )
        await a.named(f"joiner {n}").join(room)
    for after in (99, 0, 50, 73, 1, 98, 24):
        await hub.restart_coordinator()
        assert [entry.seq for entry in (await a.recap(room, after)).entries] == list(range(after + 1, 101))


@pytest.mark.slow
async def test_the_consumers_ack_floor_is_the_cursor(hub):
    room, a, b = await gather_in(hub, "a", "Reviewer 2.0", kind="topic")
    name = consumer_name(room, "Reviewer 2.0")
    assert name.startswith(f"{room}__reviewer-2-0-")

    async def lags_by(count):
        consumers = (await hub.store.api(f"CONSUMER.LIST.{STREAM}"))["consumers"]
        return [(c["num_pending"], c["num_ack_pending"]) for c in consumers if c["name"] == name] == [
            (count, 0)
        ]

    for n in range(5):
        await a.send(room, str(n))
    await b.recap(room)
    await b.ack(room, 2)
    await until(lambda: lags_by(3))
    await b.ack(room, 5)
    await until(lambda: lags_by(0))
    await b.rewind(room, 1)
    await until(lambda: lags_by(4))
    await b.leave(room)

    async def gone():
        return name not in (await hub.store.api(f"CONSUMER.NAMES.{STREAM}"))["consumers"]

    await until(gone)


async def test_a_page_that_was_read_ahead_is_not_handed_over_until_it_is_asked_for(hub):
    room, a, _ = await gather_in(hub, "a", "b", kind="topic")
    for n in range(4):
        await a.send(room, str(n) * 1000)
    b = hub.bus("b", page=2048)
    first = await b.recap(room)
    second = await b.recap(room, first.after)
    assert (second.seen, bodies(second)) == (2, ["1" * 1000])
    assert (await b.wait(room, seen=4)).entries[0].seq == 3
    third = await b.recap(room, second.after)
    await a.send(room, "late")
    assert bodies(await b.recap(room, third.after)) == ["3" * 1000, "late"]


async def test_a_send_with_an_old_seen_does_not_count_what_was_proved(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    for body in ("one", "two", "three"):
        await a.send(room, body)
    await b.recap(room)
    await b.ack(room, 2)
    assert (await b.send(room, "mine", seen=0)).unread == 1
