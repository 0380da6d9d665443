"""Cost follows the live work: ended rooms keep no consumers, and await nobody for their formalities."""

import asyncio
import json
from datetime import datetime, timedelta

import pytest

from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.rooms import room as room_module
from natsbus.coordinator.service import timekeeping
from natsbus.coordinator.storage.jetstream import PRESENCE, Store, bucket
from natsbus.coordinator.storage.seat_store import GROUP_SEATS
from natsbus.protocol.ops.packets import Packet
from tests.support.rooms import bodies, gather_in, is_, member, refused
from tests.support.storage import consumer_names, key_of
from tests.support.waiting import until


@pytest.fixture
def requests(monkeypatch):
    """The subject and size of each request to the store."""
    asked, ask = [], Store._ask

    def noting(store, subject, data, *rest):
        if "natsbus_lease" not in subject:
            asked.append((subject, len(data)))
        return ask(store, subject, data, *rest)

    monkeypatch.setattr(Store, "_ask", noting)
    return asked


async def closed_chat(hub, subject="plan"):
    room, a, b = await gather_in(hub, "a", "b", subject=subject)
    await a.send(room, "done?")
    await b.vote(room, "close", (await b.wait(room)).seen)
    await a.vote(room, "close", (await a.wait(room)).seen)
    return room, a, b


async def test_the_closing_formalities_await_nobody_but_can_still_be_read(hub):
    room, a, b = await closed_chat(hub)
    for _ in range(2):
        assert (await b.inbox(all=True)).rooms == []
        assert (await b.wait(timeout=0)).status == "timeout"
        assert (await member(a, room, "b")).unread == 0
        await hub.restart_coordinator()
    last = await b.wait(room)
    assert (last.status, last.entries[-1].type, last.next) == ("closed", "closed", "The room is closed.")
    await b.rewind(room, 0)
    assert bodies(await b.wait(timeout=0)) == ["done?"]


@pytest.mark.parametrize("kind", ["message", "packet"])
async def test_a_real_message_in_an_ended_room_awaits_until_it_is_proved(hub, kind):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    if kind == "packet":
        await a.send_packet(room, Packet(recipient="b", task_id="t", summary="last words"))
    else:
        await a.send(room, "last words")
    await a.vote(room, "close")
    await hub.restart_coordinator()
    assert [row.room for row in (await b.inbox()).rooms] == [room]
    page = await b.wait()
    assert page.entries[0].kind == kind and f"seen={page.seen}" in page.next
    await b.wait(room, page.seen)
    assert (await b.inbox()).rooms == []


async def test_a_wait_on_all_rooms_that_is_open_at_the_close_is_told(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    waiting = asyncio.create_task(b.wait())
    await until(lambda: is_(a, room, "b", "waiting"))
    await a.vote(room, "close")
    assert (await waiting).status == "closed"


async def test_an_ended_room_keeps_no_consumers_until_it_is_reopened(hubs):
    hub = await hubs(stale_after=0.3)
    room, a, b = await gather_in(hub, "a", "b")

    async def consumers_are(count):
        return len(await consumer_names(hub)) == count

    await until(lambda: consumers_are(2))
    await until(lambda: is_(a, room, "b", "stale"))
    assert (await a.vote(room, "close")).state == "closed"
    await until(lambda: consumers_are(0))
    await b.send(room, "one more thing", (await b.wait(room)).seen)
    assert [row.room for row in (await a.inbox()).rooms] == [room]
    await until(lambda: consumers_are(2))


async def test_ended_rooms_add_no_request_to_a_start_an_inbox_a_poll_or_a_stop(hub, requests):
    async def cost():
        await hub.stop_coordinator()
        requests.clear()
        await hub.start_coordinator()
        await hub.bus("b").inbox()
        await hub.bus("b").wait(timeout=0)
        await hub.stop_coordinator()
        count = len(requests)
        await hub.start_coordinator()
        return count

    await closed_chat(hub)
    with_one = await cost()
    for number in range(10):
        room, a, _ = await closed_chat(hub, f"chat {number}")
        if number % 2:
            await a.delete(room)
    assert await cost() <= with_one


@pytest.mark.slow
async def test_confirming_writes_no_more_in_a_large_room_than_in_a_small_one(hub, requests):
    async def bytes_for_each(size):
        room, sender, *members = await gather_in(hub, *map(str, range(size)), kind="topic", subject=str(size))
        await sender.send(room, "news")
        for bus in members:
            await bus.wait(room)
        await hub.restart_coordinator()
        requests.clear()
        for bus in members:
            await bus.ack(room, 1)
        written = sum(size for subject, size in requests if PRESENCE in subject)
        await hub.restart_coordinator()
        assert {row.seen for row in (await sender.status(room)).members} == {1}
        return written / len(members)

    assert await bytes_for_each(6 * GROUP_SEATS) < 2 * await bytes_for_each(GROUP_SEATS)


async def test_seats_that_the_release_kept_in_one_value_keep_their_cursors(hub):
    room, sender, *members = await gather_in(hub, *map(str, range(2 * GROUP_SEATS)), kind="topic")
    await sender.send(room, "news")
    for bus in members:
        await bus.ack(room, (await bus.wait(room)).seen)
    await hub.stop_coordinator()
    groups = [json.loads(value.data) for value in (await hub.store.values(PRESENCE)).values()]
    whole = groups[0] | {"members": groups[0]["members"] | groups[1]["members"]}
    await hub.store.api(f"STREAM.PURGE.KV_{PRESENCE}")
    await hub.store.write(bucket(PRESENCE, await key_of(hub, room))[1], json.dumps(whole).encode())
    await hub.start_coordinator()
    await members[0].rewind(room, 0)
    stored = [json.loads(value.data)["members"] for value in (await hub.store.values(PRESENCE)).values()]
    assert [len(group) for group in stored] == [GROUP_SEATS] * 2
    assert sum(seat["cursor"] for group in stored for seat in group.values()) == len(members)


@pytest.fixture
def clock(monkeypatch):
    """The hub's clock, which is wrong by `ahead`. `ticks` counts the coordinator's looks at it."""

    class Clock(datetime):
        ahead, ticks = timedelta(), 0

        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + cls.ahead

    async def counted(keeper, tick=timekeeping.Timekeeper._tick):
        await tick(keeper)
        Clock.ticks += 1

    monkeypatch.setattr(room_module, "datetime", Clock)
    monkeypatch.setattr(timekeeping, "LONGEST_TICK", 0.02)
    monkeypatch.setattr(timekeeping.Timekeeper, "_tick", counted)
    return Clock


@pytest.mark.parametrize("restart", [False, True])
async def test_a_clock_that_is_briefly_a_month_ahead_ends_no_room(clock, hubs, restart):
    hub = await hubs()
    room, a, b = await gather_in(hub, "a", "b")
    waiting = asyncio.create_task(b.wait(room))
    clock.ahead = timedelta(days=30)
    if restart:
        await hub.restart_coordinator()
    clock.ticks = 0
    await until(lambda: clock.ticks > 5)
    assert (await a.status(room)).state == "open"
    clock.ahead = timedelta()
    await a.send(room, "still here")
    assert bodies(await waiting) == ["still here"]


@pytest.mark.parametrize("restart", [False, True])
async def test_rooms_that_a_wrong_clock_archived_come_back_once_it_is_right(
    clock, hubs, monkeypatch, restart
):
    monkeypatch.setattr(timekeeping, "STEADY_SECONDS", 0.05)
    hub = await hubs()
    closed, a, _ = await closed_chat(hub, "closed")
    (live, _), (paused, _) = await gather_in(hub, "a"), await gather_in(hub, "a", subject="paused")
    await a.signal(paused, "pause", text="lunch")

    async def states_are(*states):
        return tuple([(await a.status(room)).state for room in (closed, live, paused)]) == states

    clock.ahead = timedelta(days=30)
    await until(lambda: states_are("archived", "archived", "archived"))
    if restart:
        await hub.stop_coordinator()
    clock.ahead = timedelta()
    if restart:
        await hub.start_coordinator()
    await until(lambda: states_are("archived", "open", "paused"))
    assert (await a.send(live, "back")).seq == 1


async def test_a_ping_and_a_mistyped_room_look_at_no_archived_room(hubs, monkeypatch):
    hub = await hubs(archive_after=0.2)
    old, bus = await gather_in(hub, "a")
    await bus.open("builds", "topic")

    async def archived():
        return (await bus.status(old)).state == "archived"

    await until(archived)
    looked_at, may_see = set(), Call.may_see
    monkeypatch.setattr(Call, "may_see", lambda call, live: looked_at.add(live.id) or may_see(call, live))
    assert (await bus.ping()).rooms == 2
    with refused("room_not_found") as caught:
        await bus.status("biulds")
    assert "Did you mean 'builds'" in caught.value.next
    assert old not in looked_at
