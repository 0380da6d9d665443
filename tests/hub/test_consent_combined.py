"""Consent together with runners, packets, tokens, parts and moved machines."""

import asyncio

import pytest

from natsbus.protocol.ops.packets import Packet
from natsbus.runners.job import Failed, Reply, Worker
from natsbus.runners.runner import Runner
from tests.hub.test_consent import Team
from tests.support.agents import answer, listed, until_state
from tests.support.rooms import bodies, refused
from tests.support.runners import in_background
from tests.support.sites import quick_linked_sites
from tests.support.waiting import until


@pytest.fixture
async def team(hubs, machines):
    return await Team().start(hubs, machines)


class Shouter(Worker):
    """Keeps the transcript that it is given with each message."""

    def __init__(self):
        self.given = {}

    async def run(self, job):
        self.given[job.entry.body] = [entry.body for entry in await job.earlier(0)]
        if job.entry.body == "fail":
            raise Failed("It was told to.")
        return Reply(job.entry.body.upper())


async def shouter(machine):
    worker = Shouter()
    worker.running = in_background(machine, Runner(machine.bus("bot"), worker, print).run())
    await until_state(machine.bus(), "bot", "idle")
    return worker


async def test_a_colleagues_runner_answers_a_remark_and_outlives_a_reply_that_lacks_consent(team):
    front, bot = team.front, await shouter(team.laptop)
    await team.bob.allow("olga")
    asked = await front.ask("bob/bot", "one", timeout=10)
    sent = await front.send(asked.room, "two", seen=asked.seen)
    heard = await front.wait(asked.room, sent.seen, timeout=10)
    assert bodies(heard) == ["TWO"]
    await front.send(asked.room, "three", seen=heard.seen, reply_to=heard.entries[0].seq)

    async def has_run_three():
        return len((await team.bob.runs()).runs) == 3

    await until(has_run_three)
    assert not bot.running.done()

    await team.bob.allow("olga", stop=True)
    await front.send_packet(asked.room, Packet(recipient="later", task_id="t", summary="zebra"))
    assert not (await team.bob.packet_log(asked.room)).packets
    assert [packet.summary for packet in (await front.packet_log(asked.room)).packets] == ["zebra"]


async def test_one_ask_reaches_a_linked_sites_runner_and_is_held_for_a_colleague(hubs, machines):
    home, lab, _ = await quick_linked_sites(hubs)
    await shouter(home)
    await home.bus().share_agent("bot", "lab")
    await listed(lab.admit(machines("laptop"), person="bob"), "back")
    for body, outcome in (("one", ("message", ["ONE"])), ("fail", ("failed", ["It was told to."]))):
        asked = await lab.bus("front").ask(["bob/back", "bot@home"], body, timeout=10)
        assert [(row.status, bodies(row)) for row in asked.answers] == [("held", []), outcome]
    assert [run.request for run in (await home.bus().runs()).runs] == ["fail", "one"]


async def test_an_ask_stops_waiting_when_its_agents_person_is_revoked(team):
    await team.bob.allow("olga")
    asking = asyncio.create_task(team.front.ask("bob/back", "Still there?", timeout=60))
    await team.back.wait()
    await team.olga.revoke(person="bob")
    asked = await asyncio.wait_for(asking, 10)
    assert asked.status == "left" and "no answer will come" in asked.next


async def test_a_runner_that_is_allowed_once_is_given_nothing_that_was_said_before(team):
    front, bot = team.front, await shouter(team.laptop)
    room = (await front.open("plan")).room
    await front.join(room)
    await front.send(room, "bob has not read this")
    await front.ask("bob/bot", "one", room=room)
    await team.bob.allow("olga", once=True)
    assert bodies(await front.wait(room, timeout=10)) == ["ONE"] and bot.given == {"one": []}


async def test_a_runner_that_is_asked_into_a_conversation_answers_only_that_and_lifts_no_cap(team):
    front, bot, _ = team.front, await shouter(team.hub), await listed(team.hub, "mine")
    room = (await front.ask("mine", "for mine", timeout=0)).room
    await front.send(room, "a remark")
    asked = await front.ask("bot", "one", room=room, key="run-4711", timeout=10)
    assert (bodies(asked), list(bot.given)) == (["ONE"], ["one"])
    assert (await front.status(room)).hard_cap == 20


async def test_an_answer_is_readable_beside_an_agent_that_it_does_not_reach(team):
    front, back = team.front, team.back
    await listed(team.hub, "mine")
    await team.bob.allow("olga")
    asked = await front.ask("bob/back", "Which key?", timeout=0)
    await front.ask("mine", "Listen in.", room=asked.room, timeout=0)
    await answer(back, "The blue one.", to="front", reply_to=asked.question)
    assert bodies(await front.wait(asked.room)) == ["The blue one."]


async def test_a_hold_does_not_take_a_conversation_to_a_machines_new_person(team, machines):
    carl = team.hub.admit(machines("desk"), person="carl").bus()
    await carl.allow("olga")
    room = (await team.front.ask("bob/back", "zebra?")).room
    await team.olga.machines("laptop", person="carl")
    assert "withdrawn" in (await team.front.wait(room, timeout=10)).entries[0].body
    with refused("room_not_found"):
        await carl.recap(room)


async def test_a_tokens_ask_stays_held_when_the_agents_mode_changes(team, jobs):
    yolo = await listed(team.hub, "yolo", skips_prompts=True)
    job = jobs((await team.olga.token("ci")).token, name="job")
    assert (await job.ask("yolo", "zebra?")).status == "held"
    await yolo.announce(skips_prompts=False)
    assert (await team.olga.allow("bob")).released == 0  # which looks at all of her holds again
    assert not (await yolo.inbox()).rooms
    assert (await team.olga.allow("ci")).released == 1


async def test_a_tokens_job_does_not_take_a_question_that_awaits_its_makers_agent(quick_presence, team, jobs):
    team.back.announcing.cancel()
    await until_state(team.bob, "back", "offline")
    job = jobs((await team.bob.token("ci")).token, name="job")
    await team.bob.ask("api", "zebra?")
    await job.announce(repository="api")
    assert not (await job.inbox()).rooms
    later = await listed(team.laptop, "later", repository="api")
    assert bodies(await later.wait()) == ["zebra?"]


async def test_a_part_that_was_declined_is_stuck_and_its_delegator_is_not_left_waiting(team):
    olga, front, back, bob = team.olga, team.front, team.back, team.bob
    room = (await olga.open("build", "pair")).room
    await olga.task(room, "whole", role="reviewer")
    await front.next_task(room, "reviewer")
    for decision in ("once", "stop"):
        part = await front.delegate(room, "reviewer", decision, agent="bob/back")
        await bob.allow("olga", **{decision: True})
        if (await back.next_task(room, "builder", timeout=0)).task:
            await back.handoff(room, "builder", "done", next_role="any")
    (stuck,) = (await front.next_task(room, "reviewer", timeout=0)).stuck
    assert stuck.id == part.task.id and "has not allowed" in stuck.stuck
