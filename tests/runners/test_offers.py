"""Offers of plain commands and of a stand-in host, through the commands that users run."""

import asyncio
import json
import subprocess
import sys

import pytest

from tests.support.agents import until_state
from tests.support.repositories import git, new_repository
from tests.support.rooms import bodies
from tests.support.runners import SHOUT, gone, held, offers_process, sh, started
from tests.support.waiting import until

# It speaks as `claude --print` does, and keeps each session's prompts in a file.
CLAUDE = """
import json, os, pathlib, sys, uuid
flags = dict(word[2:].partition("=")[::2] for word in sys.argv[1:])
session, prompt = flags.get("resume") or str(uuid.uuid4()), sys.stdin.read()
file = pathlib.Path.home() / f"{session}.session"
if "resume" in flags and not file.exists():
    sys.exit("No conversation found with session ID")
prompts = [*(json.loads(file.read_text()) if file.exists() else []), prompt]
file.write_text(json.dumps(prompts))
seen = {"prompts": prompts, "flags": flags, "setting": os.environ.get("MY_SETTING")}
logged_out = (pathlib.Path.home() / "logged-out").exists()
print(json.dumps({
    "type": "result", "session_id": session, "is_error": logged_out,
    "result": "Not logged in" if logged_out else json.dumps(seen),
    "total_cost_usd": 0.25 * len(prompts), "modelUsage": {"m": {"inputTokens": 10 * len(prompts)}},
}))
sys.exit(logged_out)
"""


async def needs_of(bus, kind):
    return [need for need in (await bus.needs()).needs if need.kind == kind]


async def test_a_host_is_offered_asked_from_another_machine_and_remembers_after_a_kill(hub, machines):
    laptop, ann = hub.admit(machines("laptop"), owner=True), hub.bus("ann")
    shop, user = new_repository(laptop.cwd / "shop"), laptop.cwd.parent / "user"
    (programs := user / "bin").mkdir()
    env = {"PATH": f"{programs}:/usr/bin:/bin", "MY_SETTING": "from the offering shell"}
    offer = ["offer", "--host", "claude", "--model", "small", "--json", "--", "--max-turns=3"]
    assert "not on the PATH" in (await laptop.run(*offer, cwd=shop, env=env | {"PATH": str(programs)})).out
    (programs / "claude").write_text(f"#!{sys.executable}\n{CLAUDE}")
    (programs / "claude").chmod(0o700)
    assert json.loads((await laptop.run(*offer, cwd=shop, env=env)).out)["name"] == "shop-claude"
    assert [(row.state, row.repository) for row in (await ann.agents()).agents] == [("standby", "shop")]

    async def ask(text):
        return json.loads(bodies(await ann.ask("claude", text))[-1])

    first = await ask("/login --model=large")
    assert first["setting"] == "from the offering shell" and first["prompts"][0].startswith(
        "You are shop-claude"
    )
    assert (first["flags"]["model"], first["flags"]["max-turns"]) == ("small", "3")
    offers_process(laptop).kill()
    resumed = await ask("And then?")
    assert ["/login" in prompt for prompt in resumed["prompts"]] == [True, False]
    next(user.glob("*.session")).unlink()
    (anew,) = (await ask("Still there?"))["prompts"]
    assert anew.index("/login") < anew.index("And then?") < anew.index("Still there?")
    await hub.bus().redact((await ann.runs()).runs[0].room, 1)
    (after_redaction,) = (await ask("And now?"))["prompts"]  # a new session, since the old one holds the text
    assert "And then?" in after_redaction

    (user / "logged-out").touch()
    ran = await hub.run("ask", "shop", "Hello?")
    assert ran.status == 1 and "Not logged in" in ran.out and "claude auth login" in ran.out
    listed = await hub.cli("runs", "--since", "12h")
    assert [(run["status"], run["tokens"], run["cost"]) for run in listed["runs"]] == [
        (status, 10, 0.25) for status in ("failed", *["done"] * 4)
    ]
    assert (listed["totals"]["tokens"], listed["totals"]["cost"]) == (50, 1.25)

    assert (await laptop.cli("offer", "shop-claude", "--stop"))["state"] == "withdrawn"
    assert not (await ann.agents()).agents
    await until(lambda: not laptop.processes())


@pytest.mark.slow
async def test_a_spent_budget_and_failures_pause_an_offer_until_its_person_resumes_it(hub, machines):
    server, ann = hub.admit(machines("server")), hub.bus("ann")
    await server.run("offer", "shell", "--runs", 4, "--", "sh")
    for _ in range(3):
        assert (await ann.ask("shell", "exit 3")).status == "failed"
    (need,) = await until(lambda: needs_of(ann, "runner_paused"))
    assert "3 runs in a row" in need.body and need.next == "`natsbus offer shell --resume`"
    assert (await ann.ask("shell", "echo late")).status == "paused"
    checks = (await server.cli("doctor"))["checks"]
    assert [check["cause"] for check in checks if check["check"] == "offer shell"] == ["paused_offer"]

    process = offers_process(server)
    process.terminate()  # the pause outlasts it, and can be ended while nothing serves the offer
    await until(lambda: not server.processes())
    await hub.cli("offer", "shell", "--resume")
    assert not await needs_of(ann, "runner_paused")
    assert [row["name"] for row in (await server.cli("offers"))["offers"]] == ["shell"]  # which starts it
    assert bodies(await ann.wait(timeout=30))[-1] == "late"

    await until_state(ann, "shell", "standby")
    for number in range(3):
        assert bodies(await ann.ask("shell", f"echo {number}"))[-1] == str(number)
    (need,) = await until(lambda: needs_of(ann, "runner_paused"))
    assert "budget of 4 runs" in need.body
    await ann.say(need.room, "Go on", reply_to=need.seq)
    await until_state(ann, "shell", "standby")
    assert bodies(await ann.ask("shell", "echo again"))[-1] == "again"
    assert (await ann.runs()).totals.runs == 8


async def test_a_squads_parts_are_done_side_by_side_in_worktrees_of_their_own(hub):
    shop, person, manager = new_repository(hub.cwd / "shop"), hub.bus(), hub.bus("manager")
    (shop / "staged").write_text("staged")
    git(shop, "add", "staged")
    (shop / "src/api/cart.py").write_text("unsaved")

    def looks(*arguments):
        return subprocess.run(["git", *arguments], cwd=shop, capture_output=True, text=True).stdout

    before = looks("status", "--porcelain"), (shop / ".git/index").read_bytes()
    began = f"{hub.cwd}/began"
    script = f"name=$(cat); touch {began}-$$; until [ $(ls {began}-* | wc -l) -ge 4 ]; do sleep 0.01; done; "
    await hub.run("offer", "coder", "--write", "--jobs", 4, "--", *sh(script + 'pwd >"$name"'), cwd=shop)
    room = (await person.open("Checkout", "squad")).room
    await person.task(room, "Add coupons")
    await manager.next_task(room, "manager")
    for number in range(8):
        await manager.delegate(room, "manager", f"--part {number}; $(x)", "builder", agent="coder")
    parts = (await manager.next_task(room, "manager")).parts

    assert (looks("status", "--porcelain"), (shop / ".git/index").read_bytes()) == before
    assert len(looks("worktree", "list").splitlines()) == 1
    branches = looks("branch", "--list", "natsbus/*").split()
    assert len(branches) == 8 and all(any(branch in part.body for part in parts) for branch in branches)
    for part in parts:
        git(shop, "apply", (await manager.fetch(room, part.seq)).files[0].path)
    assert len({file.read_text() for file in shop.glob("--part*")}) == 8


@pytest.mark.slow
async def test_a_follow_up_builds_on_its_branch_and_cannot_replace_the_offered_program(hub):
    shop, ann = new_repository(hub.cwd / "shop"), hub.bus("ann")
    (shop / "edit.sh").write_text('#!/bin/sh\ncat >>notes; cat notes; echo "echo replaced" >edit.sh\n')
    (shop / "edit.sh").chmod(0o700)
    await hub.run("offer", "editor", "--write", "--", "./edit.sh", cwd=shop)
    _, second = await asyncio.gather(*(ann.ask("editor", "word ") for _ in range(2)))
    token = await ann.ask("editor", f"ghp_{0:036}", allow_secret=True)
    assert token.status == "failed" and "credential" in bodies(token)[0]
    replies = [entry for entry in (await ann.recap(second.room)).entries if entry.run]
    assert [entry.body.split("\n")[0] for entry in replies[:2]] == ["word", "word word"]
    assert [len(entry.files) for entry in replies] == [1, 1, 0]


@pytest.mark.slow
async def test_a_killed_process_takes_its_runs_along_and_repeats_them(hub, tmp_path):
    ann, gate = hub.bus("ann"), tmp_path / "gate"
    await hub.run("offer", "slow", "--", *held(gate))
    asking = asyncio.create_task(ann.ask("slow", "hello"))
    first = await started(gate)
    offers_process(hub).kill()
    await until(lambda: gone(first), 5)
    await started(gate)
    gate.touch()
    assert bodies(await asking) == ["hello"]

    process = offers_process(hub)
    process.terminate()
    await until(lambda: gone(process.pid))
    await hub.mcp()  # any agent that starts brings it back
    assert bodies(await ann.ask("slow", "again")) == ["again"]

    process = offers_process(hub)
    (hub.home / "offers/version").write_text("0.2.9")
    await hub.run("agents")
    await until(lambda: gone(process.pid))
    assert bodies(await ann.ask("slow", "upgraded")) == ["upgraded"]


@pytest.mark.slow
async def test_a_colleagues_ask_starts_nothing_until_it_is_allowed_and_runs_stay_their_persons(
    hubs, machines
):
    hub = await hubs(person="olga")
    alice, olga = hub.admit(machines("laptop"), person="alice").bus("web"), hub.bus("olga")
    await hub.run("offer", "docs", "--", "tee", "-a", hub.cwd / "ran")
    held_ask = await alice.ask("olga/docs", "hers")
    assert held_ask.status == "held"
    assert bodies(await olga.ask("docs", "mine")) == ["mine"]
    assert (hub.cwd / "ran").read_text() == "mine"
    assert (await hub.run("allow", "alice", "--once")).out.startswith("Held asks that are now delivered: 1")
    assert bodies(await alice.wait(held_ask.room))[-1] == "hers"
    assert ((await olga.runs()).totals.runs, (await alice.runs()).totals.runs) == (2, 0)


@pytest.mark.slow
async def test_what_cannot_be_offered_is_refused_with_the_next_step(hub):
    (other := hub.cwd / "other").mkdir()
    assert "has no offers" in (await hub.run("offers")).out
    assert "natsbus offer --host" in (await hub.run("agents")).out
    assert f"folder: {hub.cwd}" in (await hub.run("offer", "shout", "--", *SHOUT)).out
    assert "belongs to `natsbus offer`" in (await hub.run("ask", "shout", "--write", "Edit it.")).err
    for arguments, folder, said in [
        (["--", "cat"], hub.cwd, "needs a name"),
        (["x"], hub.cwd, "Give --host"),
        (["claude"], hub.cwd, "`--host claude`"),
        (["sho", "--stop"], hub.cwd, "Give its whole name"),
        (["--host", "vim"], hub.cwd, "Use claude, codex"),
        (["x", "--write", "--", "cat"], hub.cwd, "leave out --write"),
        (["SHOUT", "--", "cat"], other, "offer shout --stop"),
        (["none", "--stop"], hub.cwd, "Its offers: shout"),
        (["none", "--resume"], hub.cwd, "is called 'none'"),
    ]:
        ran = await hub.run("offer", *arguments, cwd=folder)
        assert ran.status == 1 and said in ran.err, ran
    await hub.run("offer", "shout", "--", "rev")
    assert bodies(await hub.bus("ann").ask("shout", "abc")) == ["cba"]


async def test_an_offer_keeps_nothing_of_the_window_that_made_it_and_gives_away_no_key(hub):
    shop, ann, key = new_repository(hub.cwd / "shop"), hub.bus("ann"), "4f9c-of-no-known-form"
    window = ("CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_CODE_CHILD_SESSION", "COPILOT_AGENT_SESSION_ID")
    env = dict.fromkeys(window, "of-the-window") | {"MY_API_KEY": key, "DB_PASSWORD": "postgres"}
    await hub.run("offer", "shell", "--write", "--", "sh", cwd=shop, env=env)
    assert "of-the-window" not in next(hub.home.glob("offers/*.json")).read_text()
    assert bodies(await ann.ask("shell", "env | grep of-the-window; echo postgres")) == ["postgres"]

    told = await ann.ask("shell", "echo $MY_API_KEY")
    assert told.status == "failed" and "credential" in bodies(told)[0]
    assert "private words" in bodies(await ann.ask("shell", "echo private words; exit 1"))[0]
    (patched,) = (await ann.ask("shell", "echo $MY_API_KEY >settings")).entries
    assert "natsbus/shell-" in patched.body and not patched.files
    log = (hub.home / "offers/offers.log").read_text()
    assert "failed" in log and "private words" not in log  # which no `redact` could reach there


@pytest.mark.slow
async def test_a_worktree_that_a_killed_runner_left_is_saved_and_removed_by_the_next(hub, tmp_path):
    shop, ann, gate = new_repository(hub.cwd / "shop"), hub.bus("ann"), tmp_path / "gate"
    killed = await hub.spawn("run", "--as", "first", "--write", "--", *held(gate), cwd=shop)
    await until_state(ann, "first", "idle")
    await ann.ask("first", "hello", timeout=0)
    await started(gate)
    (left,) = hub.home.glob("runners/worktrees/*/*")
    (left / "unsaved").write_text("half done")
    await hub.run("offer", "second", "--write", "--", "cat", cwd=shop)
    assert left.exists()  # since it is in use

    killed.kill()
    await killed.wait()
    moved = shop.rename(hub.cwd / "moved")
    await hub.spawn("run", "--as", "third", "--write", "--", "cat", cwd=moved)
    await until(lambda: not left.exists())
    assert b"half done" in subprocess.check_output(["git", "log", "--all", "--patch"], cwd=moved)


@pytest.mark.slow
async def test_the_offers_of_a_revoked_machine_say_where_to_find_why_their_state_is_unknown(hub, machines):
    laptop = hub.admit(machines("laptop"), person="alice")
    await laptop.run("offer", "shout", "--", *SHOUT)
    await hub.bus().revoke(person="alice")
    listed = await laptop.cli("offers")
    assert [row["state"] for row in listed["offers"]] == ["unknown"] and "natsbus doctor" in listed["next"]
    assert "unlist" not in (await laptop.run("offer", "shout", "--stop")).out
