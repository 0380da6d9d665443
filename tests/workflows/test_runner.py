import asyncio
import json
import os
import sys

import psutil
import pytest

from natsbus.protocol.errors import BusError
from natsbus.rules.conversations import KIND
from natsbus.runners.listed_runner import ListedRunner
from natsbus.runners.program import Failed, output_of
from natsbus.runners.runner import Runner
from tests.support.agents import state_of, until_state
from tests.support.rooms import bodies
from tests.support.waiting import until

SHOUT = ["tr", "a-z", "A-Z"]


def sh(script):
    return ["sh", "-c", script]


def held(gate):
    """Says that it has started, then answers once the gate is there."""
    return sh(f"echo $$ > {gate}.pid; until [ -e {gate} ]; do sleep 0.01; done; cat")


async def started(gate):
    file = gate.with_suffix(".pid")
    return int(await until(lambda: file.exists() and file.read_text()))


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def scene(hub, kind="topic", **caps):
    bus = hub.bus("asker")
    room = (await bus.open("help", kind, **caps)).room
    await bus.join(room)
    return bus, room


def start(hub, room, command, name="bot", **options):
    running = asyncio.create_task(Runner(hub.bus(name), room, command, print, **options).run())
    hub.stack.callback(running.cancel)
    return running


async def said(bus, room, kind="message"):
    return [
        e for e in (await bus.recap(room)).entries if e.kind == kind and e.sender not in ("asker", "user")
    ]


async def unread(bus, room):
    return {member.name: member.unread for member in (await bus.status(room)).members}["bot"]


async def test_the_command_answers_each_message_with_no_shell(hub):
    bus, room = await scene(hub, "chat")
    await bus.send(room, "$(touch hit) é")
    show = "import os, sys; print(sys.stdin.read(), sys.argv[1:], os.environ['NATSBUS_RUN_SENDER'])"
    command = "--", sys.executable, "-c", show, "$HOME; *", "--json"
    running = asyncio.create_task(hub.run("run", room, "--as", "bot", "--replies", 2, "--json", *command))
    first = await bus.wait(room)
    assert [(e.body, e.reply_to) for e in first.entries] == [
        ("$(touch hit) é ['$HOME; *', '--json'] asker", 1)
    ]
    await bus.send(room, "again", first.seen, to="bot")
    result = json.loads((await running).out)
    assert (result["status"], result["replies"], result["failures"]) == ("budget_spent", 2, 0)
    assert (await said(bus, room))[1].to == "asker"
    assert await unread(bus, room) == 0
    assert not list(hub.cwd.iterdir())


async def test_a_missing_program_is_refused_before_joining(hub):
    bus, room = await scene(hub)
    ran = await hub.run("run", room, "--as", "bot", "--", "echo hello")
    assert (ran.status, "no shell" in ran.err) == (1, True)
    (hub.cwd / "count.sh").touch()
    assert "chmod +x" in (await hub.run("run", room, "--as", "bot", "--", "./count.sh")).err
    assert len((await bus.status(room)).members) == 1


async def test_two_runners_stop_at_their_budgets_in_a_room_with_no_cap(hub):
    bus, room = await scene(hub)
    await bus.send(room, "go")
    assert await asyncio.gather(*(start(hub, room, ["cat"], name) for name in "ab")) == ["budget_spent"] * 2
    assert len(await said(bus, room)) == 20


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (sh("echo private; exit 3"), "status 3"),
        (sh("kill -9 $$"), "signal 9"),
        (["yes"], "more than the limit"),
        (sh(r"printf '\377'"), "not UTF-8"),
        (["/"], "could not start"),
    ],
)
async def test_a_program_that_fails(command, cause):
    with pytest.raises(Failed, match=cause):
        await output_of(command, "x" * 200_000, os.environ, 30)


async def test_output_is_the_same_however_it_is_written():
    assert await output_of(sh(r"printf '\357\273\277  a\r\nb\r\n\r\n'"), "", os.environ, 30) == "  a\nb"


async def test_no_process_outlives_the_command_or_its_time_limit(tmp_path):
    child = int(await output_of(sh("sleep 1000 & echo $!"), "", os.environ, 30))
    await until(lambda: gone(child))
    with pytest.raises(Failed, match="time limit"):
        await output_of(sh(f"trap '' TERM; sleep 1000 & echo $! > {tmp_path}/g.pid; wait"), "", os.environ, 1)
    child = await started(tmp_path / "g")
    await until(lambda: gone(child))


async def test_failures_are_reported_to_the_room_and_no_runner_answers_one(hub):
    bus, room = await scene(hub)
    for script in ("exit 3", "printf 'ghp_%036d' 0", "true", "echo fine"):
        await bus.send(room, script)
    await bus.send(room, "exit 4", type="run_failed")
    await bus.send(room, "echo last")
    assert await start(hub, room, ["sh"], budget=5) == "budget_spent"
    replies = await said(bus, room)
    assert [(e.reply_to, e.type) for e in replies] == [(1, "run_failed"), (2, "run_failed"), (4, ""), (6, "")]
    assert "status 3" in replies[0].body
    assert "credential" in replies[1].body
    assert (await said(bus, room, "signal"))[0].type == "fold"


async def test_a_runner_that_is_stopped_ends_its_command_and_leaves_the_message_unread(hub, tmp_path):
    bus, room = await scene(hub)
    await bus.send(room, "hello")
    process = await hub.spawn("run", room, "--as", "bot", "--", *held(tmp_path / "gate"))
    command = await started(tmp_path / "gate")
    process.terminate()
    assert b"stopped" in (await process.communicate())[0]
    assert gone(command)
    assert await unread(bus, room) == 1
    await start(hub, room, SHOUT, budget=1)
    assert [entry.body for entry in await said(bus, room)] == ["HELLO"]


async def test_a_reply_whose_receipt_was_lost_is_not_made_again(hub, tmp_path):
    bus, room = await scene(hub)
    await bus.send(room, "one")
    await start(hub, room, SHOUT, budget=1)
    await hub.bus("bot").rewind(room)
    await bus.send(room, "two")
    await start(hub, room, ["tee", "-a", tmp_path / "runs"], budget=1)
    assert (tmp_path / "runs").read_text() == "two"


async def test_a_reply_outlasts_a_pause_and_an_outage(hub, tmp_path):
    bus, room = await scene(hub, "chat")
    await bus.send(room, "hello")
    gate, told = tmp_path / "gate", []
    runner = Runner(hub.bus("bot", patience=0.2, start_hub=False), room, held(gate), told.append, budget=1)
    running = asyncio.create_task(runner.run())
    await started(gate)
    await bus.signal(room, "pause")
    await hub.stop_coordinator()
    gate.touch()
    await until(lambda: "Trying again" in told[-1])
    await hub.start_coordinator()
    await until(lambda: "paused" in told[-1])
    assert await said(bus, room) == []
    await bus.signal(room, "wake")
    assert await running == "budget_spent"
    assert [entry.body for entry in await said(bus, room)] == ["hello"]


async def test_it_runs_nothing_at_the_cap_and_agrees_to_close(hub, tmp_path):
    bus, room = await scene(hub, "chat", hard_cap=1)
    await bus.send(room, "hello")
    assert await start(hub, room, ["touch", tmp_path / "ran"]) == "cap_reached"
    assert not (tmp_path / "ran").exists()
    await bus.vote(room, "extend", force=True)
    await bus.vote(room, "close")
    assert await start(hub, room, SHOUT) == "closed"
    assert [entry.body for entry in await said(bus, room)] == ["HELLO"]


async def test_tasks_are_handed_on_and_a_failure_goes_to_the_user(hub):
    bus = hub.bus("asker")
    room = (await bus.open("work", "pair")).room
    with pytest.raises(BusError, match="not a role"):
        await start(hub, room, SHOUT, role="builder", next_role="tester")
    builder = start(hub, room, SHOUT, "builder", role="builder", next_role="reviewer", budget=2)
    reviewer = start(hub, room, ["grep", "GOOD"], "reviewer", role="reviewer")
    for request in ("good work", "poor work"):
        await bus.task(room, request)
    assert await builder == "budget_spent"

    async def both_done():
        tasks = (await bus.board(room)).needs_user
        return len(tasks) == 2 and tasks

    good, poor = await until(both_done)
    assert (good.body, "status 1" in poor.body) == ("GOOD WORK", True)
    await bus.complete(room)
    assert await reviewer == "closed"


@pytest.mark.slow
async def test_a_working_runner_is_not_passed_over_as_stale(hubs, tmp_path):
    hub = await hubs(stale_after=3)
    bus, room = await scene(hub, "chat")
    await bus.send(room, "take your time")
    running = start(hub, room, held(tmp_path / "gate"), budget=1)
    await started(tmp_path / "gate")
    await hub.bus("silent").join(room)

    async def presences():
        found = {member.name: member.presence for member in (await bus.status(room)).members}
        return found["silent"] == "stale" and found

    assert (await until(presences))["bot"] == "live"
    (tmp_path / "gate").touch()
    assert await running == "budget_spent"


async def test_a_runner_with_no_room_is_listed_and_answers_each_asker_with_their_files(hub):
    script = 'cat; [ -z "$NATSBUS_RUN_FILES" ] || cat "$NATSBUS_RUN_FILES"'
    options = ["--as", "echo", "--about", "Says it back", "--replies", 2]
    runner = await hub.spawn("run", *options, "--json", "--", *sh(script))
    ann, bob = hub.bus("ann"), hub.bus("bob")
    await until_state(ann, "echo", "idle")
    assert bodies(await ann.ask("says it back", "one")) == ["one"]
    (attached := hub.cwd / "notes.txt").write_text(" and its file")
    assert bodies(await bob.ask("echo", "two", files=[str(attached)])) == ["two and its file"]
    out, _ = await runner.communicate()
    assert json.loads(out)["status"] == "budget_spent"


async def test_a_runner_with_no_room_needs_a_name_of_its_own(hub):
    ran = await hub.run("run", "--", "cat")
    assert ran.status == 1 and "--as NAME" in ran.out + ran.err


@pytest.mark.slow
async def test_a_conversation_at_its_cap_does_not_keep_a_listed_runner_from_the_others(hub):
    running = asyncio.create_task(ListedRunner(hub.bus("bot"), "", SHOUT, print).run())
    hub.stack.callback(running.cancel)
    ann = hub.bus("ann")
    await until(lambda: state_of(ann, "bot"))
    room = (await ann.open("full", hard_cap=1)).room
    await ann.ask("bot", "no room for a reply", room, timeout=0)
    assert bodies(await ann.ask("bot", "still there?")) == ["STILL THERE?"]


async def test_the_question_that_meets_a_conversations_cap_is_answered(hub):
    ann, bot = hub.bus("ann"), hub.bus("bot")
    await bot.announce()
    room = (await ann.ask("bot", "first", timeout=0)).room
    seen = (await bot.wait(room)).seen
    while (await ann.status(room)).messages < KIND.hard_cap - 1:
        await bot.send(room, "still looking", seen)
    await ann.ack(room, (await ann.wait(room)).seen)
    running = asyncio.create_task(ListedRunner(bot, "", SHOUT, print).run())
    hub.stack.callback(running.cancel)
    assert [entry.body for entry in (await ann.ask("bot", "last")).entries] == ["LAST"]


async def test_a_newcomer_does_not_answer_what_was_settled_or_redacted_before_it_came(hub):
    bus, room = await scene(hub)
    other = hub.bus("other")
    await other.join(room)
    await other.send(room, "yes", reply_to=(await bus.send(room, "settled?")).seq)
    await bus.redact(room, (await bus.send(room, "a slip")).seq)
    await bus.send(room, "open?")
    assert await start(hub, room, SHOUT, budget=1) == "budget_spent"
    assert [entry.body for entry in await said(bus, room)] == ["yes", "OPEN?"]


async def test_the_mail_of_a_runner_with_no_name_is_not_that_of_the_agent_in_its_folder(hub):
    person, neighbour = hub.bus(), hub.bus("")
    room = (await person.open("work", "pair")).room
    await person.task(room, "build it")
    await start(hub, room, SHOUT, "", role="builder", budget=1)
    await person.say(room, "Well done", to="builder")
    assert (await person.named("builder").inbox()).rooms
    assert not (await neighbour.inbox()).rooms
