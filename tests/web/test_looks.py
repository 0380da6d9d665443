"""Every view in both themes and both widths. With `--basetemp DIR` the screenshots are kept there."""

import pytest

from tests.docs.pages import ROOT
from tests.support.rooms import gather_in
from tests.web.browser import go, look, press
from tests.web.scene import RETRY, stage

pytestmark = pytest.mark.slow

PLAN = "## Plan\n--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-import old\n+import new\n\n" + "".join(
    f"{n}. Check `__init__.py` and *.pyc as https://docs.invalid/steps says\n   - then **test** it\n"
    for n in range(7, 27)
)


async def test_every_view_of_a_busy_site_fits_its_screen(hubs, machines, visit, tmp_path):
    hub = await hubs("desk", stale_after=8, site="acme")
    laptop = hub.admit(machines("laptop"))
    rooms = await stage(hub, laptop)
    page = await visit(hub)
    views = {
        "rooms": ("#/rooms", ".room-row"),
        "board": (f"#/room/{rooms.team}/board", ".chain"),
        "parts": (f"#/room/{rooms.squad}/board", ".graph .part"),
        "squad": (f"#/room/{rooms.squad}", ".entry"),
        "backlog": (f"#/room/{rooms.team}/backlog", ".item"),
        "claims": (f"#/room/{rooms.team}/claims", "table.rows"),
        "roles": (f"#/room/{rooms.team}/roles", ".role pre"),
        "team": (f"#/room/{rooms.team}", ".entry"),
        "closed": (f"#/room/{rooms.done}", ".entry.event"),
        "topic": ("#/room/ci-health", ".entry table"),
        "needs": ("#/", ".need.stale"),
        "chat": (f"#/room/{rooms.chat}", ".entry.asking"),
        "details": (f"#/room/{rooms.chat}/details", ".member"),
        "network": ("#/network", "table.rows"),
        "agents": ("#/agents?to=docs", ".agent-row .composer"),
        "search": ("#/search?query=checkout", ".hit mark"),
    }
    await look(page, views, tmp_path)
    await go(page, f"#/room/{rooms.squad}/board")
    await press(page.locator(".task.stuck"), "Give to…")
    await look(page, {"give": (f"#/room/{rooms.squad}/board", ".candidates li")}, tmp_path)
    views = {
        "read-only-needs": ("#/", ".need.stale"),
        "read-only-chat": (f"#/room/{rooms.chat}", ".entry.asking"),
    }
    await look(await visit(laptop), views, tmp_path)


async def test_dialogs_and_troubles_fit_too(hub, visit, tmp_path):
    room, a, _ = await gather_in(hub, "backend", "frontend", subject="Token refresh race", hard_cap=1)
    await a.send(room, RETRY)
    await a.signal(room, "waiting_user", text="Keep the **old** API?")
    await a.signal(room, "pause", text="Until the migration has run.")
    address = f"#/room/{room}"
    page = await visit(hub, address, has_touch=True)
    await page.get_by_placeholder("Write to the room").click()
    await page.keyboard.type("Keep it.")
    await page.keyboard.press("Control+Enter")
    await look(page, {"refused": (address, ".problem:not(:empty)")}, tmp_path)
    await page.get_by_role("button", name="Force close").first.click()
    await look(page, {"confirm": (address, "dialog")}, tmp_path)
    await page.keyboard.press("Escape")
    await page.wait_for_selector("dialog", state="detached")
    await page.keyboard.press("?")
    await look(page, {"keys": (address, "dialog .keys")}, tmp_path)
    await page.keyboard.press("Escape")
    await hub.stop_coordinator()
    views = {"cut-off": ("#/", "#outage p"), "cut-off-network": ("#/network", ".empty")}
    await look(page, views, tmp_path)


async def test_drafts_folds_and_news_fit_too(hub, visit, tmp_path):
    room, a, b = await gather_in(hub, "backend", "frontend", subject="Token refresh race", kind="topic")
    other, _ = await gather_in(hub, "backend", subject="Release notes for 2.4")
    other_topic, _ = await gather_in(hub, "frontend", subject="screenshots", kind="topic")
    await a.signal(room, "waiting_user", text="Keep the **old** API?")
    page = await visit(hub, f"#/room/{other}", has_touch=True)
    await page.get_by_placeholder("Write to the room").fill("Mention the new grace window.")
    await go(page, "#/")
    await page.get_by_placeholder("Answer backend").fill("Keep it until")
    await a.signal(room, "withdraw")
    await b.send(room, PLAN)
    await b.send(
        other_topic, "The board, and its log", files=[ROOT / "docs" / "console.png", ROOT / "Makefile"]
    )
    await look(
        page, {"drafts": ("#/", "text=No longer waiting"), "news": ("#/rooms", ".badge.info")}, tmp_path
    )
    await go(page, f"#/room/{other_topic}")
    await page.wait_for_selector(".entry")
    await page.locator("input[type=file]").set_input_files(ROOT / "README.md")
    await look(page, {"files": (f"#/room/{other_topic}", ".composer .file")}, tmp_path)
    await a.signal(room, "waiting_user", text="And the **new** one?")
    await go(page, f"#/room/{room}")
    await page.get_by_placeholder("Write to the room").fill("For later")
    await press(page, "Answer")
    await look(page, {"answering": (f"#/room/{room}", ".replying")}, tmp_path)
    await look(page, {"folded": (f"#/room/{room}/2", ".folded")}, tmp_path)
    await press(page, "Source of entry 3")
    await look(page, {"source": (f"#/room/{room}/2", ".source")}, tmp_path)


async def test_every_empty_view_says_what_to_do(hub, visit, tmp_path):
    page = await visit(hub)
    views = {
        "needs": ("#/", "text=natsbus demo"),
        "rooms": ("#/rooms", "text=natsbus demo"),
        "search": ("#/search", "text=Find what was said"),
        "network": ("#/network", "text=natsbus install"),
        "agents": ("#/agents", "text=No agents yet"),
        "missing": ("#/room/nowhere", "text=There is no such room"),
    }
    await look(page, views, tmp_path)
    team = (await hub.bus().open("Checkout redesign", kind="squad")).room
    views = {
        "calm": ("#/", "text=Nothing needs you"),
        "team": (f"#/room/{team}", "text=No work yet"),
        "board": (f"#/room/{team}/board", "text=Nobody is working"),
        "backlog": (f"#/room/{team}/backlog", "text=The backlog is empty"),
        "claims": (f"#/room/{team}/claims", "text=No paths are claimed"),
    }
    await look(page, views, tmp_path)
    await page.keyboard.press("o")
    await look(page, {"open": ("#/rooms", "dialog .choice")}, tmp_path)


async def test_the_longest_names_and_widest_text_fit_too(hub, visit, tmp_path):
    name, wide = "W" * 100, "W" * 200
    agent = hub.bus(name)
    team = (await agent.open(wide, "pair")).room
    await agent.task(team, wide)
    await agent.next_task(team, "builder", model=wide)
    await agent.claim(team, [wide], reason=wide)
    await agent.handoff(team, "builder", f"```\n{wide}\n```", "user")
    await agent.send(team, f"word {wide}", type="W" * 32, reply_to=2, human=True)
    await agent.send(team, "again", reply_to=3, to=name)
    await agent.signal(team, "waiting_user", text=wide)
    views = {
        "needs": ("#/", ".need.question"),
        "rooms": ("#/rooms", ".room-row"),
        "team": (f"#/room/{team}", ".entry.asking"),
        "board": (f"#/room/{team}/board", ".chain"),
        "claims": (f"#/room/{team}/claims", "table.rows"),
        "roles": (f"#/room/{team}/roles", ".role pre"),
        "details": (f"#/room/{team}/details", ".member"),
        "network": ("#/network", "table.rows"),
        "search": ("#/search?query=word", ".hit"),
    }
    await look(await visit(hub), views, tmp_path)
