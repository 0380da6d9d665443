"""Finding a room, and the way back."""

from datetime import timedelta

import pytest

from natsbus.rules import asks
from tests.support.agents import answer, listed
from tests.support.rooms import gather_in
from tests.support.sites import linked_sites
from tests.support.waiting import until
from tests.web.browser import confirm, go, look, press

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect
pytestmark = pytest.mark.slow


async def test_a_room_with_news_is_marked_until_it_is_read(hub, visit):
    room, a = await gather_in(hub, "a", kind="topic")
    await a.send(room, "before the first visit")
    page = await visit(hub, "#/rooms")
    row, mark = page.locator(".room-row"), page.locator(".recent .news")
    await expect(row).to_contain_text("1 entry")
    await expect(mark).to_have_count(0)
    await a.send(room, "one")
    await a.send(room, "two")
    await expect(row).to_contain_text("2 new")
    await page.reload()
    await expect(mark).to_have_count(1)
    await row.click()
    await expect(page.locator(".first-new")).to_contain_text("one")
    await expect(mark).to_have_count(0)


async def test_the_filter_and_search_find_a_room_by_the_names_on_show(hub, visit):
    room, a = await gather_in(hub, "a", subject="Café checkout")
    other, _ = await gather_in(hub, "a", subject="Billing")
    for each in (room, other):
        await a.send(each, "a needle")
        await a.say(each, "my needle")
    await a.vote(room, "close", force=True)
    page = await visit(hub, "#/rooms")
    await page.get_by_label("Filter rooms").press_sequentially("CHECK cafe")
    await expect(page.locator(".room-row")).to_contain_text(["Café checkout"])
    await expect(page.locator(".room-row")).to_have_count(1)
    await go(page, "#/search?query=checkout")
    await expect(page.locator(".search ~ * .room-row")).to_contain_text("Café checkout")
    await page.get_by_label("Search for").fill("needle")
    await expect(page.locator(".hit")).to_have_count(4)
    await page.get_by_label("Sender").fill("You")
    await page.get_by_label("Room", exact=True).fill("café checkout")
    await expect(page.locator(".hit")).to_have_count(1)
    await expect(page.locator(".hit")).to_contain_text("my needle")
    await page.get_by_label("Room", exact=True).fill("nowhere")
    await expect(page.locator("main")).to_contain_text("No room is called “nowhere”.")
    await page.get_by_label("Room", exact=True).fill("")
    await page.get_by_label("Type").fill("x" * 300)
    await expect(page.locator("main")).to_contain_text("The type can have at most 200 characters.")


async def test_back_returns_to_the_tab_and_the_scroll_position(hub, visit):
    bus = hub.bus()
    for n in range(30):
        await bus.vote((await bus.open(f"old {n}")).room, "close", force=True)
    page = await visit(hub, "#/rooms")
    await press(page, "Closed")
    row = page.locator(".room-row").nth(26)
    await row.scroll_into_view_if_needed()
    place = (await row.bounding_box())["y"]
    await row.click()
    await page.wait_for_selector(".entry")
    await page.go_back()
    await expect(row).to_be_in_viewport()
    assert (await row.bounding_box())["y"] == pytest.approx(place, abs=2)


async def test_a_linked_room_is_read_only_and_home_is_a_link_away_when_its_site_is_down(machines, visit):
    home, lab, _ = await linked_sites(machines)
    room, a = await gather_in(home, "a")
    await a.send(room, "hello")
    await a.share(room, "lab")
    page = await visit(lab, f"#/room/{room}@home")
    await expect(page.locator(".foot-note")).to_contain_text("Read-only")
    assert not await page.locator("main :is(button:not(.room-id, [title^=Source]), textarea)").count()
    await home.cli("down")
    await page.reload()
    await expect(page.locator("#outage")).to_contain_text("Cut off")
    await page.get_by_role("link", name="Back to lab").click()
    await expect(page.locator(".connection")).to_contain_text("Live")


async def test_the_person_finds_an_agent_writes_to_it_and_sees_its_answer(hub, visit):
    backend = await listed(hub, "backend", repository="shop-api", about="<b>Orders</b>")
    await listed(hub, "frontend", repository="shop-web")
    page = await visit(hub, "#/agents")
    await page.get_by_label("Filter agents").fill("API")
    await expect(page.locator(".agent-row")).to_have_count(1)
    await expect(page.locator(".agent-row")).to_contain_text("<b>Orders</b>")
    await press(page, "Write to backend")
    await page.keyboard.type("Which port?")
    await go(page, "#/")
    await page.locator(".draft").get_by_role("link", name="To backend").click()
    await press(page, "Send")
    (question,) = [entry for entry in (await answer(backend, "8080")).entries if entry.kind == "message"]
    assert (question.body, question.person) == ("Which port?", True)
    await expect(page.locator(".entry .markdown")).to_have_text(["Which port?", "8080"])


async def test_a_token_that_has_expired_is_not_called_an_invite(hub, visit):
    await hub.cli("token", "ci", "--ttl", "1")
    page = await visit(hub, "#/network")

    async def shown():
        await page.reload()
        await expect(page.locator("main")).to_contain_text("This machine")
        return "Its token expired" in await page.locator("main").inner_text()

    await until(shown)


async def test_own_acts_are_no_news_a_late_answer_is_and_a_files_name_leads_to_it(hub, visit, tmp_path):
    room, a = await gather_in(hub, "a", hard_cap=1)
    ended, _ = await gather_in(hub, "a", subject="ended")
    page = await visit(hub)
    await page.wait_for_selector("text=Nothing needs you")
    (tmp_path / "ledger.csv").write_text("1,2")
    await a.send(room, "line\n" * 200, files=[tmp_path / "ledger.csv"])
    await press(page, "Extend by 20")
    await a.send(ended, "Late")
    await a.vote(ended, "close", force=True)
    await go(page, "#/rooms?tab=New")
    await expect(page.locator(".room-row .badge.info")).to_have_text(["2 new", "1 new"])
    await press(page, "Mark all as read")
    await expect(page.locator(".news, .room-row")).to_have_count(0)
    await page.get_by_label("Filter rooms").fill(room.split("-")[1])
    await expect(page.get_by_text("No room matches")).to_be_visible()
    await go(page, "#/search?query=ledger")
    await page.locator(".hit").click()
    await expect(page.locator(".file mark")).to_be_in_viewport()


async def test_several_agents_are_written_to_and_one_that_stays_silent_is_a_need(
    hub, visit, monkeypatch, tmp_path
):
    web, *_ = [await listed(hub, name) for name in ("web", "mobile", "api")]
    page = await visit(hub, "#/agents")
    await press(page, "Write to several")
    await page.get_by_placeholder("Write to the agents").fill("Who reads `total`?")
    for name in ("web", "mobile"):
        await page.get_by_label(f"Include {name}").check()
    await page.reload()
    await look(page, {"several": ("#/agents", ":checked")}, tmp_path)
    await press(page, "Send")
    await expect(page.locator(".toast")).to_contain_text("Sent to web and mobile.")
    await answer(web, "I do")
    assert len((await web.rooms()).rooms) == 2

    monkeypatch.setattr(asks, "OVERDUE_AFTER", timedelta(0))
    await go(page, "#/")
    await expect(page.locator(".need h2")).to_have_text(["mobile has not answered you"])
    await look(page, {"unanswered": ("#/", ".need")}, tmp_path)
    await press(page, "Force close")
    await confirm(page, "Force close")
    await expect(page.get_by_text("Nothing needs you")).to_be_visible()
