"""Jobs that share a token: each has its own names, and leaves when it has ended."""

import asyncio

import pytest

from tests.support.agents import answer, listed
from tests.support.rooms import bodies, gather_in, refused
from tests.support.waiting import until


async def end(job):
    await job.__aexit__()


async def until_members(bus, room, names, **options):
    async def reached():
        return [member.name for member in (await bus.status(room)).members] == names

    await until(reached, **options)


async def test_fifty_jobs_at_once_keep_their_names_and_mail(hub, jobs):
    room, a = await gather_in(hub, "a", kind="topic")
    token = (await a.token("ci", all_rooms=True)).token
    fifty = [jobs(token, number) for number in range(50)]
    await asyncio.gather(*(job.join(room) for job in fifty))
    waits = asyncio.gather(*(job.wait(room, timeout=60) for job in fifty))
    for job in fifty:
        await a.send(room, f"for {job.name}", to=job.name)
    assert [bodies(page) for page in await waits] == [[f"for {job.name}"] for job in fifty]

    rivals = [jobs(token, number, name="ci") for number in range(5)]
    outcomes = await asyncio.gather(*(job.join(room) for job in rivals), return_exceptions=True)
    assert (
        sorted(getattr(outcome, "code", "joined") for outcome in outcomes) == ["joined"] + ["name_taken"] * 4
    )


async def test_jobs_ask_one_agent_and_post_under_one_name_at_once(hub, jobs):
    builder = await listed(hub, "builder")
    topic = (await builder.open("builds", "topic")).room
    token = (await builder.token("ci", all_rooms=True)).token
    await asyncio.gather(*(jobs(token, number, name="ci").send("builds", "red") for number in range(10)))
    assert (await builder.status(topic)).messages == 10

    asking = asyncio.gather(
        *(jobs(token, number, name="ci").ask("builder", str(number)) for number in range(10))
    )
    for _ in range(10):
        heard = await builder.wait()
        await builder.send(heard.room, f"to {heard.entries[-1].body}", seen=heard.seen)
    assert [bodies(answer) for answer in await asking] == [[f"to {number}"] for number in range(10)]


async def test_jobs_ask_and_post_under_a_name_that_one_of_them_has_listed_and_joined_with(hub, jobs):
    builder = await listed(hub, "builder")
    topic = (await builder.open("builds", "topic")).room
    token = (await builder.token("ci", all_rooms=True)).token
    first, second = (jobs(token, number, name="ci") for number in (1, 2))
    await first.announce()
    await first.join(topic)

    await second.send(topic, "red")
    asking = asyncio.create_task(second.ask("builder", "Why?"))
    await answer(builder, "A typo.")
    assert bodies(await asking) == ["A typo."]
    assert not (await first.inbox()).rooms
    stranger = jobs((await builder.token("other", all_rooms=True)).token, 1, name="ci")
    with refused("name_taken"):
        await stranger.send(topic, "green")
    with refused("name_taken"):
        await stranger.ask("builder", "Why?")


async def test_a_name_stays_with_its_job_when_the_hub_restarts(hub, jobs):
    room, a = await gather_in(hub, "a", kind="topic")
    token = (await a.token("ci", all_rooms=True)).token
    holder, rival = (jobs(token, number, name="ci") for number in (1, 2))
    await holder.join(room)
    await a.send(room, "for the holder", to="ci")
    await hub.restart_coordinator()
    with refused("name_taken"):
        await rival.wait(room, timeout=0)
    with refused("name_taken"):
        await rival.join(room)
    assert bodies(await holder.wait(room)) == ["for the holder"]


async def test_a_job_that_has_ended_leaves_nothing_and_one_that_is_connected_stays(hubs, jobs):
    hub = await hubs(stale_after=1)
    room, a = await gather_in(hub, "a")
    token = (await a.token("ci", all_rooms=True)).token
    ended, running = jobs(token, 1, name="ended"), jobs(token, 2, name="running")
    await running.join(room)
    await ended.join(room)
    await ended.signal(room, "waiting_user", text="Deploy?", severity="high")
    await ended.vote(room, "extend")
    await end(ended)
    await until_members(a, room, ["a", "running"])
    status = await a.status(room)
    assert not status.questions and not any(ballot.voters for ballot in status.ballots)
    assert not (await jobs(token, 3, name="ended").join(room)).resumed
    with refused("name_taken"):
        await jobs(token, 1, name="ended").wait(room, timeout=0)


async def test_a_job_that_was_only_silent_comes_back_and_misses_nothing(hubs, jobs):
    hub = await hubs(stale_after=1)
    room, a = await gather_in(hub, "a", kind="topic")
    token = (await a.token("ci", all_rooms=True)).token
    job = jobs(token, name="ci")
    await job.join(room)
    await a.send(room, "read")
    await job.ack(room, (await job.wait(room)).seen)
    await a.send(room, "before", to="ci")
    await end(job)
    await until_members(a, room, ["a"])
    await a.send(room, "meanwhile")
    assert bodies(await jobs(token, name="ci").wait(room)) == ["before", "meanwhile"]


async def test_a_silent_job_keeps_its_task_or_claims_for_the_lease(hubs, jobs):
    hub = await hubs(stale_after=1)
    a = hub.bus("a")
    room = (await a.open("work", "pair")).room
    token = (await a.token("ci", all_rooms=True)).token
    worker, other = jobs(token, 1, name="worker"), jobs(token, 2, name="other")
    await a.task(room, "build it")
    await worker.next_task(room, role=(await a.status(room)).team.entry)
    editor = jobs(token, 3, name="editor")
    await editor.join(room)
    await editor.claim(room, ["src/**"])
    await other.join(room)
    for job in (worker, editor, other):
        await end(job)
    await until_members(a, room, ["worker", "editor"])


@pytest.mark.slow
async def test_revoke_and_grant_stop_remove_a_tokens_jobs_at_once(hub, jobs):
    room, a = await gather_in(hub, "a", kind="topic")
    other, _ = await gather_in(hub, "a", kind="topic", subject="other")
    token = (await a.token("ci", rooms=[room, other])).token
    for each in (room, other):
        await jobs(token, name="ci").join(each)
    await a.grant("ci", other, stop=True)
    assert [member.name for member in (await a.status(other)).members] == ["a"]
    await a.revoke("ci")
    await until_members(a, room, ["a"])


@pytest.mark.slow
async def test_an_ended_server_or_ask_is_gone_in_a_minute_and_a_script_is_not(hub, machines, jobs):
    room, a = await gather_in(hub, "a")
    builder = await listed(hub, "builder")
    token = (await a.token("ci", all_rooms=True)).token
    script = jobs(token, 1, name="script")
    await script.join(room)
    await end(script)
    hosts = {}
    for name in ("running", "killed"):
        sandbox = machines(name)
        sandbox.env["NATSBUS_TOKEN"] = token
        hosts[name] = await sandbox.mcp("--as", name)
        assert "error" not in await hosts[name].call("join_room", room=room)
    asker = jobs(token, 2, name="asker")
    asked, _ = await asyncio.gather(asker.ask("builder", "Why?"), answer(builder, "Because."))
    await end(asker)
    await hosts["killed"].kill()
    await until_members(a, room, ["a", "script", "running"], seconds=90)
    await until_members(a, asked.room, ["builder"])
    assert [agent.name for agent in (await a.agents()).agents] == ["builder", "running"]
