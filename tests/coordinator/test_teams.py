"""Tasks, the backlog and claims, through the Python API and a real server."""

import asyncio

from natsbus.coordinator.storage.jetstream import FACTS, ROOMS, Store
from tests.support.rooms import gather_in, is_, refused
from tests.support.waiting import until


async def team(hub, *names, kind="pair"):
    bus = hub.bus()
    return (await bus.open("work", kind)).room, bus, *map(bus.named, names)


async def test_a_task_goes_from_user_to_user_and_the_next_one_starts(hub):
    room, user, builder, reviewer = await team(hub, "builder", "reviewer")
    waiting = asyncio.create_task(builder.next_task(room, "Builder"))
    assert (await reviewer.next_task(room, "reviewer", 0)).status == "timeout"

    async def ready():
        return (await user.status(room)).team.ready

    await until(ready)
    first, second = (await user.task(room, "first")).task, (await user.task(room, "second")).task
    assert (second.status, (await waiting).task.id) == ("queued", first.id)
    await builder.handoff(room, "builder", "built", "REVIEWER")
    await reviewer.next_task(room, "reviewer")
    await reviewer.handoff(room, "reviewer", "fix it", "builder")
    again = await builder.next_task(room, "builder")
    assert (again.request.body, [h.body for h in again.handoffs], again.task.body) == (
        "first",
        ["built"],
        "fix it",
    )
    with refused("invalid", "builder, reviewer, user"):
        await builder.handoff(room, "builder", "done", "tester")
    assert (await builder.handoff(room, "builder", "done", "user")).task.status == "needs_user"
    assert (await builder.next_task(room, "builder")).task.id == second.id
    assert [task.body for task in (await user.board(room)).needs_user] == ["done"]
    with refused("forbidden"):
        await builder.vote(room, "close")
    waiting = asyncio.create_task(reviewer.next_task(room, "reviewer"))
    await user.complete(room)
    assert (await waiting).status == "closed"


async def test_a_retried_handoff_completes_and_creates_nothing(hub):
    room, user, builder, reviewer = await team(hub, "builder", "reviewer")
    task = (await user.task(room, "work")).task
    await builder.next_task(room, "builder")
    first = await builder.handoff(room, "builder", "built", "reviewer")
    await reviewer.next_task(room, "reviewer")
    await hub.restart_coordinator()
    for task_id in ("", task.id):
        again = await builder.handoff(room, "builder", "built", "reviewer", task_id)
        assert (again.duplicate, again.task.id, again.task.status) == (True, first.task.id, "working")
        with refused("conflict"):
            await builder.handoff(room, "builder", "something else", "reviewer", task_id)
    assert (await user.status(room)).head == 2


async def test_the_persons_answer_returns_to_the_asker_ahead_of_the_queue(hub):
    room, user, builder = await team(hub, "builder")
    for body in ("first", "second", "third"):
        await user.task(room, body)
    await builder.next_task(room, "builder")
    question = (await builder.handoff(room, "builder", "Which database?", "user")).task
    await user.task(room, "SQLite", question.id)
    answer = await builder.next_task(room, "builder")
    assert (answer.task.body, answer.request.body, answer.handoffs[0].body) == (
        "SQLite",
        "first",
        "Which database?",
    )
    with refused("conflict"):
        await user.task(room, "Postgres", question.id)
    board = await user.board(room)
    assert ([task.body for task in board.queued], board.needs_user) == (["third"], [])


async def test_a_task_for_no_role_goes_to_the_best_ranked_that_waits(hub):
    room, user, manager, builder, tester = await team(hub, "manager", "builder", "tester", kind="squad")
    await user.task(room, "work")
    await manager.next_task(room, "manager")
    for bus in (tester, builder):
        await bus.next_task(room, bus.name, 0)
    waits = [asyncio.create_task(bus.next_task(room, bus.name)) for bus in (tester, builder)]
    for name in ("tester", "builder"):
        await until(lambda name=name: is_(user, room, name, "waiting"))
    await manager.handoff(room, "manager", "whoever is free")
    assert (await waits[1]).task.role == "builder" and not waits[0].done()
    waits[0].cancel()


async def test_each_task_goes_to_one_member_and_moves_on_when_its_holder_falls_silent(hubs):
    room, user, *builders = await team(await hubs(task_lease=1), "one", "two")
    waits = {asyncio.create_task(bus.next_task(room, "builder")): bus for bus in builders}
    task = (await user.task(room, "work")).task
    (won,), (lost,) = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    assert (await lost).task.id == won.result().task.id == task.id
    assert (await waits[lost].next_task(room, "builder")).task.id == task.id, "after a crash it comes again"
    with refused("conflict", "not yours"):
        await waits[won].handoff(room, "builder", "late", "user", task.id)


async def test_twenty_handoffs_surface_and_the_rooms_value_does_not_grow(hub):
    room, user, builder = await team(hub, "builder")
    await user.task(room, "work")
    surfaced, sizes = [], []
    for turn in range(1, 41):
        await builder.next_task(room, "builder")
        surfaced.append((await builder.handoff(room, "builder", f"turn {turn}", "builder")).surface_to_user)
        await user.task(room, "queued behind it") if turn > 20 else None
        if turn in (23, 40):
            await hub.restart_coordinator()
            sizes.append(len((await hub.store.values(ROOMS))[room].data))
    assert surfaced[:21] == [False] * 19 + [True] * 2 and not any(surfaced[21:])
    assert sizes[1] < sizes[0] + 10


async def test_a_wait_and_the_inbox_announce_a_task(hub):
    room, user, builder = await team(hub, "builder")
    await builder.next_task(room, "builder", 0)
    task = (await user.task(room, "work")).task
    assert (await builder.wait(room)).status == "task"
    assert [(row.task, row.unread) for row in (await builder.inbox()).rooms] == [(task.id, 0)]
    await builder.next_task(room, "builder")
    assert (await builder.inbox()).rooms == []


async def test_the_backlog(hub):
    room, _, builder = await team(hub, "builder")
    low = (await builder.backlog(room, "add", "builder", "low")).task.id
    high = (await builder.backlog(room, "add", "builder", "high", priority=5)).task.id

    async def listed():
        return [task.id for task in (await builder.backlog(room)).tasks]

    assert await listed() == [high, low]
    await builder.backlog(room, "complete", task_id=high)
    await hub.restart_coordinator()
    assert await listed() == [low]
    await builder.backlog(room, "reopen", task_id=high)
    await builder.backlog(room, "promote", task_id=low)
    assert await listed() == [high]
    assert (await builder.next_task(room, "builder")).task.body == "low"
    with refused("invalid"):
        await builder.backlog(room, "complete", task_id="t99")


async def test_after_a_restart_the_lists_read_only_the_facts_that_they_show(hub, monkeypatch):
    room, user, builder = await team(hub, "builder")
    adding = (builder.backlog(room, "add", content="later", priority=n % 3 - 1) for n in range(120))
    items = [added.task for added in await asyncio.gather(*adding)]
    await asyncio.gather(*(builder.backlog(room, "complete", task_id=item.id) for item in items[3:]))
    handed = []
    for _ in range(8):
        await user.task(room, "work")
        await builder.next_task(room, "builder")
        handed.append((await builder.handoff(room, "builder", "done", "user")).task.id)
    await user.dismiss(room, handed.pop(-2))
    await hub.restart_coordinator()
    await user.needs()  # or the coordinator's own first look at them could be counted
    read, last = [], Store.last

    async def counted(store, stream, subject):
        read.extend([subject] if FACTS in stream else [])
        return await last(store, stream, subject)

    monkeypatch.setattr(Store, "last", counted)
    monkeypatch.setattr("natsbus.coordinator.replies.task_queries.LISTED", 2)
    assert (await builder.backlog(room)).tasks == items[2::-1]
    assert len(read) == 1 + 3 * 3 and not any("*" in subject for subject in read)
    assert (await builder.backlog(room, skip=2)).tasks == items[:1]
    assert [task.id for task in (await user.board(room)).needs_user] == handed[-2:]
    assert len(read) == 10 + 1, "the latest task's parent"


async def test_a_room_keeps_the_team_that_it_was_opened_with(hub):
    file = hub.home / "teams" / "docs.toml"
    file.parent.mkdir()
    file.write_text(
        '[docs.roles.Writer]\npriority = 1\ninstructions = "Write plainly."\n[docs.roles.editor]\n'
    )
    room, user, writer = await team(hub, "w", kind="Docs")
    file.write_text("not TOML")
    await user.task(room, "the manual")
    await writer.next_task(room, "writer")
    await writer.claim(room, ["docs/**"])
    prompt = (await writer.system_prompt(room, "WRITER")).prompt
    assert all(part in prompt for part in ("Write plainly.", "editor", "the manual", "docs/**", "handoff"))
    with refused("invalid", "docs.toml"):
        await user.open("more", "docs")
    assert (await user.open("unaffected")).created


async def test_ten_agents_race_for_a_path(hub):
    room, *agents = await gather_in(hub, *"abcdefghij", kind="topic")
    tries = [
        agent.claim(room, ["own/" + agent.name + ".py", "src/**" if n % 2 else "src/a.py"])
        for n, agent in enumerate(agents)
    ]
    outcomes = await asyncio.gather(*tries, return_exceptions=True)
    (won,) = [outcome for outcome in outcomes if not isinstance(outcome, Exception)]
    holder, expiry = won.claims[0].holder, f"{won.claims[0].expires_at:%FT%TZ}"
    assert all(f"{holder} holds until {expiry}" in lost.message for lost in outcomes if lost is not won)
    assert (await agents[0].claims(room)).claims == won.claims, "a refused request is granted nothing"


async def test_leases_share_renew_and_expire_and_a_late_release_changes_nothing(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    await a.claim(room, ["docs"], shared=True)
    await b.claim(room, ["docs/x.md"], shared=True)
    with refused("conflict"):
        await b.claim(room, ["docs/x.md"])
    await a.claim(room, ["src/**"], 60)
    assert len((await a.claim(room, ["src/**"], 0.05)).claims) == 2

    async def expired():
        return not (await b.claims(room, ["src/a.py"])).claims

    await until(expired)
    await b.claim(room, ["src/**"])
    await a.release(room, ["src/**"])
    assert [lease.holder for lease in (await a.claims(room, ["src/a.py"])).claims] == ["b"]


async def test_a_manager_is_led_from_a_refusal_to_its_task_and_to_delegating(hub):
    room, user, manager = await team(hub, "manager", kind="squad")
    await user.task(room, "Split this")
    with refused("not_a_member") as caught:
        await manager.delegate(room, "manager", "A part")
    assert f'next_task(room="{room}", role="manager")' in caught.value.next
    assert "delegate(" in (await manager.next_task(room, "manager")).next
