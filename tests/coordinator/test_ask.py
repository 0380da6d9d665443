"""Asking by name, and the conversations that it begins."""

import asyncio
import time

import pytest

from natsbus import BusError
from natsbus.client import caller
from natsbus.client.traits import MODEL
from natsbus.coordinator import directory
from natsbus.coordinator.service.dispatch import Dispatcher
from natsbus.coordinator.storage.jetstream import STREAM
from tests.support.agents import answer, listed, state_of, until_state
from tests.support.rooms import bodies, gather_in, is_, refused
from tests.support.sites import enrolled, linked_sites
from tests.support.waiting import until


@pytest.fixture
async def pair(hub):
    return await listed(hub, "front"), await listed(hub, "back")


async def exchange(asker, agent, question, reply, **options):
    answered, _ = await asyncio.gather(asker.ask(agent.name, question, **options), answer(agent, reply))
    return answered


async def test_a_question_and_its_answer_take_three_calls_over_mcp_on_two_machines(hub, machines):
    laptop = hub.admit(machines("laptop"))
    front, back = await asyncio.gather(hub.mcp("--as", "front"), laptop.mcp("--as", "back"))
    watcher = laptop.bus("back")
    await until(lambda: state_of(watcher, "back"))
    asking = asyncio.create_task(front.call("ask", to="back", body="Which port?"))
    (mail,) = (await watcher.inbox(timeout=30)).rooms
    heard = await back.call("wait", room=mail.room, seen=0)
    sent = await back.call("send", room=mail.room, body="8080", seen=heard["seen"])
    answered = await asking
    assert (bodies(heard), bodies(answered), answered["to"]) == (["Which port?"], ["8080"], "back")
    assert "need not wait" in sent["next"] and "you are done" in answered["next"]


async def test_the_command_prints_the_answer_and_so_confirms_it(hub, pair):
    front, back = pair
    ran, _ = await asyncio.gather(
        hub.run("ask", "back", "-", "--as", "front", stdin=b"Port?"), answer(back, "8080")
    )
    assert "8080" in ran.out
    assert (await front.inbox()).rooms == []


async def test_a_program_that_goes_on_or_ends_well_has_confirmed_its_answer(hub, pair):
    front, back = pair
    for number in "12":
        assert bodies(await exchange(front, back, "Next?", number)) == [number]
    assert (await front.inbox()).rooms == []
    async with hub.bus("script") as script:
        await exchange(script, back, "Port?", "8080")
    assert (await hub.bus("script").inbox()).rooms == []


async def test_an_answer_stays_unread_if_the_program_fails_or_it_came_with_a_question(hub, pair):
    front, back = pair
    with pytest.raises(ZeroDivisionError):
        async with hub.bus("script") as script:
            await exchange(script, back, "Port?", "8080")
            raise ZeroDivisionError
    assert bodies(await hub.bus("script").wait(timeout=0)) == ["8080"]
    await asyncio.gather(front.ask("back", "Port?"), answer(back, "Of what?", type="question"))
    assert bodies(await front.wait(timeout=0)) == ["Of what?"]


async def test_a_models_follow_up_with_no_seen_loses_nothing_and_waits_for_its_own_answer(pair):
    front, back = pair
    front.traits = MODEL
    first = await exchange(front, back, "one?", "1")
    unanswered = await front.ask("back", "two?", timeout=0)
    assert (unanswered.room, unanswered.status, unanswered.entries) == (first.room, "timeout", [])
    await answer(back, "2")
    third = await exchange(front, back, "three?", "3")
    assert bodies(third) == ["3"] and "Other entries await you" in third.next
    rest = await front.wait(third.room, third.seen)
    assert bodies(rest) == ["1", "2", "3"]
    assert "Other entries" not in (await exchange(front, back, "four?", "4", seen=rest.seen)).next


async def test_a_reply_to_an_earlier_question_is_not_taken_for_the_answer(pair):
    front, back = pair
    first = await front.ask("back", "one?", timeout=0)
    second = asyncio.create_task(front.ask("back", "two?"))
    await until_state(back, "front", "waiting")
    heard = await answer(back, "1", reply_to=first.question)
    await back.send(heard.room, "2", reply_to=heard.seen)
    assert bodies(await second) == ["2"]


async def test_two_that_ask_each_other_at_once_share_a_conversation_and_do_not_deadlock(pair):
    front, back = pair
    asks = [
        asyncio.create_task(one.ask(other.name, "Ready?")) for one, other in ((front, back), (back, front))
    ]
    (done,), (still,) = await asyncio.wait(asks, return_when=asyncio.FIRST_COMPLETED)
    heard = done.result()
    await (front if heard.to == "back" else back).send(heard.room, "Yes", seen=heard.seen)
    assert (heard.status, bodies(await still)) == ("question", ["Yes"])
    assert len((await front.rooms()).rooms) == 1


async def test_an_ask_to_an_offline_agent_is_stored_and_its_late_answer_wakes_the_asker(
    hub, pair, monkeypatch
):
    monkeypatch.setattr(directory, "GRACE", 0.1)
    front, back = pair
    back.announcing.cancel()
    await until_state(front, "back", "offline")
    assert (await front.ask("back", "Port?", timeout=3600)).status == "offline"
    await hub.restart_coordinator()
    watch = asyncio.create_task(front.inbox(timeout=30))
    assert bodies(await answer(back, "8080")) == ["Port?"]
    assert (await watch).rooms[0].unread == 1


async def test_a_question_to_a_repository_where_nothing_runs_goes_to_its_next_agent(hub, monkeypatch):
    monkeypatch.setattr(directory, "GRACE", 0.1)
    front = await listed(hub, "front", repository="web")
    for name in ("tree-1", "tree-2"):
        (await listed(hub, name, repository="Shop")).announcing.cancel()
        await until_state(front, name, "offline")
    (hub.cwd / "log.txt").write_text("refused")
    first = await front.ask("shop", "Port?", key="k")
    assert (first.status, first.to) == ("offline", "shop") and "next to start" in first.next
    assert (await front.ask("SHOP", "Host?", files=[hub.cwd / "log.txt"])).room == first.room
    await hub.restart_coordinator()

    elsewhere = await listed(hub, "docs", repository="docs")
    watch = asyncio.create_task(hub.bus("tree-3").inbox(timeout=30))
    heir, later = (
        await listed(hub, "tree-3", repository="shop"),
        await listed(hub, "tree-4", repository="shop"),
    )
    assert (await watch).rooms[0].unread == 2
    assert (await later.inbox()).rooms == (await elsewhere.inbox()).rooms == []
    heard = await answer(heir, "8080")
    assert bodies(heard) == ["Port?", "Host?"] and "Reply to each question" in heard.next
    again = await front.ask("shop", "Port?", key="k")
    assert (again.duplicate, again.to, bodies(again)) == (True, "tree-3", ["8080"])


async def test_an_ask_whose_agent_goes_offline_meanwhile_says_so(pair, monkeypatch):
    monkeypatch.setattr(directory, "GRACE", 0.1)
    front, back = pair
    asking = asyncio.create_task(front.ask("back", "Port?", timeout=1.5))
    await until_state(back, "front", "waiting")
    back.announcing.cancel()
    result = await asking
    assert result.status == "offline" and "back is offline" in result.next


async def test_a_send_to_an_agents_name_is_pointed_to_ask(pair):
    front, _ = pair
    with refused("room_not_found") as caught:
        await front.send("back", "Port?")
    assert "back is an agent" in caught.value.next and "ask(" in caught.value.next


async def test_a_retry_asks_once_and_a_refused_ask_opens_nothing(pair, monkeypatch):
    front, _ = pair
    with refused("secret_detected"):
        await front.ask("back", "ghp_" + "a1B2c3D4e" * 4)
    assert (await front.rooms(all=True)).rooms == []
    reply, answers = (
        Dispatcher._reply,
        [b'{"error":{"code":"unconfirmed","message":"Lost.","next":"Again."}}'],
    )
    monkeypatch.setattr(
        Dispatcher,
        "_reply",
        lambda self, to, data, *rest: reply(self, to, answers.pop() if answers and data else data, *rest),
    )
    room = (await front.ask("back", "once", timeout=0)).room
    assert bodies(await front.recap(room)) == ["once"]


async def test_a_quiet_conversation_ends_with_nothing_left_and_a_late_answer_reopens_it(hubs):
    hub = await hubs(quiet_after=1)
    front, back = await listed(hub, "front"), await listed(hub, "back")
    first = await exchange(front, back, "one?", "1", key="k")
    await front.ack(first.room, first.seen)

    async def ended():
        consumers = (await hub.store.api(f"STREAM.INFO.{STREAM}"))["state"]["consumer_count"]
        return (await front.status(first.room)).state == "closed" and not consumers

    await until(ended)
    assert (await front.inbox()).rooms == (await back.inbox()).rooms == (await front.needs()).needs == []
    again = await front.ask("back", "one?", key="k", timeout=0)
    assert (again.room, again.duplicate) == (first.room, True)
    assert (await front.ask("back", "two?", timeout=0)).room != first.room
    await back.send(first.room, "and another thing")
    assert [entry.body for entry in (await front.wait(first.room)).entries] == ["and another thing"]


@pytest.mark.parametrize("size", [2, 3])
async def test_agents_that_answer_each_ask_with_an_ask_stop_at_the_cap_and_need_the_person(hub, size):
    ring = [await listed(hub, f"agent {n}") for n in range(size)]
    surfaced = []
    with pytest.raises(BusError, match="cap of 20") as caught:
        for n in range(100):
            asker, asked = ring[n % size], ring[(n + 1) % size]
            room = (await asker.ask(asked.name, "And you?", timeout=0)).room
            heard = await asked.wait(room)
            await asked.ack(room, heard.seen)
            surfaced += [heard.seen] if heard.surface_to_user else []
    assert min(surfaced) == 9
    capped = caught.value.message.split()[0]
    assert (capped, "cap_reached") in [(need.room, need.kind) for need in (await asker.needs()).needs]
    with refused("forbidden", "Only a person"):
        await asker.vote(capped, "extend")


async def test_a_question_that_meets_the_cap_is_still_answered_once(pair):
    front, back = pair
    room = (await front.ask("back", "first?", timeout=0)).room
    for _ in range(17):
        await front.send(room, "more")
    await back.send(room, "an answer to the first", (await back.wait(room)).seen)
    answered = await exchange(front, back, "the twentieth?", "yes")
    assert [entry.body for entry in answered.entries] == ["yes"] and "you are done" in answered.next
    with refused("cap_reached"):
        await back.send(room, "and more")


async def test_a_key_finds_its_first_ask_and_its_answer_though_the_name_now_means_another(hub, monkeypatch):
    monkeypatch.setattr(directory, "GRACE", 0.1)
    front, one = hub.bus("front"), await listed(hub, "one", repository="api")
    first, _ = await asyncio.gather(front.ask("api", "Port?", key="k"), answer(one, "8080"))
    await front.ack(first.room, first.seen)
    one.announcing.cancel()
    await listed(hub, "two", repository="api")
    await until_state(front, "one", "offline")
    again = await front.ask("api", "Port?", key="k")
    assert (again.to, again.duplicate, bodies(again)) == ("one", True, ["8080"])


async def converse_anew(hub, asker, agent, room):
    """Close a conversation, and begin the pair's next."""
    await hub.bus().vote(room, "close", force=True)
    return (await asker.ask(agent.name, "Something else?", timeout=0)).room


@pytest.mark.parametrize("restart", [False, True])
async def test_a_key_finds_its_ask_in_any_of_the_pairs_conversations(hub, pair, restart):
    front, back = pair
    elsewhere, _ = await gather_in(hub, "front")
    await front.send(elsewhere, "The same key, in another room", key="k")
    first = await exchange(front, back, "Port?", "8080", key="k")
    second = await converse_anew(hub, front, back, first.room)
    third = await converse_anew(hub, front, back, second)
    if restart:
        await hub.restart_coordinator()
    again = await front.ask("back", "Port?", key="k", timeout=0)
    assert (again.room, again.duplicate, bodies(again)[0]) == (first.room, True, "8080")
    with refused("conflict", "another body"):
        await front.ask("back", "TLS?", key="k", timeout=0)
    assert (await front.ask("back", "TLS?", key="new", timeout=0)).room == third
    await hub.bus().delete(third)
    assert (await front.ask("back", "Port?", key="k", timeout=0)).room == first.room


async def test_the_key_of_an_unconfirmed_ask_finds_it_after_a_newer_conversation_has_begun(
    hub, pair, monkeypatch
):
    front, back = pair
    stamp = f"{int(time.time()):010}-{'0' * 16}"
    with monkeypatch.context() as patch:
        patch.setattr(caller, "identify", lambda _: (stamp, 0))
        first = await front.ask("back", "Port?", timeout=0)
    await converse_anew(hub, front, back, first.room)
    await hub.restart_coordinator()
    again = await front.ask("back", "Port?", key=f"retry-{stamp}", timeout=0)
    assert (again.room, again.question, again.duplicate) == (first.room, first.question, True)


async def test_a_key_in_a_room_covers_who_is_asked(hub, pair):
    front, _ = pair
    await listed(hub, "third")
    room, _ = await gather_in(hub, "front")
    await front.ask("back", "Port?", room=room, key="k", timeout=0)
    assert (await front.ask("BACK", "Port?", room=room, key="k", timeout=0)).duplicate
    with refused("conflict", "recipient"):
        await front.ask("third", "Port?", room=room, key="k", timeout=0)


async def test_the_persons_remark_is_not_called_the_answer(hub, pair):
    front, back = pair
    asking = asyncio.create_task(front.ask("@back", "Port?"))
    heard = await back.wait()
    assert "reply_to=1" in heard.next
    await back.say(heard.room, "Keep it short")
    assert "not the answer" in (await asking).next


async def test_an_agent_that_left_is_not_given_its_old_questions_again(pair):
    front, back = pair
    await back.leave((await exchange(front, back, "Run the migration", "done")).room)
    await front.ask("back", "Port?", timeout=0)
    assert bodies(await back.wait()) == ["Port?"]


async def test_only_an_unread_question_makes_a_silent_agent_a_need(hubs):
    hub = await hubs(stale_after=0.2)
    front, back = await listed(hub, "front"), await listed(hub, "back")
    room = (await exchange(front, back, "Port?", "8080")).room
    await until(lambda: is_(hub.bus(), room, "front", "stale"))
    assert (await front.needs()).needs == []
    await front.ask("back", "TLS?", timeout=0)
    await until(lambda: is_(hub.bus(), room, "back", "stale"))
    assert [need.members for need in (await front.needs()).needs] == [("back",)]


async def test_an_ask_with_a_room_brings_the_agent_in_to_read_it_all(hub, pair):
    front, back = pair
    room, a, _ = await gather_in(hub, "a", "front")
    await a.send(room, "earlier")
    await front.ask("back", "What do you think?", room, timeout=0)
    assert (await back.inbox()).rooms[0].unread == 2
    assert bodies(await back.wait(room)) == ["earlier", "What do you think?"]


async def test_the_person_writes_to_an_agent_and_reads_its_answer(hub, pair):
    _, back = pair
    written = await hub.bus().ask("back", "Status?", person=True)
    assert (await answer(back, "Green")).entries[0].person
    assert bodies(await hub.bus().recap(written.room)) == ["Status?", "Green"]


async def test_over_mcp_an_openers_first_send_or_wait_seats_it_and_only_the_first(hub):
    opener, other = await hub.mcp("--as", "a"), hub.bus("b")
    for first, arguments in (("send", {"body": "hello", "seen": 0}), ("wait", {"timeout": 0})):
        room = (await opener.call("open_room", subject=first))["room"]
        with refused("not_a_member"):
            await other.send(room, "not the opener")
        assert "error" not in await opener.call(first, room=room, **arguments)
        assert [member.name for member in (await other.status(room)).members] == ["a"]
        await opener.call("leave_room", room=room)
        assert (await opener.call(first, room=room, **arguments))["error"]["code"] == "not_a_member"


async def test_a_send_to_a_topic_needs_no_seat_but_cannot_use_another_machines_name(hub, machines):
    room, reader = await gather_in(hub, "reader", kind="topic")
    await hub.bus("job").send(room, "build failed")
    with refused("name_taken"):
        await hub.admit(machines("laptop")).bus("reader").send(room, "not me")
    assert bodies(await reader.wait(room)) == ["build failed"]
    assert [member.name for member in (await reader.status(room)).members] == ["reader"]


@pytest.mark.slow
async def test_a_linked_site_lists_and_asks_only_the_agents_that_are_shared_with_it(machines):
    home, lab, _ = await linked_sites(machines)
    back, _ = await listed(home, "back"), await listed(home, "private")
    front = lab.bus("front")
    with refused("invalid", "No other agent is listed") as caught:
        await front.ask("back@home", "Port?")
    assert "natsbus link share --agent" in caught.value.next
    for asker in (front, home.bus("front")):
        with refused("invalid") as caught:
            await asker.ask("elsewhere", "Port?")
        assert "AGENT@SITE" in caught.value.next
    with refused("invalid", "not listed"):
        await home.bus().share_agent("priv", "lab")
    await home.bus().share_agent("back", "lab")
    assert [agent["name"] for agent in (await lab.cli("agents"))["agents"]] == ["back@home"]
    overview = await (await lab.mcp("--as", "front")).call("status")
    assert "back@home" in [agent["name"] for agent in overview["agents"]]
    asked = await front.ask("back@home", "Port?", timeout=0)
    assert (await answer(back, "8080")).entries[0].sender == "front@lab"
    assert [row.room for row in (await front.inbox()).rooms] == [asked.room]
    answered, _ = await asyncio.gather(front.ask("back@home", "TLS?"), answer(back, "Yes"))
    assert bodies(answered) == ["Yes"]
    await back.leave(asked.room)
    await home.bus().share_agent("back", "lab", stop=True)
    with refused("invalid"):
        await front.ask("back@home", "Again?")
    with refused("room_not_found"):
        await front.send(asked.room, "Nor this way")


async def test_an_agent_that_writes_to_the_user_is_told_how_to_ask_them(hub, pair):
    room, a = await gather_in(hub, "a")
    for view, option in (("cli", "--question"), ("mcp", "text=")):
        a.view = view
        assert option in (await a.send(room, "Keep the old API?", to="user")).next
        with refused("invalid", "no agent") as caught:
            await a.ask("User", "Keep the old API?")
        assert option in caught.value.next


async def test_a_guest_is_told_why_it_sees_no_agents(hub, pair, machines):
    room, _ = await gather_in(hub, "a")
    guest = await enrolled(hub, machines("guest"), rooms=[room])
    shown = await guest.bus("visitor").agents()
    assert shown.agents == [] and "A guest is not shown" in shown.next
