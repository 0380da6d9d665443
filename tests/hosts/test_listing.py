"""An agent is in the directory from its host's start, in its true state."""

import asyncio
import json
import os

import pytest

from natsbus.client.repository import name_of
from natsbus.hosts.catalog import HOSTS
from natsbus.hosts.runtime.agents import KnownAgents
from tests.hosts import windows
from tests.support.agents import answer, state_of, until_state
from tests.support.repositories import git, new_repository
from tests.support.rooms import bodies
from tests.support.waiting import until


async def rows(bus):
    return {agent.name: agent for agent in (await bus.agents()).agents}


async def test_an_agent_is_listed_with_no_call_and_its_state_follows_its_turns(hub):
    git(hub.cwd, "init", "--initial-branch=fix/login")
    window, bus = windows.Claude(hub), hub.bus()
    await window.open()
    ((name, agent),) = (await until(lambda: rows(bus))).items()
    assert (agent.host, agent.repository, agent.branch) == ("claude", "work", "fix/login")
    await until_state(bus, name, "idle")
    await window.fire("UserPromptSubmit")
    await until_state(bus, name, "busy")
    git(hub.cwd, "switch", "--create", "odd\u202e" + "x" * 220)
    await window.stop()
    await until_state(bus, name, "idle")
    assert (await rows(bus))[name].branch.startswith("odd xxx")


async def test_agents_of_one_repository_are_asked_by_their_folders(hub, tmp_path):
    mono = new_repository(tmp_path / "mono")
    git(mono, "worktree", "add", tmp_path / "scratch")
    await asyncio.gather(hub.mcp(cwd=mono), hub.mcp(cwd=tmp_path / "scratch/src/api"))
    bus = hub.bus()

    async def both():
        return len(found := await rows(bus)) == 2 and found

    found = await until(both)
    assert {(row.repository, row.folder) for row in found.values()} == {("mono", ""), ("mono", "src/api")}
    assert found[(await hub.cli("ask", "mono api", "Port?", "--timeout", "0"))["to"]].branch == "scratch"


async def test_a_repository_has_one_name_in_every_layout(tmp_path):
    shop = new_repository(tmp_path / "shop")
    for number, bare in enumerate(["a/shop.git", "b/shop/.bare", "c/shop/.git"]):
        git(tmp_path, "clone", "--bare", shop, bare)
        git(tmp_path / bare, "worktree", "add", tree := tmp_path / f"tree-{number}")
        assert await name_of(tree) == "shop", bare
    git(tmp_path, "clone", "--separate-git-dir=elsewhere", shop, "d/shop")
    assert await name_of(tmp_path / "d/shop") == "shop"


@pytest.mark.slow
async def test_about_is_set_at_the_start_and_by_the_agent_and_unlisted_takes_it_out(hub):
    bus = hub.bus()
    host = await hub.mcp("--as", "api", "--about", "Knows the tokens")
    await until_state(bus, "api", "unreachable")  # no hook could wake it
    assert (await rows(bus))["api"].about == "Knows the tokens"
    await host.call("status", about="Knows billing")
    assert (await rows(bus))["api"].about == "Knows billing"
    await host.kill()
    await hub.mcp("--as", "api", env={"NATSBUS_LISTED": "false"})
    await until_state(bus, "api", None)


async def test_a_scripted_run_is_not_listed(hub):
    host = await hub.mcp(client="claude-code", env={"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"})
    assert not (await host.call("status"))["agents"]
    assert not await rows(hub.bus())


@pytest.mark.slow
async def test_listing_starts_no_hub_and_the_ask_that_starts_one_finds_its_neighbour(machine):
    asker, _ = await machine.mcp("--as", "front"), await machine.mcp("--as", "back")
    await until(lambda: KnownAgents(machine.home).running() == {"front", "back"})
    assert not machine.hub.folder.exists()
    asking = asyncio.create_task(asker.call("ask", to="back", body="Which key?"))
    await until(lambda: machine.pid("coordinator") or asking.done())
    await answer(machine.bus("back"), "The blue one.")
    assert bodies(await asking) == ["The blue one."]


@pytest.mark.slow
async def test_a_command_that_starts_the_hub_finds_the_agents_that_were_running(machine):
    await machine.mcp("--as", "back")
    await until(KnownAgents(machine.home).running)
    listed = await machine.cli("agents")
    assert [agent["name"] for agent in listed["agents"]] == ["back"] and "had no site" in listed["next"]
    await machine.cli("down")
    assert (await machine.cli("ask", "back", "Which key?", "--timeout", 0))["status"] == "timeout"


@pytest.mark.slow
async def test_an_agent_is_told_once_that_another_machine_has_its_name(hub, machines):
    await hub.mcp("--as", "api")
    await until(lambda: state_of(hub.bus(), "api"))
    late = await hub.admit(machines("laptop")).mcp("--as", "api")
    told = (await late.call("status"))["next"]
    assert "You are not listed" in told and "of its closing" in told and "You are listed" not in told
    assert "You are" not in (await late.call("status"))["next"]

    asked = await late.call("ask", to="api", body="Which key?", timeout=0, **{"as": "api-laptop"})
    await answer(hub.bus("api"), "The blue one.")
    assert [row["room"] for row in (await late.call("inbox"))["rooms"]] == [asked["room"]]


@pytest.mark.parametrize(
    ("permission", "skips"),
    [({}, True), ({"bash": {"rm *": "ask"}}, True), ({"bash": "ask"}, False), ({"*": "ask"}, False)],
)
def test_opencode_skips_prompts_unless_a_rule_covers_every_command(tmp_path, monkeypatch, permission, skips):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "opencode.json").write_text(json.dumps({"permission": permission}))
    assert HOSTS["opencode"].starts_without_prompts(os.getpid(), tmp_path) is skips
