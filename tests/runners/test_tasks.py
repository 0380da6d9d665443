"""A team's tasks in the hands of runners: failing, retrying, and being taken away."""

import asyncio

import pytest

from natsbus.protocol.errors import BusError
from natsbus.runners.run_limits import RunLimits
from tests.support.agents import listed, until_state
from tests.support.rooms import bodies
from tests.support.runners import SHOUT, gone, held, in_background, sh, start, started
from tests.support.waiting import until


async def team(hub, kind="pair", **commands):
    """A person, and a team in which each of these listed runners is a builder."""
    person = hub.bus()
    room = (await person.open("work", kind)).room
    for name, command in commands.items():
        start(hub, "", command, name, limits=RunLimits(100))
        await until_state(person, name, "idle")
        await person.assign(room, "builder", name)
    return person, room


async def handed(person, room, count):
    async def enough():
        tasks = (await person.board(room)).needs_user
        return len(tasks) >= count and tasks

    return await until(enough)


async def test_a_good_builder_does_the_tasks_that_a_broken_one_fails(hub):
    person, room = await team(hub, broken=["false"], good=sh("sleep 0.05; tr a-z A-Z"))
    for number in range(6):
        await person.task(room, f"task {number}", now=True)
    tasks = await handed(person, room, 6)
    assert sorted((task.sender, task.body) for task in tasks) == [("good", f"TASK {n}") for n in range(6)]
    await until_state(person, "broken", "paused")
    assert [run.agent for run in (await person.runs(failed=True)).runs] == ["broken"] * 3


async def test_a_task_that_fails_twice_keeps_its_id_and_request_and_can_be_retried(hub):
    flaky = sh(f"[ -e {hub.cwd}/mended ] && cat || {{ echo 'Usage limit reached'; exit 1; }}")
    person, room = await team(hub, one=flaky, two=flaky, three=flaky)
    given = (await person.task(room, "Add coupons")).task.id
    (failed,) = await handed(person, room, 1)
    assert (failed.id, failed.body) == (given, "Add coupons") and "Usage limit reached" in failed.failure
    (need,) = (await person.needs()).needs
    assert (need.kind, need.title) == ("failed", f"{given} failed")
    assert "Add coupons" in need.body and "Usage limit reached" in need.body
    runs = (await person.runs()).runs
    assert len({run.agent for run in runs}) == len(runs) == 2

    board = (await hub.run("board", room)).out
    assert all(text in board for text in ("builder, failed", "Usage limit reached", f"--retry {given}"))

    (hub.cwd / "mended").touch()
    assert (await hub.run("task", room, "--retry", given)).status == 0
    assert [(task.body, task.failure) for task in await handed(person, room, 1)] == [("Add coupons", "")]
    with pytest.raises(BusError, match="no failure"):
        await person.task(room, retry=given)

    await person.redact(room, runs[0].seq)
    await hub.restart_coordinator()
    reasons = [run.reason for run in (await person.runs(failed=True)).runs]
    assert reasons[0] == "[redacted]" and "Usage limit" in reasons[1]
    await person.delete(room)
    assert not (await person.runs()).runs


@pytest.mark.slow
async def test_a_run_is_stopped_when_its_work_is_taken_away(hub, tmp_path):
    gate = tmp_path / "gate"
    stubborn = sh(f"trap '' TERM; sleep 1000 & echo $! > {gate}.pid; wait")
    person, room = await team(hub, bot=stubborn)
    await hub.bus("other").join(room)

    async def taken_away(how):
        task = (await person.task(room, "build", now=True)).task.id
        child = await started(gate)
        await how(task)
        await until(lambda: gone(child), 5)

    await taken_away(lambda task: person.dismiss(room, task))
    await taken_away(lambda task: person.reassign(room, task, "other"))
    await taken_away(lambda task: person.evict(room, "bot"))
    assert [run.status for run in (await person.runs()).runs] == ["stopped"] * 2


@pytest.mark.slow
async def test_a_run_that_its_runners_or_its_rooms_end_cuts_short_is_listed(hub, tmp_path):
    gate, ann = tmp_path / "gate", hub.bus("ann")
    await hub.run("offer", "bot", "--", *held(gate))
    person, room = await team(hub)
    await person.assign(room, "builder", "bot")
    task = (await person.task(room, "build")).task.id
    await started(gate)
    asking = asyncio.create_task(ann.ask("bot", "hello", timeout=60))
    await started(gate)
    await hub.run("offer", "bot", "--stop")

    async def stopped(count):
        runs = [run for run in (await person.runs()).runs if run.status == "stopped"]
        return len(runs) == count and runs

    runs = await until(lambda: stopped(2))
    assert {(run.request, run.task_id) for run in runs} == {("build", task), ("hello", "")}
    assert all("its runner was stopped" in run.reason and run.seconds for run in runs)

    await hub.run(
        "offer", "bot", "--", *sh('[ "$(cat)" != slow ] || { echo $$ >gate.pid; sleep 99; }; echo ok')
    )
    assert [result.body for result in await handed(person, room, 1)] == ["ok"]
    talk = (await asking).room
    await until(lambda: answered(ann, talk))
    await ann.ask("bot", "slow", timeout=0)
    await started(hub.cwd / "gate")
    await hub.cli("close", talk, "--force", "--yes")
    assert "the room has ended" in (await until(lambda: stopped(3)))[0].reason
    log = hub.home / "offers/offers.log"
    await until(lambda: "Stopped" in log.read_text())
    assert talk not in log.read_text()


async def answered(bus, room):
    return "ok" in bodies(await bus.recap(room))


async def test_a_part_goes_to_the_agent_that_it_is_meant_for_and_a_failed_one_says_so(hub):
    person, room = await team(hub, "squad", api=SHOUT, web=sh("grep -v break"))
    manager = hub.bus("manager")
    await person.task(room, "Add coupons")
    await manager.next_task(room, "manager")
    first = (await manager.delegate(room, "manager", "the api", "builder", agent="api")).task
    await manager.delegate(room, "manager", "the field", "builder", [first.id], agent="web")
    broken = (await manager.delegate(room, "manager", "break it", agent="web")).task
    assert [task.id for task in await handed(person, room, 1)] == [broken.id]
    await person.dismiss(room, broken.id)
    parts = (await manager.next_task(room, "manager")).parts
    assert [(part.sender, part.status, part.body) for part in parts] == [
        ("api", "done", "THE API"),
        ("web", "done", "the field"),
        ("web", "failed", "The command exited with status 1."),
    ]


async def test_a_function_is_an_agent_that_answers_side_by_side_and_past_the_cap(hub):
    ann, together = hub.bus("ann"), asyncio.Barrier(8)

    async def handler(entry):
        if entry.body.startswith("at once"):
            await together.wait()
        return str(100 // len(entry.body.strip("!")))

    serving = in_background(hub, hub.bus("sums").serve(handler, about="Divides", jobs=8))
    await until_state(ann, "sums", "idle")
    texts = ["at once" + "." * number for number in range(8)]
    answers = await asyncio.gather(*(ann.ask("divides", text) for text in texts))
    assert [bodies(answer)[-1] for answer in answers] == [str(100 // len(text)) for text in texts]
    for _ in range(4):
        failed = await ann.ask("sums", "!")
        assert failed.status == "failed" and "ZeroDivisionError" in bodies(failed)[-1]
    assert bodies(await ann.ask("sums", "ab"))[-1] == "50"

    in_background(hub, hub.bus("sums").serve(lambda entry: entry.paths[0].read_text()))
    with pytest.raises(BusError, match="taken over"):
        await serving
    (file := hub.cwd / "notes.txt").write_text("newer")
    assert bodies(await ann.ask("sums", "What is in this?", files=[file])) == ["newer"]


async def test_a_running_agent_goes_before_an_offer_and_a_refusal_says_how_to_offer(hub):
    ann = hub.bus("ann")
    with pytest.raises(BusError) as refusal:
        await ann.ask("codex", "Hello?")
    assert "natsbus offer --host" in refusal.value.next
    await listed(hub, "shop-codex", state="standby", runner="offer", host="codex", repository="shop")
    assert (await ann.ask("shop", "Hello?", timeout=0)).to == "shop-codex"
    await listed(hub, "window", host="codex", repository="shop")
    assert [(await ann.ask(to, "Hello?", timeout=0)).to for to in ("shop", "codex")] == ["window"] * 2
    await listed(hub, "at-work", state="busy", runner="offer")
    assert [row.to for row in (await ann.ask(body="All well?", all=True, timeout=0)).answers] == ["window"]


@pytest.mark.slow
async def test_a_model_delegates_a_part_with_a_file_to_an_agent_that_has_no_role_yet(hub):
    person, room = await team(hub, "squad")
    start(hub, "", sh('cat "$NATSBUS_RUN_FILES"'), "reader")
    await until_state(person, "reader", "idle")
    await person.task(room, "Add coupons")
    (hub.cwd / "spec.txt").write_text("ten per cent")
    host = await hub.mcp("--as", "lead", env={"NATSBUS_APPROVE": "files"})
    lead = {"room": room, "role": "manager"}
    await host.call("next_task", **lead)
    part = await host.call("delegate", **lead, message="Read it", agent="reader", files=["spec.txt"])
    assert (part["task"]["role"], part["task"]["meant_for"]) == ("builder", "reader")
    assert [result["body"] for result in (await host.call("next_task", **lead))["parts"]] == ["ten per cent"]
