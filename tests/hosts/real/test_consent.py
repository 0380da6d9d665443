"""What another person or a token asks of an agent in a real host costs nothing until it is allowed."""

import pytest

from natsbus.coordinator.storage import agents
from tests.hosts.real.model import Use
from tests.hosts.real.programs import PROGRAMS
from tests.hosts.real.scene import stays_silent
from tests.hosts.real.test_asking import answer
from tests.support.agents import until_state
from tests.support.rooms import bodies
from tests.support.waiting import until


@pytest.mark.parametrize(("asking", "asked"), [("claude", "codex"), ("codex", "claude")])
async def test_a_colleagues_ask_makes_no_model_request_until_it_is_allowed(
    hubs, machines, desks, asking, asked
):
    hub = await hubs(person="olga")
    laptop = hub.admit(machines("laptop"), person="bob")
    laptop.cwd = laptop.cwd.rename(laptop.cwd.with_name("backend"))
    front, back = await desks(hub, PROGRAMS[asking]), await desks(laptop, PROGRAMS[asked])
    window, other_window = await front.open(), await back.open()
    back.model.on_notice = answer
    bob = laptop.bus()
    await until_state(bob, back.names()[0], "idle")

    _, held = await window.turn(Use("ask", {"to": "bob/backend", "body": "which key?"}))
    assert held.result["status"] == "held"
    await stays_silent(back, 0)
    assert [need.body for need in (await bob.needs()).needs] == ["which key?"]

    assert (await laptop.cli("allow", "olga", "--once"))["released"] == 1
    await other_window.shows("I have answered.")
    await window.shows("I have read Answer to which key?")
    assert bodies(await bob.recap(held.result["room"])) == ["which key?", "Answer to which key?"]


async def until_skipping(hub):
    async def is_reported():
        return [listing.skips_prompts for listing in await agents.load(hub.store)] == [True]

    await until(is_reported, 15)


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "copilot"])
async def test_a_window_that_was_started_to_skip_prompts_is_listed_as_such(hub, desks, name):
    desk = await desks(hub, PROGRAMS[name])
    if name == "claude":
        desk.machine.env["IS_SANDBOX"] = "1"  # or else it refuses the flag to root
        quiet = '{"skipDangerousModePermissionPrompt": true}'
        await desk.open(name, "--dangerously-skip-permissions", "--settings", quiet)
    else:
        await desk.open(name, "--yolo")
    await until_skipping(hub)


async def test_a_mode_that_only_hooks_report_is_listed_after_the_first_turn(hub, desks):
    desk = await desks(hub, PROGRAMS["codex"])
    window = await desk.start("codex", "-c", "approval_policy=never")
    await window.turn()
    await until_skipping(hub)
