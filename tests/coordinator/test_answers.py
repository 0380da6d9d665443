"""Each ask gets its own answer, several agents can be asked at once, and the cap stops only loops."""

import asyncio
import json
from datetime import timedelta

import msgspec
import pytest
from mcp import Client, StdioServerParameters

from natsbus.client.traits import MODEL
from natsbus.coordinator import directory
from natsbus.coordinator.service.dispatch import Dispatcher
from natsbus.protocol.ops.asking import RestartCounts
from natsbus.rules import asks
from tests.support.agents import answer, listed, until_state
from tests.support.machine import NATSBUS
from tests.support.rooms import bodies, gather_in, refused
from tests.support.sites import linked_sites
from tests.support.waiting import until


@pytest.fixture
async def trio(hub):
    return [await listed(hub, name) for name in ("front", "web", "mobile")]


async def questions(agent, count):
    """The delivery, once this many entries await an agent."""

    async def all_there():
        heard = await agent.wait(timeout=0)
        return len(heard.entries) == count and heard

    return await until(all_there)


def rows(result):
    return [(row.to, row.status, bodies(row)) for row in result.answers]


@pytest.mark.parametrize("named", [True, False])
async def test_asks_at_once_under_one_name_each_get_their_own_answer_and_leave_no_mail(hub, trio, named):
    front, web, _ = trio
    asking = asyncio.gather(*(front.ask("web", question) for question in "abc"))
    heard = await questions(web, 3)
    if named:  # retries of all three, and answers in reverse
        await hub.restart_coordinator()
        heard = await web.wait()
    for entry in reversed(heard.entries) if named else heard.entries:
        sent = await web.send(heard.room, entry.body.upper(), heard.seen, reply_to=entry.seq * named)
    assert [(each.status, bodies(each)) for each in await asking] == [("message", [a]) for a in "ABC"]
    assert "still awaits" not in sent.next
    assert (await front.inbox()).rooms == []


async def test_an_unnamed_answer_is_for_the_oldest_question_and_stays_as_mail(trio):
    front, web, _ = trio
    first = await front.ask("web", "one?", timeout=0)
    second = asyncio.create_task(front.ask("web", "two?"))
    heard = await questions(web, 2)
    sent = await web.send(heard.room, "1", heard.seen)
    assert "Question 2 still awaits" in sent.next
    await web.send(heard.room, "2", sent.seen)
    answered = await second
    assert bodies(answered) == ["2"] and answered.seen == 2 and "Other entries await" in answered.next
    late = await front.wait(first.room)
    assert [(e.body, e.question, e.repeat) for e in late.entries] == [("1", 1, False), ("2", 2, True)]


async def test_one_answer_to_two_questions_does_not_shift_the_later_answers(trio):
    front, web, _ = trio
    for question in ("one?", "two?"):
        await front.ask("web", question, timeout=0)
    await answer(web, "both")
    third, _ = await asyncio.gather(front.ask("web", "three?"), answer(web, "3"))
    assert bodies(third) == ["3"]


async def test_in_a_room_only_what_names_the_question_or_its_asker_is_the_answer(hub, trio):
    front, web, _ = trio
    room, other, _ = await gather_in(hub, "other", "front")
    for naming in ("reply_to", "to"):
        asking = asyncio.create_task(front.ask("web", "Port?", room))
        heard = await web.wait()
        question = heard.entries[-1].seq
        await web.send(room, "fyi all: lunch", heard.seen)
        await other.send(room, "not asked", to="front", reply_to=question, guard=False)
        await web.send(room, "8080", guard=False, **{naming: question if naming == "reply_to" else "front"})
        assert bodies(await asking) == ["8080"]
    assert "fyi all: lunch" in bodies(await front.wait(room))


async def test_fail_exits_1_for_all_but_an_answer(hub, trio):
    _, web, _ = trio

    async def fold():
        heard = await web.wait()
        await web.ack(heard.room, heard.seen)
        await web.signal(heard.room, "fold")

    responses = {
        "message": lambda: answer(web, "8080"),
        "question": lambda: answer(web, "Of what?", type="question"),
        "folded": fold,
        "timeout": lambda: asyncio.sleep(0),
    }
    for status, respond in responses.items():
        timeout = "0" if status == "timeout" else "30"
        asking = hub.run("ask", "web", "Port?", "--fail", "--json", "--timeout", timeout)
        ran, _ = await asyncio.gather(asking, respond())
        assert (json.loads(ran.out)["status"], ran[0]) == (status, int(status != "message"))


async def test_an_ask_outlasts_quiet_after_and_an_unanswered_question_becomes_a_need(hubs, monkeypatch):
    hub = await hubs(quiet_after=0.2)
    front, web, mobile = [await listed(hub, name) for name in ("front", "web", "mobile")]
    asking = asyncio.create_task(front.ask("web", "Port?"))
    await until_state(web, "front", "waiting")
    done, _ = await asyncio.gather(front.ask("mobile", "Port?"), answer(mobile, "80"))
    await until(lambda: is_closed(front, done.room))
    assert not asking.done() and (await front.needs()).needs == []
    monkeypatch.setattr(asks, "OVERDUE_AFTER", timedelta(0))
    (need,) = (await front.needs()).needs
    assert (need.kind, need.body, need.title) == ("unanswered", "Port?", "web has not answered front")
    await answer(web, "8080")
    assert bodies(await asking) == ["8080"] and (await front.needs()).needs == []

    ignored = await front.ask("web", "TLS?", timeout=0)
    await front.say(ignored.room, "Never mind", reply_to=ignored.question)
    assert (await front.needs()).needs == []


async def is_closed(bus, room):
    return (await bus.status(room)).state == "closed"


async def fill(asker, agent):
    for _ in range(10):
        last, _ = await asyncio.gather(asker.ask(agent.name, "Next?"), answer(agent, "Done"))
    with refused("cap_reached") as caught:
        await asker.ask(agent.name, "One more?")
    return last.room, caught.value.next


async def test_a_full_conversation_goes_on_when_a_person_types_or_with_new(hub, trio):
    front, web, _ = trio
    room, step = await fill(front, web)
    assert "new=True" in step
    await web.call(RestartCounts())
    await hub.restart_coordinator()
    assert (await front.needs()).needs == []
    assert (await fill(front, web))[0] == room
    fresh = await hub.cli("ask", "web", "Again?", "--new", "--as", "front", "--timeout", "0", "--key", "k")
    assert fresh["room"] != room and await is_closed(front, room) and (await front.needs()).needs == []
    assert (await front.ask("web", "Again?", new=True, key="k", timeout=0)).room == fresh["room"]
    assert (await front.ask("web", "And?", timeout=0)).room == fresh["room"]


async def test_a_full_conversation_ends_when_it_is_quiet(hubs):
    hub = await hubs(quiet_after=1)
    front, _ = await listed(hub, "front"), await listed(hub, "web")
    for _ in range(20):
        room = (await front.ask("web", "Are you there?", timeout=0)).room
    await until(lambda: is_closed(front, room))
    assert (await front.ask("web", "And now?", timeout=0)).room != room


async def test_the_ask_that_closes_a_ring_says_so_and_the_ring_unwinds(trio):
    front, web, mobile = trio
    first = asyncio.create_task(front.ask("web", "Which port?"))
    await until_state(web, "front", "waiting")
    second = asyncio.create_task(web.ask("mobile", "Which port?"))
    await until_state(front, "web", "waiting")
    third = await mobile.ask("front", "Which port?")
    assert third.status == "deadlock" and "front is itself waiting for you" in third.next
    await answer(mobile, "80")
    assert bodies(await second) == ["80"]
    await answer(web, "8080")
    assert bodies(await first) == ["8080"]


async def test_several_are_asked_with_files_and_each_answers_in_its_row(hub, trio, monkeypatch):
    front, web, mobile = trio
    (hub.cwd / "brief.md").write_text("Rename it")
    asking = asyncio.create_task(front.ask(["web", "mobile", "WEB"], "Ready?", files=[hub.cwd / "brief.md"]))
    assert (await answer(mobile, "m")).entries[0].files[0].text == "Rename it"
    assert not asking.done()
    assert (await answer(web, "w")).entries[0].files[0].text == "Rename it"
    result = await asking
    assert (result.status, rows(result)) == (
        "message",
        [("web", "message", ["w"]), ("mobile", "message", ["m"])],
    )
    assert (await front.inbox()).rooms == []

    monkeypatch.setattr(directory, "GRACE", 0.1)
    (await listed(hub, "gone")).announcing.cancel()
    await until_state(front, "gone", "offline")
    ran, *_ = await asyncio.gather(
        hub.run("ask", "--all", "Green?", "--as", "front", "--fail"), answer(web, "yes"), answer(mobile, "no")
    )
    assert "yes" in ran.out and "no" in ran.out and "gone" not in ran.out
    assert (await front.inbox()).rooms == []
    result = await front.ask("web, gone", "Still?", timeout=0)
    assert rows(result) == [("web", "timeout", []), ("gone", "offline", [])]


async def test_one_wrong_name_sends_nothing_and_a_name_with_a_comma_is_one_name(hub, trio):
    front, *_ = trio
    room, _ = await gather_in(hub, "front")
    for to, where in (
        ("web,nobody", ""),
        (["web", "front"], ""),
        (["web", "nobody"], room),
        ([], ""),
        (",", ""),
    ):
        with refused("invalid"):
            await front.ask(to, "Ready?", where)
    with refused("secret_detected"):
        await front.ask("web,mobile", "ghp_" + "a1B2c3D4e" * 4)
    assert [(each.room, each.messages) for each in (await front.rooms(all=True)).rooms] == [(room, 0)]
    await listed(hub, "Web,mobile")
    one = await front.ask("web,MOBILE", "Ready?", timeout=0)
    assert (one.to, one.answers) == ("Web,mobile", [])
    two = await front.ask(["web,mobile", "web"], "Ready?", timeout=0)
    assert [row.to for row in two.answers] == ["Web,mobile", "web"]


async def test_one_refusal_is_a_row_and_a_doubt_gives_a_key_for_all(trio, monkeypatch):
    front, web, mobile = trio
    reply = Dispatcher._reply
    lost = b'{"error":{"code":"unconfirmed","message":"Lost.","next":"Again.","cause":"fault"}}'
    with monkeypatch.context() as patch, refused("unconfirmed") as caught:
        patch.setattr(
            Dispatcher,
            "_reply",
            lambda self, to, data, *rest: reply(self, to, lost if b'"to":"web"' in data else data, *rest),
        )
        await front.ask("web,mobile", "Once?", timeout=0)
    again = await front.ask("web,mobile", "Once?", timeout=0, key=caught.value.details["key"])
    assert again.duplicate and bodies(await web.wait()) == bodies(await mobile.wait()) == ["Once?"]

    await front.signal(again.answers[0].room, "pause")
    result = await front.ask("web,mobile", "Twice?", timeout=0)
    assert [row.status for row in result.answers] == ["room_paused", "timeout"]


@pytest.mark.parametrize("in_room", [False, True])
async def test_long_answers_fit_the_page_and_a_dropped_result_loses_nothing(hub, trio, in_room):
    front, web, mobile = trio
    room = (await gather_in(hub, "front"))[0] if in_room else ""
    front.traits, front.page = MODEL, 4096
    asking = asyncio.create_task(front.ask(["web", "mobile"], "Report?", room))
    for agent in (web, mobile):
        await answer(agent, agent.name[0] * 2000, to="front")
    result = await asking
    assert len(msgspec.json.encode(result)) <= 4096
    assert sorted((row.more, len(row.entries)) for row in result.answers) == [(False, 1), (True, 0)]
    assert result.status == "message" and "wait(" in result.next
    assert sum(row.unread for row in (await front.inbox()).rooms) == 2
    left_out = next(row for row in result.answers if row.more)
    rest = await front.wait(left_out.room or room, left_out.seen or result.seen)
    assert bodies(rest) == [left_out.to[0] * 2000]


async def test_the_most_agents_that_fit_a_page_are_asked_and_one_more_is_refused(hub):
    names = [f"agent-{number:02}" for number in range(6)]
    for name in names:
        await listed(hub, name)
    front = hub.bus("front")
    front.page = 2048
    with refused("too_large", "6 agents"):
        await front.ask(all=True, body="Ready?")
    result = await front.ask(names[:5], "Ready?", timeout=0)
    assert len(result.answers) == 5 and len(msgspec.json.encode(result)) <= 2048


async def test_with_a_room_several_get_one_entry(hub, trio):
    front, web, mobile = trio
    room, _, bystander = await gather_in(hub, "front", "bystander")
    asking = asyncio.create_task(front.ask("web,mobile", "Ready?", room, key="k"))
    for agent in (mobile, web):
        heard = await agent.wait()
        assert 'reply_to=1, to="front"' in heard.next
        await agent.send(room, agent.name, heard.seen, to="front", reply_to=1)
    result = await asking
    assert rows(result) == [("web", "message", ["web"]), ("mobile", "message", ["mobile"])]
    assert (result.room, result.question, result.seen, result.entries) == (room, 1, 3, [])
    assert bodies(await front.recap(room)) == ["Ready?", "mobile", "web"]
    assert "Reply:" not in (await bystander.wait(room)).next
    assert rows(await front.ask("mobile,web", "Ready?", room, key="k")) == rows(result)[::-1]
    with refused("conflict"):
        await listed(hub, "docs")
        await front.ask("web,docs", "Ready?", room, key="k")


@pytest.mark.slow
async def test_one_ask_reaches_an_agent_here_and_one_at_a_linked_site(machines):
    home, lab, _ = await linked_sites(machines)
    far, near, front = await listed(home, "far"), await listed(lab, "near"), lab.bus("front")
    await home.bus().share_agent("far", "lab")
    (lab.cwd / "brief.md").write_text("Rename it")
    with refused("invalid"):
        await front.ask("near,nobody@home", "Ready?")
    result, *heard = await asyncio.gather(
        front.ask("far@home,near", "Ready?", files=[lab.cwd / "brief.md"]),
        answer(far, "f"),
        answer(near, "n"),
    )
    assert rows(result) == [("far@home", "message", ["f"]), ("near", "message", ["n"])]
    assert [[entry.files[0].text for entry in each.entries] for each in heard] == [["Rename it"]] * 2
    assert (await front.inbox()).rooms == []


@pytest.mark.slow
async def test_the_mcp_sdks_client_asks_several_in_each_spelling_and_cannot_begin_anew(hub, trio):
    _, web, mobile = trio
    server = StdioServerParameters(command=NATSBUS[0], args=[*NATSBUS[1:], "mcp", "--as", "ann"], env=hub.env)
    await hub.bus().unlist("front")
    async with Client(server) as client:

        async def ask(**arguments):
            return json.loads(
                (await client.call_tool("ask", {"body": "Ready?", **arguments})).content[0].text
            )

        for given in (
            {"to": ["mobile", "web"]},
            {"to": '["mobile", "web"]'},
            {"to": "mobile, web"},
            {"all": True},
        ):
            result, *_ = await asyncio.gather(ask(**given), answer(web, "w"), answer(mobile, "m"))
            assert [(row["to"], bodies(row)) for row in result["answers"]] == [
                ("mobile", ["m"]),
                ("web", ["w"]),
            ]
        assert (await ask(to="web", new=True))["error"]["code"] == "invalid"
        assert "Agents: mobile, web" in (await ask())["error"]["message"]
