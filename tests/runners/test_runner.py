import asyncio
import json
import os
import re
import shlex
import sys
from datetime import UTC, datetime

import pytest

from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.runners.job import Failed, Job, Reply, Worker
from natsbus.runners.program import run_program
from natsbus.runners.room_work import EARLIER
from natsbus.runners.runner import Runner
from natsbus.runners.screening import plain
from natsbus.runners.workers import CommandWorker
from tests.support.agents import state_of, until_state
from tests.support.rooms import bodies
from tests.support.runners import SHOUT, gone, held, in_background, runner_of, sh, start, started
from tests.support.waiting import until


async def scene(hub, kind="topic", **caps):
    bus = hub.bus("asker")
    room = (await bus.open("help", kind, **caps)).room
    await bus.join(room)
    return bus, room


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


async def test_five_runners_answer_one_question_once_each(hub):
    bus, room = await scene(hub)
    for name in "abcde":
        start(hub, room, ["cat"], name)
        await until_state(bus, name, "idle")

    async def settled(count):
        members = (await bus.status(room)).members
        replies = await said(bus, room)
        return len(replies) >= count and not any(m.unread for m in members if m.name != "asker") and replies

    await bus.send(room, "go")
    first, *_ = await until(lambda: settled(5))
    await bus.send(room, "only you", reply_to=first.seq)
    assert [e.sender for e in (await until(lambda: settled(6)))[5:]] == [first.sender]
    assert (await bus.runs()).totals.runs == 6


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (sh(r"printf '\033[31mUsage limit reached\033[0m'; exit 3"), "status 3: Usage limit reached"),
        (
            sh("printf 'bad key ghp_%036d, or %s' 0 $MY_TOKEN; exit 1"),
            "bad key [credential], or [credential]",
        ),
        (sh("kill -9 $$"), "signal 9"),
        (["yes"], "more than the limit"),
        (sh(r"printf '\377'"), "not UTF-8"),
        (["/"], "could not be used"),
    ],
)
async def test_a_command_that_fails_says_why(command, cause, tmp_path):
    entry = Entry(seq=1, kind="message", sender="ann", at=datetime.now(UTC), body="x" * 200_000)
    worker = CommandWorker(command, os.environ | {"MY_TOKEN": "opaque-value"}, 30)
    with pytest.raises(Failed, match=re.escape(cause)):
        await worker.run(Job("bot", "room", entry, tmp_path, tmp_path, earlier=None))


def test_output_is_the_same_however_it_is_written():
    assert plain("\ufeff\x1b]0;title\x07  \x1b[1;32ma\x1b[0m\r\n10%\r\x1b[Kb\x00\r\n\r\n") == "  a\nb"


async def test_no_process_outlives_the_command_or_its_time_limit(tmp_path):
    child = int((await run_program(sh("sleep 1000 & echo $!"), "", os.environ, tmp_path, 30)).output)
    await until(lambda: gone(child))
    stubborn = sh("trap '' TERM; sleep 1000 & echo $! > g.pid; wait")
    assert "time limit" in (await run_program(stubborn, "", os.environ, tmp_path, 1)).fault
    child = await started(tmp_path / "g")
    await until(lambda: gone(child))


async def test_failures_are_reported_to_the_room_and_no_runner_answers_one(hub):
    bus, room = await scene(hub)
    for script in ("exit 3", "printf 'ghp_%036d' 0", "true", "echo fine"):
        await bus.send(room, script)
    await bus.send(room, "exit 4", type="run_failed")
    await bus.send(room, "echo last")
    assert await start(hub, room, ["sh"], most_runs=5) == "budget_spent"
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
    await start(hub, room, SHOUT, most_runs=1)
    assert [entry.body for entry in await said(bus, room)] == ["HELLO"]


async def test_a_reply_whose_receipt_was_lost_is_not_made_again(hub, tmp_path):
    bus, room = await scene(hub)
    await bus.send(room, "one")
    await start(hub, room, SHOUT, most_runs=1)
    await hub.bus("bot").rewind(room)
    await bus.send(room, "two")
    await start(hub, room, ["tee", "-a", tmp_path / "runs"], most_runs=1)
    assert (tmp_path / "runs").read_text() == "two"


async def test_a_reply_outlasts_a_pause_and_an_outage(hub, tmp_path):
    bus, room = await scene(hub, "chat")
    await bus.send(room, "hello")
    gate, told = tmp_path / "gate", []
    runner = runner_of(
        hub.bus("bot", patience=0.5, start_hub=False), held(gate), told.append, room=room, most_runs=1
    )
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
    builder = start(hub, room, SHOUT, "builder", role="builder", next_role="reviewer", most_runs=2)
    reviewer = start(hub, room, ["grep", "GOOD"], "reviewer", role="reviewer")
    for request in ("good work", "poor work"):
        await bus.task(room, request)
    assert await builder == "budget_spent"

    async def both_done():
        tasks = (await bus.board(room)).needs_user
        return len(tasks) == 2 and tasks

    good, poor = await until(both_done)
    assert (good.body, poor.body, poor.failure) == (
        "GOOD WORK",
        "POOR WORK",
        "The command exited with status 1.",
    )
    await bus.complete(room)
    assert await reviewer == "closed"


@pytest.mark.slow
async def test_a_working_runner_is_not_passed_over_as_stale(hubs, tmp_path):
    hub = await hubs(stale_after=3)
    bus, room = await scene(hub, "chat")
    await bus.send(room, "take your time")
    running = start(hub, room, held(tmp_path / "gate"), most_runs=1)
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
async def test_a_room_at_its_cap_does_not_keep_a_listed_runner_from_the_others(hub):
    start(hub, "", SHOUT)
    ann = hub.bus("ann")
    await until(lambda: state_of(ann, "bot"))
    room = (await ann.open("full", hard_cap=1)).room
    await ann.ask("bot", "no room for a reply", room, timeout=0)
    assert bodies(await ann.ask("bot", "still there?")) == ["STILL THERE?"]


async def test_a_newcomer_does_not_answer_what_was_settled_or_redacted_before_it_came(hub):
    bus, room = await scene(hub)
    other = hub.bus("other")
    await other.join(room)
    await other.send(room, "yes", reply_to=(await bus.send(room, "settled?")).seq)
    await bus.redact(room, (await bus.send(room, "a slip")).seq)
    await bus.send(room, "open?")
    assert await start(hub, room, SHOUT, most_runs=1) == "budget_spent"
    assert [entry.body for entry in await said(bus, room)] == ["yes", "OPEN?"]


async def test_three_runners_with_no_name_are_three_workers_apart_from_the_folders_agent(hub):
    person = hub.bus()
    room = (await person.open("work", "pair")).room
    for number in range(3):
        await person.task(room, f"build {number}", now=True)
    together = sh("touch began-$$; until [ $(ls began-* | wc -l) = 3 ]; do sleep 0.01; done")
    runs = [hub.run("run", room, "--role", "builder", "--replies", 1, "--", *together) for _ in range(3)]
    assert all("status: budget_spent" in ran.out for ran in await asyncio.gather(*runs))
    senders = {task.sender for task in (await person.board(room)).needs_user}
    assert senders == {"builder", "builder-2", "builder-3"}
    await person.say(room, "Well done", to="builder")
    assert (await person.named("builder").inbox()).rooms
    assert not (await hub.cli("inbox"))["rooms"]


async def test_what_waits_for_a_slot_is_not_run_once_redacted_and_a_closed_conversation_stops_its_run(hub):
    ann, gate, log = hub.bus("ann"), hub.cwd / "gate", hub.cwd / "log"
    start(hub, "", sh(f"tee -a {log} | {shlex.join(held(gate))}"))
    await until_state(ann, "bot", "idle")
    room = (await ann.ask("bot", "first", timeout=0)).room
    await started(gate)
    await ann.redact(room, (await ann.ask("bot", " a slip", timeout=0)).question)
    gate.touch()
    assert bodies(await ann.ask("bot", " last")) == [" last"]
    assert log.read_text() == "first last"

    await started(gate)
    gate.unlink()
    await ann.ask("bot", "endless", timeout=0)
    command = await started(gate)
    await ann.vote(room, "close", force=True)
    await until(lambda: gone(command), 5)


async def test_a_reply_that_meets_the_cap_leaves_its_message_for_the_next_start(hub):
    bus, room = await scene(hub, "chat", hard_cap=2)
    await bus.send(room, "hello")
    running = start(hub, room, held(gate := hub.cwd / "gate"))
    await started(gate)
    await bus.send(room, "for the person", to="user")
    gate.touch()
    assert (await running, await unread(bus, room)) == ("cap_reached", 1)


@pytest.mark.slow
async def test_a_worker_is_shown_only_so_many_earlier_entries(hub):
    bus, room = await scene(hub)
    await (bot := hub.bus("bot")).join(room)
    seqs = [(await bus.send(room, "text")).seq for _ in range(EARLIER + 2)]
    shown = {}

    class Recording(Worker):
        async def run(self, job):
            shown[job.entry.seq] = [entry.seq for entry in await job.earlier(0)]
            return Reply("done")

    in_background(hub, Runner(bot, Recording(), print, room=room, folder=hub.cwd).run())
    await until(lambda: seqs[-1] in shown, 60)
    assert (shown[seqs[-2]], shown[seqs[-1]]) == (seqs[:-2], seqs[1:-1])
