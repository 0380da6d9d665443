"""The rules of a room, through the Python API and a real server."""

import asyncio
import re
from datetime import timedelta

import pytest

from natsbus.coordinator.gate import opening
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.storage.jetstream import FACTS, STREAM
from natsbus.hosts.runtime.agents import AgentRecord
from natsbus.hosts.runtime.mailbox import Mailbox
from natsbus.protocol.limits import BODY_BYTES
from tests.faults.wire import Wire
from tests.support.rooms import bodies, gather_in, is_, member, refused
from tests.support.waiting import until


async def say(bus, room, body="text", **options):
    """Read everything, then send."""
    return await bus.send(room, body, (await bus.recap(room)).seen, **options)


async def vote(bus, room, motion="close"):
    return await bus.vote(room, motion, (await bus.recap(room)).seen)


async def test_a_held_up_open_finds_the_room_of_its_retry_in_the_next_minute(hub, monkeypatch):
    wire = await Wire.of(hub)
    retried = await wire.ask("open", "one", "a", age=5, subject="Plan")
    later = opening.now() + timedelta(minutes=1)
    monkeypatch.setattr(opening, "now", lambda: later)
    held_up = await wire.ask("open", "one", "a", subject="Plan")
    assert [room.room for room in (await hub.bus().rooms()).rooms] == [retried["room"]] == [held_up["room"]]


async def test_ids_and_the_ways_to_name_a_room(hub):
    bus = hub.bus()
    first, second = await bus.open("Fix: the Login!"), await bus.open("Fix: the Login!")
    assert re.fullmatch(r"fix-the-login-\d{8}-\d{4}", first.room) and second.room != first.room
    assert (await bus.open("登录")).room.startswith("room-")
    topics = await asyncio.gather(*(bus.open("Release notes", "topic") for _ in range(10)))
    (topic,) = {opened.room for opened in topics}
    assert re.fullmatch("[0-9a-f]{10}", topic) and sum(opened.created for opened in topics) == 1
    for reference in (topic, f"/{topic}", "Release notes", f"{topic}@{hub.identity.site}"):
        assert (await bus.status(reference)).room == topic
    newer = (await bus.open("Release notes", "topic", new=True)).room
    assert (await bus.status("Release notes")).room == newer != topic
    with refused("room_not_found"):
        await bus.status("a.*.>")
    assert (await bus.status(first.room)).members == []


async def test_a_name_belongs_to_its_machine_until_reclaimed_or_released(hub, machines):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    await a.send(room, "one")
    await a.send(room, "two")
    await b.ack(room, (await b.wait(room, limit=1)).seen)
    moved = hub.admit(machines("laptop")).bus("b")
    for attempt in (
        moved.join(room),
        moved.join(room, reclaim_token="wrong"),
        moved.ack(room, 2),
        moved.send(room, "x"),
    ):
        with refused("name_taken"):
            await attempt
    assert (await moved.join(room, reclaim_token=(await b.join(room)).reclaim_token)).unread == 1
    assert bodies(await moved.wait(room)) == ["two"]
    with refused("name_taken"):
        await b.wait(room)
    with refused("forbidden"):
        await moved.evict(room, "a")
    await a.evict(room, "b")
    assert not (await b.join(room)).resumed


async def test_a_send_tells_waiting_stale_and_misspelt_apart(hubs):
    room, a, b, _ = await gather_in(await hubs(stale_after=0.3), "a", "b", "c", kind="topic")
    waiting = asyncio.create_task(b.wait(room))
    await until(lambda: is_(a, room, "c", "stale"))
    await until(lambda: is_(a, room, "b", "waiting"))
    assert [(r.name, r.presence) for r in (await a.send(room, "x", to="c")).recipients] == [("c", "stale")]
    assert [(r.name, r.presence) for r in (await a.send(room, "x", to="b")).recipients] == [("b", "waiting")]
    with refused("invalid", "Members: a, b, c"):
        await a.send(room, "x", to="B")
    with refused("invalid", "no entry 9"):
        await a.send(room, "x", reply_to=9)
    assert (await waiting).entries[0].seq == 2


async def test_a_key_gives_the_first_result_for_as_long_as_the_room_exists(hub):
    room, a, b = await gather_in(hub, "a", "b", hard_cap=3)
    first = await a.send(room, "same", key="k")
    assert (await say(b, room, "same", key="k")).seq == 2
    assert (await say(a, room, "same", key="other")).seq == 3
    await hub.restart_coordinator()
    again = await a.send(room, "same", key="k")
    assert (first.duplicate, again.duplicate, again.seq) == (False, True, 1)
    with refused("conflict"):
        await a.send(room, "different", key="k")


@pytest.mark.parametrize("names", ["ab", "abc"])
async def test_agents_that_answer_everything_meet_the_soft_cap_and_then_the_hard_cap(hub, names):
    room, *wake = await gather_in(hub, *names)
    await wake[0].send(room, "ping")
    surfaced = []
    with refused("cap_reached"):
        for turn in range(1, 30):
            agent = wake[turn % len(wake)]
            heard = await agent.wait(room)
            surfaced.append(heard.surface_to_user)
            await agent.send(room, "pong", heard.seen)
    assert surfaced == [False, False] + [True] * 18
    assert (await wake[0].status(room)).messages == 20
    await wake[0].signal(room, "fold")


async def test_a_person_or_a_question_for_one_resets_the_soft_cap(hub):
    room, a, b = await gather_in(hub, "a", "b", soft_cap=2)
    for reset in (
        lambda: a.send(room, "my user says yes", human=True),
        lambda: a.signal(room, "waiting_user", "high", "Ship it?"),
        lambda: a.say(room, "Yes."),
    ):
        await say(a, room)
        assert (await b.wait(room)).surface_to_user
        await reset()
        assert not (await b.wait(room)).surface_to_user
    relayed, posted = (await a.recap(room)).entries[1::4]
    assert (relayed.sender, relayed.human, relayed.person) == ("a", True, False)
    assert (posted.sender, posted.human, posted.person) == ("user", False, True)


async def test_last_words_are_read_before_the_close(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await say(a, room, "last from a")
    first = await vote(a, room)
    assert (first.votes, first.needed, first.state) == (1, 2, "open")
    with refused("unseen_messages"):
        await b.vote(room, "close", 0)
    await say(b, room, "last from b")
    second = await vote(b, room)
    assert (second.votes, second.needed, second.state) == (2, 2, "closed")
    heard = await a.wait(room, first.seen)
    assert (heard.status, bodies(heard)) == ("message", ["last from b"])
    assert (await a.wait(room, heard.seen)).status == (await b.wait(room, second.seen)).status == "closed"
    with refused("room_closed"):
        await say(a, room)


async def test_a_vote_wakes_once_and_only_its_owners_message_clears_it(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await vote(a, room, "extend")
    await vote(a, room, "extend")
    heard = await b.wait(room)
    assert (heard.status, len(heard.entries)) == ("extend_proposed", 1)
    assert (await b.wait(room, heard.seen, 0)).status == "timeout"
    await say(b, room)
    assert (await a.status(room)).ballots[0].voters == ["a"]
    await say(a, room)
    assert (await vote(b, room, "extend")).hard_cap == 20
    assert (await vote(a, room, "extend")).hard_cap == 40


async def test_a_lone_agent_cannot_lift_its_cap_but_a_person_can(hub, machines):
    room, a = await gather_in(hub, "a", hard_cap=1)
    assert ((alone := await vote(a, room, "extend")).votes, alone.needed, alone.hard_cap) == (1, 2, 1)
    with refused("forbidden"):
        await hub.admit(machines("laptop")).bus().vote(room, "extend", force=True)
    assert (await a.vote(room, "extend", force=True)).hard_cap == 21
    assert (await a.vote(room, "close", force=True)).state == "closed"
    assert [(entry.type, entry.person) for entry in (await a.recap(room)).entries[1:]] == [
        ("extended", True),
        ("closed", True),
    ]


async def test_a_ballot_passes_by_itself_when_the_last_member_goes_stale_who_may_then_reopen(hubs):
    room, a, b, c = await gather_in(await hubs(stale_after=1), "a", "b", "c")
    silent = asyncio.create_task(c.wait(room))
    await vote(a, room)
    await vote(b, room)
    await silent

    async def until_closed(bus):
        heard = await bus.wait(room)
        while heard.status != "closed":
            heard = await bus.wait(room, heard.seen)
        await bus.ack(room, heard.seen)

    await asyncio.gather(until_closed(a), until_closed(b))
    await c.send(room, "the result of 20 silent minutes")
    assert (await a.status(room)).state == "open"
    assert (await a.inbox()).rooms[0].room == room
    assert bodies(await a.wait(room)) == ["the result of 20 silent minutes"]


async def test_leaving_recounts_and_prune_takes_only_the_stale(hubs):
    hub = await hubs()
    room, a, b = await gather_in(hub, "a", "b")
    await vote(a, room)
    assert (await a.prune(room)).members == []
    await b.leave(room)
    assert (await a.status(room)).state == "closed"
    with refused("not_a_member"):
        await b.wait(room)
    room, a, _ = await gather_in(await hubs("brisk", stale_after=0.3), "a", "b")
    await until(lambda: is_(a, room, "b", "stale"))
    assert (await a.prune(room)).members == ["b"]


async def test_a_wait_blocks_through_a_pause_and_hears_the_wake(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await a.signal(room, "pause", text="lunch")
    told = await b.wait(room)
    assert told.status == (await b.wait(room, told.seen, 0)).status == "paused"
    with refused("room_paused"):
        await b.send(room, "hello?", told.seen)
    waiting = asyncio.create_task(b.wait(room, told.seen))
    await until(lambda: is_(a, room, "b", "waiting"))
    assert (await a.signal(room, "wake")).state == "open"
    assert ((await waiting).status, waiting.result().entries[0].type) == ("notice", "woken")


async def test_what_a_wait_says_when_its_time_is_up(hubs):
    room, a = await gather_in(await hubs(stale_after=0.3), "a")
    assert (await a.wait(room, timeout=0)).status == "awaiting_counterpart"
    await (b := a.named("b")).join(room)
    await until(lambda: is_(a, room, "b", "stale"))
    assert (await a.wait(room, timeout=0)).status == "counterpart_stale"
    await b.signal(room, "waiting_user", text="Which one?")
    assert (await a.wait(room, (await a.wait(room)).seen, 0.5)).status == "timeout", "an asker is not silent"


async def test_downtime_makes_nobody_stale(hubs):
    hub = await hubs(stale_after=2)
    other, a, _ = await gather_in(hub, "a", "long gone", subject="other")
    await until(lambda: is_(a, other, "long gone", "stale"))
    room, a, _ = await gather_in(hub, "a", "b")
    await hub.stop_coordinator()
    await asyncio.sleep(2)  # the downtime itself
    await hub.start_coordinator()
    assert await is_(a, room, "b", "live") and await is_(a, other, "long gone", "stale")


async def test_idle_rooms_are_archived_but_open_topics_and_unfinished_work_are_not(hubs):
    hub = await hubs(archive_after=1)
    topic, a = await gather_in(hub, "a", kind="topic")
    team = (await a.open("work", "pair")).room
    await a.task(team, "unfinished")
    chat, a = await gather_in(hub, "a")
    await a.send(chat, "kept")
    assert (await a.wait(chat)).status == "archived"
    assert {room.room for room in (await a.rooms()).rooms} == {topic, team}
    assert len((await a.rooms(all=True)).rooms) == 3
    assert bodies(await a.recap(chat)) == ["kept"]

    async def only_the_topic_has_a_consumer():
        return [
            name[:10]
            for name in (await hub.store.api(f"CONSUMER.NAMES.{STREAM}"))["consumers"]
            if "__" in name
        ] == [topic]

    await until(only_the_topic_has_a_consumer)


async def test_delete_removes_every_word_and_ends_waits(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic", subject="secret plans")
    await b.send(room, "forget this", key="k")
    await hub.restart_coordinator()
    waiting = asyncio.create_task(b.wait(room))
    await until(lambda: is_(a, room, "b", "waiting"))
    await a.delete(room)
    with refused("room_not_found"):
        await waiting
    await hub.restart_coordinator()
    stored = b"".join([message.data async for message in hub.store.read(STREAM, "natsbus.room.*")])
    assert b"forget" not in stored and b"plans" not in stored and await hub.store.values(FACTS) == {}
    assert (await a.open("secret plans", "topic")).room != room


async def test_a_hundred_unread_are_counted_aged_and_paged(hub):
    room, a, _ = await gather_in(hub, "a", "b", kind="topic")
    sent = [f"{n} " + "x" * 500 for n in range(100)]
    for body in sent:
        await a.send(room, body)
    row = await member(a, room, "b")
    assert row.unread == 100 and row.oldest_unread_seconds is not None
    b, read, seen = hub.bus("b", page=8192), [], 0
    while len(read) < 100:
        page = await b.wait(room, seen)
        read, seen = read + bodies(page), page.seen
        assert page.more == (len(read) < 100) and len(page.entries) < 16
    assert read == sent


async def test_bad_input_is_refused_and_changes_nothing(hub):
    room, a = await gather_in(hub, "a")
    await a.send(room, "é" * (BODY_BYTES // 2))
    for code, attempt in [
        ("too_large", lambda: a.send(room, "é" * (BODY_BYTES // 2) + "x")),
        ("too_large", lambda: a.send(room, "x", type="t" * 33)),
        ("too_large", lambda: a.named("n" * 101).join(room)),
        ("invalid", lambda: a.send(room, " \n")),
        ("invalid", lambda: a.send(room, "\ud800")),
        ("invalid", lambda: a.send(room, "x", seen=-1)),
        ("invalid", lambda: a.signal(room, "waiting_user")),
        ("invalid", lambda: a.signal(room, "shout")),
        ("invalid", lambda: a.open("x", "meeting")),
        ("invalid", lambda: a.open("x", hard_cap=0)),
        ("invalid", lambda: a.open("two\nlines")),
        ("invalid", lambda: a.named("user").join(room)),
        ("invalid", lambda: a.status(f"{room}@no site")),
        ("secret_detected", lambda: a.send(room, "ghp_" + "a" * 36)),
        ("not_a_member", lambda: a.named("b").send(room, "x")),
    ]:
        with refused(code):
            await attempt()
    assert [(listed.head, listed.members) for listed in (await a.rooms()).rooms] == [(1, ["a"])]


async def test_a_repeated_send_to_a_closed_room_says_so_and_leaving_counts_what_was_unread(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    await a.send(room, "hello", key="k")
    left = await b.leave(room)
    assert (left.seen, left.unread) == (0, 1)
    await vote(a, room)
    assert (await a.send(room, "hello", key="k")).next == "It is stored, and the room is closed."


async def test_an_agents_own_look_at_its_inbox_is_a_sign_of_life_and_a_watch_is_not(hub, monkeypatch):
    _, a = await gather_in(hub, "a")
    touched = []
    monkeypatch.setattr(LiveRoom, "touch", lambda live, name: touched.append(name))
    await a.inbox(timeout=0.01)
    await Mailbox(a).look(AgentRecord("a"))
    assert touched == []
    await a.inbox()
    assert touched == ["a"]


async def test_words_after_a_vote_are_answered_before_the_ballot(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await vote(a, room)
    await hub.bus().say(room, "Keep it")
    assert re.match("If it needs a reply: .*A vote to close is open", (await b.wait(room)).next)


async def test_a_join_that_lacks_the_token_it_needs_is_no_sign_of_life(hub, monkeypatch):
    room, a = await gather_in(hub, "a")
    token, touched = (await a.join(room)).reclaim_token, []
    monkeypatch.setattr(LiveRoom, "touch", lambda live, name: touched.append(name))
    with refused("name_taken"):
        await a.join(room, needs_token=True)
    assert touched == []
    assert (await a.join(room, reclaim_token=token, needs_token=True)).resumed
