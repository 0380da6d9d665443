"""Nothing from another person reaches an agent until its own person allows it."""

import asyncio
import json
import os
import signal
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest
from structlog.testing import capture_logs

from natsbus.protocol.limits import ANSWER_PARTS, HOLDS_PER_SENDER
from tests.support.agents import answer, listed, until_state
from tests.support.rooms import bodies, refused
from tests.support.sites import enrolled, whole_hub
from tests.support.storage import holders
from tests.support.waiting import until


class Team:
    """Olga owns the hub and has the agent `front`. Bob has `back`, on his laptop."""

    async def start(self, hubs, machines, **options):
        self.hub = await hubs(person="olga", **options)
        self.laptop = self.hub.admit(machines("laptop"), person="bob")
        self.front = await listed(self.hub, "front")
        self.back = await listed(self.laptop, "back", repository="api")
        self.olga, self.bob = self.hub.bus("olgas-shell"), self.laptop.bus("bobs-shell")
        return self

    async def held(self):
        return [need for need in (await self.bob.needs()).needs if need.kind == "held"]

    async def has_no_mail(self):
        return not (await self.back.inbox()).rooms and not (await self.back.wait(timeout=0)).entries


@pytest.fixture
async def team(hubs, machines):
    return await Team().start(hubs, machines)


def text_of(*results):
    return msgspec.json.encode(results).decode()


async def test_a_held_ask_is_unreadable_until_it_is_allowed_once_and_covers_no_more(team):
    front, back, bob = team.front, team.back, team.bob
    (file := team.hub.cwd / "zebra.log").write_text("zebra stripes")
    waiting = asyncio.create_task(back.wait(timeout=60))
    asked = await front.ask("bob/back", "Is the zebra key rotated?", files=[str(file)], key="k", timeout=60)
    room = asked.room
    assert (asked.status, asked.entries) == ("held", []) and "until bob allows it" in asked.next

    (need,) = await team.held()
    assert (need.body, need.who, need.agent) == ("Is the zebra key rotated?", "olga", "back")
    assert [each.name for each in need.files] == ["zebra.log"]
    assert not (await team.olga.needs()).needs
    assert "zebra" in text_of(await front.recap(room))
    seen = [await back.recap(room), await back.search("zebra"), await back.status(room), await back.rooms()]
    seen += [await back.inbox(all=True), await back.join(room), await back.rewind(room, 0)]
    assert "zebra" not in text_of(seen) and not waiting.done()
    with refused("invalid", "held for consent, and gives you no files"):
        await back.fetch(room, asked.question)
    with refused("conflict"):  # not even the site's owner decides for him
        await team.olga.allow(room=room, seq=need.seq, once=True)
    again = await front.ask("bob/back", "Is the zebra key rotated?", files=[str(file)], key="k")
    assert (again.status, again.duplicate, len(await team.held())) == ("held", True, 1)

    with capture_logs() as logs:
        assert (await bob.allow("olga", once=True)).released == 1
    assert [(line["event"], line["by"], line["who"]) for line in logs] == [("allowed", "bob", "olga")]
    heard = await waiting
    (question,) = heard.entries
    assert (question.sender, question.type, question.body) == ("front", "question", need.body)
    assert Path((await back.fetch(room, question.seq)).files[0].path).read_text() == "zebra stripes"
    await back.send(room, "Yes.", seen=heard.seen, reply_to=question.seq)
    again = await front.ask("bob/back", "Is the zebra key rotated?", files=[str(file)], key="k")
    assert (again.status, bodies(again)) == ("message", ["Yes."])
    assert not await team.held() and not (await bob.allow()).allowances

    for sneak in (
        front.send(room, "lion", seen=again.seen),
        front.send(room, "lion", seen=again.seen, to="back", reply_to=question.seq, files=[str(file)]),
        front.signal(room, "pause", text="lion"),
        team.olga.say(room, "lion", to="back"),
        team.olga.vote(room, "close", reason="lion", force=True),
    ):
        with refused("forbidden", "only answers"):
            await sneak
    await front.send(room, "lion", seen=again.seen, to="user")
    await front.signal(room, "fold", text="lion")
    await front.vote(room, "close", reason="lion", seen=again.seen)
    await front.signal(room, "waiting_user", text="lion?")
    assert [need.body for need in (await team.olga.needs()).needs] == ["lion?"]
    assert "does not reach back" in (await team.olga.say(room, "lion")).next
    assert (await front.ask("bob/back", "lion")).status == "held"
    assert await team.has_no_mail()
    await back.leave(room)
    await front.send(room, "lion", guard=False)
    assert "lion" not in text_of(await back.recap(room), await back.search("lion"), await back.status(room))
    await team.olga.vote(room, "close", force=True)
    assert "the room was closed" in text_of(await front.wait())


async def test_always_lasts_until_it_is_stopped_and_a_decline_is_told(team):
    front, back, bob = team.front, team.back, team.bob
    other = await listed(team.laptop, "other")
    for to in ("bob/back", "bob/back", "bob/other"):
        assert (await front.ask(to, "first?")).status == "held"
    with refused("conflict", "3 asks"):
        await bob.allow("olga", once=True)
    allowed = await bob.allow("Olga", agent="back")
    assert (allowed.released, [(each.who, each.agent) for each in allowed.allowances]) == (
        2,
        [("olga", "back")],
    )
    heard = await answer(back, "one")
    assert bodies(heard) == ["first?"] * 2

    (need,) = await team.held()
    assert (await bob.allow(room=need.room, seq=need.seq, stop=True)).declined == 1
    told = await front.wait(need.room)
    (notice,) = told.entries
    assert (notice.type, notice.reply_to) == ("declined", need.seq) and "declined by bob" in notice.body
    assert "ends by itself" in told.next  # and not that it should wait on
    assert not (await other.inbox()).rooms and "first" not in text_of(await other.recap(need.room))
    with refused("conflict", "no longer"):
        await bob.allow(room=need.room, seq=need.seq, once=True)

    assert [each.agent for each in (await bob.allow("olga")).allowances] == [""]
    await front.send(heard.room, "a remark", seen=(await front.wait(heard.room)).seen)
    assert bodies(await back.wait()) == ["a remark"]
    with refused("conflict", "all of your agents"):
        await bob.allow("olga", agent="back", stop=True)
    assert not (await bob.allow("olga", stop=True)).allowances
    assert (await team.olga.ask("bob/back", "as the owner", person=True, key="k")).status == "held"
    assert (await bob.allow("olga", stop=True)).declined == 1
    assert (await team.olga.ask("bob/back", "as the owner", person=True, key="k")).status == "declined"

    for wrong, problem in (("bob", "own agents"), ("laptop", "no person or token"), ("nobody", "no person")):
        with refused("invalid", problem):
            await bob.allow(wrong)
    with refused("forbidden", "olga's agent"):
        await bob.allow("olga", agent="olga/front")
    with refused("forbidden", "only bob"):
        await team.olga.share_agent("bob/back", "lab")


async def test_an_answer_needs_no_consent_and_opens_the_way_for_nothing_else(team):
    front, back = team.front, team.back
    await team.olga.allow("bob")
    asking = asyncio.create_task(back.ask("olga/front", "Which page?"))
    heard = await answer(front, "Let me look.")
    room, question = heard.room, heard.entries[0].seq
    assert bodies(await asking) == ["Let me look."]
    with refused("forbidden", "only answers"):
        await front.send(room, "unasked", seen=heard.seen)
    for part in range(1, ANSWER_PARTS):
        await front.send(room, f"part {part}", seen=heard.seen, reply_to=question)
    with refused("forbidden", "only answers"):
        await front.send(room, "one too many", seen=heard.seen, reply_to=question)
    assert (await front.ask("bob/back", "And you?")).status == "held"
    assert bodies(await back.wait(room))[-2:] == ["part 1", "part 2"]

    await back.ask("olga/front", "Which colour?", timeout=0)
    assert (await front.ask("bob/back", "Crossing")).status == "held"
    seen = (await front.wait(room)).seen
    assert (await front.ask("bob/back", "Of what?", seen=seen, timeout=0)).status != "held"
    assert bodies(await back.wait(room))[-1] == "Of what?"
    assert (await front.ask("bob/back", "And another thing", seen=seen)).status == "held"


async def test_an_agent_that_is_asked_into_an_open_room_hears_only_what_is_allowed(team, machines):
    front, back, bob = team.front, team.back, team.bob
    carl = team.hub.admit(machines("desk"), person="carl").bus("carls")
    room = (await front.open("plan")).room
    await carl.join(room)
    asked = await front.ask("bob/back", "zebra?", room=room)
    assert asked.status == "held" and "back" not in [row.name for row in (await front.status(room)).members]
    assert "zebra" not in text_of(await back.recap(room), await carl.recap(room), await carl.needs(all=True))
    await bob.allow(room=room, seq=asked.question, once=True)
    sent = await carl.send(room, "for everyone")
    assert [each.name for each in sent.recipients] == ["front"] and "back" in sent.next
    with refused("forbidden", "only answers"):
        await carl.send(room, "for back", to="back")
    assert bodies(await answer(back, "Stripes.")) == ["zebra?"]

    await bob.allow("olga")
    await front.send(room, "from olga's", seen=(await front.wait(room)).seen)
    await carl.send(room, "from carl's", seen=(await carl.wait(room)).seen)
    heard = await back.wait(room)
    assert bodies(heard) == ["from olga's"]
    await back.join(room)
    assert (await carl.ask("bob/back", "Now?", room=room, timeout=0)).status == "timeout"
    assert bodies(await back.wait(room, heard.seen)) == ["Now?"]


async def test_an_ask_to_several_is_held_for_each_person_by_itself(team, machines):
    front, bob = team.front, team.bob
    mine = await listed(team.hub, "mine")
    carl = await listed(team.hub.admit(machines("desk"), person="carl"), "carls")
    (file := team.hub.cwd / "notes").write_text("zebra stripes")
    names, room = ["bob/back", "mine", "carl/carls"], (await front.open("plan")).room
    answering = asyncio.create_task(answer(mine, "Mine.", to="front"))
    for _ in range(2):
        asked = await front.ask(names, "zebra?", room=room, key="k", files=[str(file)])
        assert [(row.status, bodies(row)) for row in asked.answers] == [
            ("held", []),
            ("message", ["Mine."]),
            ("held", []),
        ]
    await answering
    await carl.allow("olga", stop=True)
    await bob.allow("olga", once=True)
    (question,) = (await team.back.wait()).entries
    assert (question.to, question.files[0].text) == ("back", "zebra stripes")
    assert not (await carl.inbox()).rooms
    apart = await front.ask(names, "Apart?", timeout=0)
    assert [row.status for row in apart.answers] == ["held", "timeout", "held"]
    await team.olga.redact(room, question.seq)
    await until(lambda: not holders(team.hub.hub.store, "zebra"))


async def test_a_role_or_a_task_is_held_and_once_is_one_task(team):
    olga, back, bob = team.olga, team.back, team.bob
    room = (await olga.open("build", "pair")).room
    first, second, third = [(await olga.task(room, f"job {n}", role="builder", now=True)).task for n in "123"]
    for _ in range(2):
        assert (await olga.assign(room, "builder", "bob/back")).status == "held"
    assert len(await team.held()) == 1 and await team.has_no_mail()
    await bob.allow("olga", once=True)
    assert (await back.next_task(room, "builder", timeout=0)).task.id == first.id
    await back.handoff(room, "builder", "done", next_role="user")
    spent = await back.next_task(room, "builder", timeout=0)
    assert not spent.task and "Stop here" in spent.next
    assert second.id in [need.task_id for need in (await olga.needs()).needs if need.kind == "stuck"]

    for task in (third, second):
        assert (await olga.reassign(room, task.id, agent="back")).status == "held"
    assert [need.body for need in await team.held()] == ["job 3", "job 2"]
    assert not (await back.next_task(room, "builder", timeout=0)).task
    await olga.dismiss(room, second.id)
    allowed = await bob.allow("olga")
    assert allowed.released == 1 and not await team.held()
    assert (await back.next_task(room, "builder", timeout=0)).task.id == third.id
    assert "finished or dropped" in text_of(await olga.recap(room))


async def test_a_question_to_a_repository_is_held_for_its_next_agent(quick_presence, team):
    team.back.announcing.cancel()
    await until_state(team.bob, "back", "offline")
    asked = await team.front.ask("bob/api", "zebra?")
    assert asked.status == "held"
    with refused("forbidden", "only answers"):
        await team.front.send(asked.room, "zebra!")
    later = await listed(team.laptop, "later", repository="api")
    assert not (await later.inbox()).rooms
    await team.bob.allow("olga", once=True)
    assert bodies(await answer(later, "Stripes.")) == ["zebra?"]
    assert bodies(await team.front.wait(asked.room)) == ["Stripes."]


async def test_tokens_are_held_by_an_agent_that_skips_prompts_and_a_namesake_inherits_nothing(team, jobs):
    olga, bob = team.olga, team.bob
    yolo = await listed(team.hub, "yolo", skips_prompts=True)
    job = jobs((await olga.token("ci")).token, name="job")
    assert (await job.ask("front", "red?", timeout=0)).status == "timeout"
    assert (await team.front.ask("yolo", "red?", timeout=0)).status == "timeout"
    await answer(yolo, "no")
    await bob.allow("olga")  # which covers none of her tokens
    assert [(await job.ask(to, "zebra?")).status for to in ("yolo", "bob/back")] == ["held"] * 2
    (need,) = [need for need in (await olga.needs()).needs if need.kind == "held"]
    assert (need.who, need.body) == ("ci", "zebra?") and "zebra" not in text_of(await yolo.recap(need.room))
    assert [(each.who, each.token) for each in (await olga.allow("ci")).allowances] == [("ci", True)]
    assert bodies(await answer(yolo, "Stripes.")) == ["zebra?"]
    assert bodies(await job.wait(need.room)) == ["Stripes."]

    await olga.revoke("ci")
    namesake = jobs((await olga.token("ci")).token, 1, name="job")
    assert not (await olga.allow()).allowances
    assert (await namesake.ask("yolo", "Again?")).status == "held"
    assert (await bob.allow("ci")).released == 0 and await team.has_no_mail()
    await olga.allow("bob")
    await olga.revoke(person="bob")
    assert not (await olga.allow()).allowances


async def test_one_sender_piles_up_only_so_much_and_nothing_that_nobody_could_allow(team, machines):
    await listed(team.hub.admit(machines("server"), person="dora", agents_only=True), "doras")
    await team.olga.allow("bob")
    with refused("forbidden", "dora has no machine"):
        await team.back.ask("dora/doras", "?")
    askers = [team.hub.bus(f"asker-{number}") for number in range(HOLDS_PER_SENDER + 3)]
    outcomes = await asyncio.gather(*(each.ask("bob/back", "?") for each in askers), return_exceptions=True)
    codes = sorted(getattr(outcome, "code", None) or outcome.status for outcome in outcomes)
    assert codes == ["held"] * HOLDS_PER_SENDER + ["too_large"] * 3
    assert (await team.bob.allow("olga", stop=True)).declined == HOLDS_PER_SENDER


async def test_a_hold_outlasts_quiet_and_restarts_and_its_end_is_told(hubs, machines, monkeypatch):
    team = await Team().start(hubs, machines, quiet_after=0.2)
    await team.olga.allow("bob")
    asked = await team.front.ask("bob/back", "Still there?")
    await team.hub.restart_coordinator()
    witness = await team.back.ask("olga/front", "?", room=(await team.back.open("x")).room, timeout=0)
    assert witness.status == "timeout"
    idle = await team.hub.bus("idle").ask("front", "?", timeout=0)
    await team.front.send(idle.room, "!", seen=(await team.front.wait(idle.room)).seen)

    async def has_closed(room):
        return (await team.front.status(room)).state == "closed"

    await until(lambda: has_closed(idle.room))
    assert not await has_closed(asked.room) and len(await team.held()) == 1
    monkeypatch.setattr("natsbus.rules.holds.HELD_FOR", timedelta(0))
    await until(lambda: has_closed(asked.room))
    assert asked.room in [row.room for row in (await team.front.inbox()).rooms]
    assert "nobody allowed it" in (await team.front.wait(asked.room)).entries[0].body


async def test_held_text_goes_with_redact_and_delete(team):
    front, olga = team.front, team.olga
    words = ["aardvark", "buffalo", "cheetah", "dromedary"]
    asks = []
    for word in words:
        (file := team.hub.cwd / "notes").write_text(f"{word} file")
        asks.append(await front.ask("bob/back", f"{word}?", files=[str(file)]))
    room, store = asks[0].room, team.hub.hub.store
    assert all(holders(store, word) for word in words)
    await olga.redact(room, asks[0].question)
    assert [need.body for need in await team.held()] == [f"{word}?" for word in words[1:]]
    for asked in asks[1:3]:
        await team.bob.allow(room=room, seq=asked.question, once=True)
    _, delivered = (await team.back.wait()).entries
    assert len((await olga.redact(room, asks[1].question)).seqs) == 2
    assert len((await olga.redact(room, delivered.seq)).seqs) == 2
    await until(lambda: not any(holders(store, word) for word in words[:3]))
    await olga.delete(room)
    await until(lambda: not holders(store, words[3]))
    assert not await team.held()


async def test_a_person_decides_on_the_command_line_and_an_agent_cannot(team):
    host = await team.laptop.mcp("--as", "window")
    await until_state(team.bob, "window", "unreachable")
    body = "zebra " * 2000
    asked = await team.hub.cli("ask", "bob/window", body, "--as", "front")
    assert asked["status"] == "held"
    assert not any("allow" in tool["name"] for tool in host.tools)
    seen = [await host.call(tool, room=asked["room"]) for tool in ("recap", "status")]
    assert "zebra" not in json.dumps(
        [*seen, await host.call("status"), await host.call("search", query="zebra")]
    )

    # This process is the MCP server's host, so the commands that it runs are that agent's.
    assert "zebra" not in (await team.laptop.run("needs")).out
    watching, events = await team.laptop.spawn("watch", asked["room"], "--json"), b""
    while not (b'"said"' in events and b'"needed"' in events):
        events += await watching.stdout.readline() or pytest.fail("watch has ended")
    assert b"zebra" not in events
    assert (await team.laptop.cli("allow", "olga"))["error"]["code"] == "forbidden"
    await host.kill()
    shown = (await team.laptop.run("needs")).out
    assert shown.count("zebra") == 2000 and "front of olga asks window" in shown
    command = shown.split("`")[1].split()[1:]
    assert (await team.laptop.cli(*command))["released"] == 1
    assert "olga" in (await team.laptop.run("allow", "olga")).out


@pytest.mark.slow
async def test_holds_and_allowances_survive_a_killed_coordinator_and_a_restore(machines):
    old, new = await whole_hub(machines, "old", person="olga"), machines("new", machine=None)
    laptop = await enrolled(old, machines("laptop"), person="bob")
    for machine, name in ((old, "front"), (laptop, "back")):
        await machine.bus(name).announce()
    await old.bus().allow("bob")
    (file := old.cwd / "notes").write_text("stripes")
    asked = await old.bus("front").ask("bob/back", "zebra?", files=[str(file)])
    private = (await laptop.bus("other").ask("back", "?", timeout=0)).room
    await laptop.bus("back").leave(private)
    os.kill(old.pid("coordinator"), signal.SIGKILL)
    assert [need.body for need in (await laptop.bus().needs()).needs] == ["zebra?"]
    backup = (await old.cli("backup", "site.backup"))["file"]
    await old.cli("sites", "--forget", "--yes")

    await laptop.cli("sites", "--url", (await new.cli("restore", backup))["url"])
    back = laptop.bus("back")
    assert [each.who for each in (await new.bus().allow()).allowances] == ["bob"]
    assert not (await back.inbox()).rooms and bodies(await back.recap(private)) == ["?"]
    with refused("room_not_found"):
        await new.bus().recap(private)
    assert (await back.allow("olga", once=True)).released == 1
    (question,) = (await answer(back, "Stripes.")).entries
    assert Path((await back.fetch(asked.room, question.seq)).files[0].path).read_text() == "stripes"
    assert bodies(await new.bus("front").wait(asked.room)) == ["Stripes."]
    assert (await back.ask("olga/front", "And you?", timeout=0)).status != "held"


async def test_allowing_one_agent_says_what_is_wrong_with_its_name_or_that_all_are_allowed(team):
    with refused("invalid", "called 'bakc'") as caught:
        await team.bob.allow("olga", agent="bakc")
    assert "--agent" in caught.value.next and "Ask one" not in caught.value.next
    await team.bob.allow("olga")
    narrowed = await team.bob.allow("olga", agent="back")
    assert "Nothing has changed" in narrowed.next and "all of your agents" in narrowed.next
    await team.bob.allow("olga", stop=True)
    assert "now reaches back" in (await team.bob.allow("olga", agent="back")).next


async def test_a_held_ask_with_other_mail_unread_suggests_one_wait(team):
    await team.front.ask("bob/back", "One?")
    await team.bob.allow("olga", stop=True)
    step = (await team.front.ask("bob/back", "Two?")).next
    assert "Other entries await you" in step and step.count("wait(") == 1
