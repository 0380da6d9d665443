"""Teams and claims as users meet them: commands and MCP servers, in real repositories."""

import asyncio
import json
import re
import shlex
import shutil
import sys
import venv

import pytest

from natsbus.cli import claim_hook
from tests.support.machine import NATSBUS
from tests.support.released import released_program
from tests.support.repositories import GIT, git, new_repository

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def trees(tmp_path):
    """A repository and a worktree of it."""
    main = new_repository(tmp_path / "shop")
    git(main, "worktree", "add", tmp_path / "shop-b")
    return main, tmp_path / "shop-b"


@pytest.mark.slow
async def test_agents_with_no_name_hold_one_task_each_over_mcp_and_resume_as_themselves(hub, machines, trees):
    user, laptop = hub.bus(), hub.admit(machines("laptop"))
    room = (await user.open("work", "pair")).room
    one, two, three = await asyncio.gather(hub.mcp(cwd=trees[0]), hub.mcp(cwd=trees[1]), laptop.mcp())
    await user.task(room, "work")
    taken = [await host.call("next_task", room=room, role="builder", timeout=0) for host in (one, two, three)]
    assert [(each["name"], each["status"]) for each in taken] == [
        ("builder", "task"),
        ("builder-2", "timeout"),
        ("builder-3", "timeout"),
    ]
    await one.call("claim", room=room, globs=["src/**/*.{ts,tsx}"])
    assert "builder holds" in (await two.call("claim", room=room, globs="src/app.ts"))["error"]["message"]
    part = (await one.call("delegate", room=room, role="builder", next_role="builder", message="half"))[
        "task"
    ]
    assert (await two.call("next_task", room=room, role="builder"))["task"]["id"] == part["id"]
    await two.kill()
    two = await hub.mcp(cwd=trees[1])
    again = await two.call("next_task", room=room, role="builder")
    assert (again["name"], again["task"]["id"]) == ("builder-2", part["id"])
    await one.call("delegate", room=room, role="builder", task_id=part["id"], agent="builder-3")
    assert (await two.call("handoff", room=room, role="builder", message="late"))["error"][
        "code"
    ] == "conflict"
    await three.call("next_task", room=room, role="builder")
    await three.call("handoff", room=room, role="builder", message="x" * 100_000)
    extra = (await one.call("delegate", room=room, role="builder", message="more", after=part["id"]))["task"]
    await one.call("delegate", room=room, role="builder", action="drop", task_id=extra["id"])
    gathered = await one.call("next_task", room=room, role="builder")
    assert [(row["status"], "truncated" in row) for row in gathered["parts"]] == [
        ("done", True),
        ("dropped", False),
    ]
    assert "recap(" in gathered["next"] and "more" not in gathered


async def test_the_results_of_fifty_parts_fit_in_one_mcp_result(hub):
    builder, host = hub.bus("builder"), await hub.mcp()
    room = (await builder.open("work", "squad")).room
    await builder.task(room, "é" * 20_000)
    await host.call("next_task", room=room, role="manager")
    for number in range(50):
        await host.call("delegate", room=room, role="manager", next_role="builder", message="part")
        await builder.next_task(room, "builder")
        await builder.handoff(room, "builder", f"result {number} " * 500)
    text = (await host.raw("next_task", room=room, role="manager"))["content"][0]["text"]
    assert len(text.encode()) <= hub.settings.page_bytes
    assert [part["body"].split()[1] for part in json.loads(text)["parts"]] == [str(n) for n in range(50)]


@pytest.mark.slow
async def test_a_copied_prompt_starts_a_second_agent_on_the_command_line(hub, trees):
    user = hub.bus()
    room = (await user.open("work", "pair")).room
    await user.task(room, "the secret plan")
    assert (await hub.cli("get-next-task", room, "--role", "builder", cwd=trees[0]))["name"] == "builder"
    prompt = (await hub.run("get-system-prompt", room, "--role", "builder", cwd=trees[0])).out
    assert "--as" not in prompt and "secret plan" not in prompt and "natsbus delegate" in prompt
    first_step = shlex.split(re.search(r"1\. Run `natsbus (.*?)`", prompt)[1])
    second = await hub.cli(*first_step, "--timeout", 0, cwd=trees[1])
    assert (second["name"], second["task"]) == ("builder-2", None)
    refusal = await hub.cli("handoff", room, "--role", "builder", "--message", "not mine", cwd=trees[1])
    assert refusal["error"]["code"] == "conflict"
    await hub.cli("delegate", room, "--role", "builder", "--message", "a half", cwd=trees[0])
    await hub.cli(
        "delegate", room, "--role", "builder", "--message", "a check", "--after", "t2", cwd=trees[0]
    )
    assert "a part of t1" in (await hub.run(*first_step, cwd=trees[1])).out
    await user.task(room, "a review", role="reviewer", now=True)
    board = (await hub.run("board", room)).out
    assert re.search(r"\nt1 +working +\d+s .*builder \(live\) +t2 t3 +the secret plan\n", board)
    assert re.search(
        r"\n├ t2 +working .*builder-2 \(live\) +a half\n└ t3 +blocked .* t2 +a check\nt4 +STUCK", board
    )
    assert "for builder-2 is pending" in (await hub.run("reassign", room, "t4", "--agent", "builder-2")).out


@pytest.mark.slow
async def test_two_hosts_in_one_directory_are_two_agents_on_the_command_line_too(hub):
    room = (await hub.bus().open("work", "pair")).room
    windows = [{"CLAUDE_CODE_SESSION_ID": name} for name in ("conversation-1", "conversation-2")]
    hosts = [await hub.mcp(client="claude-code", env=window) for window in windows[:1]]
    await hosts[0].call("status")
    launcher = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", *NATSBUS]
    hosts.append(await hub.mcp(client="claude-code", env=windows[1], program=launcher))
    await hosts[1].call("status")
    take = ("get-next-task", room, "--role", "builder", "--timeout", 0)
    assert [(await hub.cli(*take, env=window))["name"] for window in windows] == ["builder", "builder-2"]
    assert (await hosts[1].call("next_task", room=room, role="builder", timeout=0))["name"] == "builder-2"


async def test_a_claim_starts_where_its_author_is_and_belongs_to_its_repository(hub, trees, tmp_path):
    main, worktree = trees
    other, shallow = new_repository(tmp_path / "site"), tmp_path / "shallow"
    git(tmp_path, "clone", "--depth=1", main.as_uri(), shallow)
    git(main, "remote", "add", "origin", "git@host.test:Team/shop.git")
    git(shallow, "remote", "set-url", "origin", "https://me:pw@host.test/team/shop")
    git(other, "remote", "add", "origin", "git@host.test:Team/site.git")
    (main / "v1.2").mkdir()
    a, b = hub.bus("a"), hub.bus("b")
    room = (await a.open("work", "topic")).room
    for bus in (a, b):
        await bus.join(room)

    async def claim(bus, folder, *globs):
        bus.folder = folder
        try:
            return [lease.glob for lease in (await bus.claim(room, globs)).claims]
        except Exception as refusal:
            return refusal.code

    assert await claim(a, main, "src/api/cart.py", "v1.2") == ["src/api/cart.py", "v1.2/**"]
    in_api = await hub.cli("claim", room, "cart.py", "--as", "b", cwd=worktree / "src/api")
    assert in_api["error"]["code"] == "conflict"
    for folder, glob in [
        (worktree / "src", "."),
        (worktree / "src/api", "../*/c*.py"),
        (worktree / "src", f"{worktree}/src/"),
        (shallow, "src/**"),
        (hub.cwd, "src/**"),
    ]:
        assert await claim(b, folder, glob) == "conflict", (folder, glob)
    for glob in ("src/api/cart.py", "../../../up", f"{other}/src", "!cart.py"):
        assert await claim(b, worktree / "src/api", glob) == "invalid", glob
    assert await claim(b, other, "src/**") == ["src/**"]
    assert await claim(a, other / "src", "api/cart.py") == "conflict"
    (odd := main / "{{a,b}}*" / "[id]").mkdir(parents=True)
    await claim(a, odd, "x.py")
    b.folder = worktree
    assert len((await b.claims(room, ["{{a,b}}*/[id]/x.py"])).claims) == 1
    assert "conflict" not in await claim(b, worktree, "docs"), "nothing else was claimed by the way"
    await claim(b, other, "docs")
    assert [lease.repository.name for lease in (await b.release(room, ["docs"])).claims] == ["site", "shop"]


@pytest.mark.parametrize(
    "earlier", ["#!/bin/sh\ntouch ran\nexit 0\n", "#!/usr/bin/env -S sh -e\ntouch ran\n"]
)
@pytest.mark.slow
async def test_the_hook_stops_a_commit_to_anothers_file_beside_an_earlier_hook(hub, trees, earlier):
    main, worktree = trees
    (hook := main / ".git/hooks/pre-commit").write_text(earlier)
    hook.chmod(0o755)
    room = (await hub.bus().open("work", "pair")).room
    await hub.cli("get-next-task", room, "--role", "builder", "--timeout", 0, cwd=main / "src")
    await hub.cli("claim", room, "api/", "--as", "builder", cwd=main / "src")
    await hub.cli("claims", "--install-hook", cwd=worktree / "src")
    installed = hook.read_text()
    assert (await hub.cli("claims", "--install-hook", cwd=main))["hook"] == str(hook)
    assert hook.read_text() == installed

    def commit(folder, **options):
        git(folder, "mv", "-k", "src/api/cart.py", "a cart.py")
        return hub.run("commit", "-m", "move", program=GIT, cwd=folder, **options)

    stopped = await commit(worktree)
    assert stopped.status and re.search(r"src/api/\*\* +builder", stopped.err)
    await hub.cli("get-next-task", room, "--role", "builder", "--timeout", 0, cwd=main / "src/api")
    (main / "src/api/cart.py").write_text("by a second agent in the holder's tree")
    assert "holders" in (await hub.run("commit", "-am", "edit", program=GIT, cwd=main / "src/api")).err
    assert not (await commit(main)).status and (main / "ran").exists(), "the holder's own tree may"
    await hub.cli("claims", room, "--install-hook", "--as", "builder", cwd=worktree)
    assert not (await commit(worktree)).status


@pytest.mark.parametrize("python_stays", [True, False])
async def test_the_hook_lets_a_commit_pass_once_natsbus_is_uninstalled(
    machine, trees, tmp_path, monkeypatch, python_stays
):
    main, _ = trees
    if python_stays:
        venv.create(tmp_path / "bare", symlinks=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(tmp_path / "bare/bin/python"))
        await claim_hook.install(main, "", "", machine.home)
    ran = await machine.run(
        "commit", "--allow-empty", "-m", "on", program=GIT, cwd=main, env={"PYTHONPATH": ""}
    )
    assert not ran.status and "delete .git/natsbus-pre-commit" in ran.err


@pytest.mark.slow
async def test_a_team_that_the_released_hub_stored_carries_on(machine, tmp_path):
    program = released_program(tmp_path / "released")

    async def released(*words):
        result = await machine.cli(*words, program=program)
        assert "error" not in result, result
        return result

    room = (await released("open", "work", "--kind", "pair"))["room"]
    for body in ("first", "second", "dropped", "third"):
        await released("task", room, body)
    await released("dismiss", room, "t3")
    await released("backlog", "add", room, "--content", "item")
    for words in (("backlog", "promote"), ("dismiss",), ("backlog", "reopen"), ("backlog", "promote")):
        await released(*words, room, *(("--task-id",) if len(words) > 1 else ()), "t5")
    await released("get-next-task", room, "--role", "builder")
    await released("handoff", room, "--role", "builder", "--next-role", "reviewer", "--message", "built")
    await released("get-next-task", room, "--role", "reviewer")
    await released("claim", room, "src/**", "a,b.txt", "--as", "reviewer")
    await released("down")

    user = machine.bus()
    assert [task.body for task in (await user.board(room)).queued] == ["second", "third", "item"]
    resumed = await machine.cli("get-next-task", room, "--role", "reviewer")
    assert (resumed["name"], resumed["task"]["body"]) == ("reviewer", "built")
    assert len((await user.claims(room, ["src/a.py", "a,b.txt"])).claims) == 2
    assert (await user.task(room, "after it", role="reviewer", after=["t1"])).task.status == "blocked"
    await user.task(room, "fourth")
    await user.dismiss(room, "t4")
    await machine.cli("delegate", room, "--role", "reviewer", "--next-role", "builder", "--message", "a fix")
    done = []
    for role in ("builder", "reviewer", "reviewer", "builder", "builder", "builder"):
        task = (await machine.cli("get-next-task", room, "--role", role, "--timeout", 0))["task"]
        done.append(task["body"])
        to = "any" if "part" in task else "user"
        await machine.cli("handoff", room, "--role", role, "--next-role", to, "--message", "done")
    assert done == ["a fix", "built", "after it", "second", "item", "fourth"]
