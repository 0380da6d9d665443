"""The operation behind the console and `watch`."""

import asyncio

from natsbus.protocol.ops.person import Changes, Kinds
from tests.support.rooms import gather_in, is_, refused
from tests.support.waiting import until


def marks(news):
    return {row.summary.room: row.mark for row in news.changed}


async def test_it_parks_until_a_room_differs_and_tells_only_that_room(hub):
    room, a, b = await gather_in(hub, "a", "b")
    other, *_ = await gather_in(hub, "a", subject="other")
    looker = hub.bus().named("")
    known = marks(await looker.call(Changes()))
    assert known.keys() == {room, other}
    assert not (await looker.call(Changes(known=known, timeout=0.2))).changed

    parked = asyncio.create_task(looker.call(Changes(known=known, timeout=200)))
    await a.signal(room, "waiting_user", "high", "Keep it?")
    (row,) = (await parked).changed
    (need,) = row.needs
    assert (need.kind, need.sender, need.body, need.severity) == ("question", "a", "Keep it?", "high")

    known[room] = row.mark
    await b.wait(room, (await b.wait(room)).seen, 0)
    assert marks(await looker.call(Changes(known=known, timeout=200))).keys() == {room}, "a cursor moved"
    await looker.delete(other)
    assert (await looker.call(Changes(known=known))).gone == [other]


async def test_going_stale_is_news_and_looking_revives_nobody(hubs):
    hub = await hubs(stale_after=0.4)
    room, a = await gather_in(hub, "a")
    looker = a.named("")
    await looker.say(room, "mail that it leaves unread")
    await until(lambda: is_(looker, room, "a", "stale"))
    for _ in range(2):
        (row,) = (await a.call(Changes(room))).changed
        assert [need.title for need in row.needs] == ["a has gone silent"]


async def test_handed_work_is_a_need_until_it_is_dismissed(hub):
    builder = hub.bus("builder")
    room = (await builder.open("work", "pair")).room
    await builder.task(room, "do it")
    await builder.next_task(room, "builder")
    await builder.handoff(room, "builder", "é" * 9000, "user")
    (need,) = (await builder.call(Changes(room))).changed[0].needs
    assert (need.kind, need.task_id, need.truncated, set(need.body)) == ("handed", "t2", True, {"é"})
    await builder.dismiss(room, need.task_id)
    assert (await builder.call(Changes(room))).changed[0].needs == []


async def test_many_rooms_come_a_page_at_a_time(hub):
    bus, known, pages = hub.bus(page=2048), {}, 0
    rooms = {(await bus.open(f"room {n}")).room for n in range(12)}
    while (news := await bus.call(Changes(known=known))).changed:
        known, pages = known | marks(news), pages + 1
        assert news.more == (known.keys() != rooms)
    assert known.keys() == rooms and pages > 1
    with refused("room_not_found"):
        await bus.call(Changes("nowhere"))


async def test_the_kinds_include_a_team_of_the_users_own(hub):
    (hub.home / "teams").mkdir()
    (hub.home / "teams" / "docs.toml").write_text("[docs.roles.writer]\n[docs.roles.editor]\n")
    kinds = {kind.name: kind for kind in (await hub.bus().call(Kinds())).kinds}
    assert (kinds["chat"].hard_cap, kinds["docs"].roles) == (20, ["writer", "editor"])


async def test_a_cap_quotes_the_latest_message_whoever_it_was_for(hub):
    room, a, _ = await gather_in(hub, "a", "b", hard_cap=3, soft_cap=2)
    await a.send(room, "for all")
    for kind, body in [("soft_cap", "for b"), ("cap_reached", "for b again")]:
        await a.send(room, body, to="b")
        (need,) = (await a.call(Changes(room))).changed[0].needs
        assert (need.kind, need.body, need.subject) == (kind, body, "plan")
    with refused("invalid"):
        await a.open("upside down", hard_cap=2, soft_cap=3)
    with refused("invalid"):
        await a.open("above the default", soft_cap=21)


async def test_a_promoted_item_is_finished_only_with_its_chain_which_leads_to_its_parts(hub):
    builder, reviewer = hub.bus("builder"), hub.bus("reviewer")
    room = (await builder.open("work", "pair")).room

    async def finished():
        return [(task.id, task.status) for task in (await builder.backlog(room, done=True)).tasks]

    await builder.backlog(room, "add", content="Later")
    await builder.backlog(room, "promote", task_id="t1")
    await builder.next_task(room, "builder")
    await builder.delegate(room, "builder", "A part", "reviewer")
    await builder.signal(room, "pause")
    assert {need.kind for need in (await builder.call(Changes(room))).changed[0].needs} == {"stuck", "paused"}
    await builder.signal(room, "wake")
    await reviewer.next_task(room, "reviewer")
    await reviewer.handoff(room, "reviewer", "Which one?", "user")
    (need,) = (await builder.call(Changes(room))).changed[0].needs
    assert (need.title, need.part) == (f"reviewer asks about part t2 ({need.task_id})", "t2")
    await builder.dismiss(room, need.task_id)
    await builder.next_task(room, "builder")
    review = (await builder.handoff(room, "builder", "Review it", "reviewer")).task
    assert await finished() == []
    with refused("conflict"):
        await builder.backlog(room, "complete", task_id="t1")
    assert [part.id for part in (await builder.board(room)).parts] == ["t2"]
    await builder.dismiss(room, review.id)
    assert await finished() == [("t1", "dropped")]
    assert (await builder.backlog(room, "reopen", task_id="t1")).task.status == "backlog"
