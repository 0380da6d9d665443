"""Runners in the console: their runs, their failures and their pauses."""

import pytest

from natsbus.runners.run_limits import RunLimits
from tests.support.agents import listed
from tests.support.runners import sh, start
from tests.web.browser import go, look, press

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect
pytestmark = pytest.mark.slow


async def test_a_failed_task_shows_its_request_and_reason_and_is_retried(hub, visit, tmp_path):
    bus, mended = hub.bus("asker"), tmp_path / "mended"
    team = (await bus.open("Night shift", "pair")).room
    await bus.task(team, "Upgrade the <b>parser</b>")
    start(hub, team, sh(f"[ -e {mended} ] && cat || {{ echo Usage limit reached; exit 1; }}"), role="builder")
    page = await visit(hub)
    await expect(page.locator(".need.failed h2")).to_have_text("t1 failed")
    await expect(page.locator(".need.failed")).to_contain_text("Upgrade the <b>parser</b>")
    await page.get_by_placeholder("Say what to do differently").fill("Use less")
    views = {"failed": ("#/", ".need.failed"), "failed-entry": (f"#/room/{team}", "text=t1 failed")}
    await look(page, views | {"failed-board": (f"#/room/{team}/board", ".task .problem")}, tmp_path)
    await expect(page.locator(".task .badge")).to_have_text("Failed")
    await expect(page.locator(".task .problem")).to_contain_text("Usage limit reached")
    await expect(page.locator(".task textarea")).to_have_value("Use less")
    await page.locator(".task textarea").clear()
    mended.touch()
    await press(page, "Retry")
    await expect(page.locator(".task .badge")).to_have_text("For you")
    await go(page, "#/runs")
    await expect(page.locator(".page-head")).to_contain_text("2 runs · 1 failed")
    await expect(page.locator("tbody .badge")).to_have_text(["Failed", "Done"])
    await expect(page.locator("tbody tr").first).to_contain_text("Usage limit reached")
    await look(page, {"runs": ("#/runs", "tbody")}, tmp_path)
    await bus.redact(team, 1)
    await expect(page.locator("main")).not_to_contain_text("parser")


async def test_a_paused_offer_is_resumed_and_a_window_at_a_dialog_is_a_need(hub, visit, tmp_path):
    asker = hub.bus("asker")
    await listed(hub, "window", state="blocked")
    await asker.ask("window", "Are you there?", timeout=0)
    start(hub, "", ["false"], kind="offer", limits=RunLimits(100))
    page = await visit(hub, "#/agents")
    await expect(page.locator("[data-key=bot] .badge")).to_have_text("Offer")
    await expect(page.locator("[data-key=window] .status")).to_have_text("blocked")
    for n in range(3):
        await asker.ask("bot", f"Question {n}")
    await expect(page.locator("[data-key=bot]").get_by_role("button", name="Resume")).to_be_visible()
    await look(page, {"paused-agent": ("#/agents", ".agent-row"), "paused": ("#/", ".blocked")}, tmp_path)
    await expect(page.locator(".need.blocked")).to_contain_text("Answer the dialog in its window.")
    await press(page.locator(".need.runner_paused"), "Resume")
    await expect(page.locator(".need.runner_paused")).to_have_count(0)
    await go(page, "#/agents")
    await expect(page.locator("[data-key=bot] .status")).to_have_text("standby")
