"""The console says only what is so, and an action applies to what the person saw."""

import pytest

from tests.support.agents import listed
from tests.support.rooms import gather_in
from tests.support.waiting import until
from tests.web.browser import confirm, go, press

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect
pytestmark = pytest.mark.slow

RECORD_NOTIFICATIONS = """
window.raised = [];
window.Notification = class extends Notification {
    constructor(title, options) { super(title, options); raised.push(this.title); }
};
"""


async def team_at_work(hub, *bodies):
    """A team whose builder holds the first of these tasks."""
    builder = hub.bus("builder")
    team = (await builder.open("team", "pair")).room
    for body in bodies:
        await builder.task(team, body)
    await builder.next_task(team, "builder")
    return team, builder


async def test_a_burst_of_needs_raises_one_notification_once_the_browser_allows_it(hub, visit):
    room, *agents = await gather_in(hub, *"abcdefghij")
    page = await visit(hub, script=RECORD_NOTIFICATIONS)
    await expect(page.get_by_role("button", name="Notify me")).to_be_visible()
    await agents.pop().signal(room, "waiting_user", text="Before it is allowed?")
    await expect(page.locator(".need")).to_have_count(1)
    await page.context.grant_permissions(["notifications"])
    await agents.pop().signal(room, "waiting_user", text="Alone?")
    await until(lambda: page.evaluate("raised.length"))
    await expect(page.get_by_role("button", name="Notify me")).to_have_count(0)
    await page.context.set_offline(True)  # so that the page learns of all eight at once, however slow this is
    await page.wait_for_selector("#outage p")
    for agent in agents:
        await agent.signal(room, "waiting_user", text="Well?")
    await page.context.set_offline(False)
    await until(lambda: page.evaluate("raised.length > 1"))
    assert await page.evaluate("raised") == ["i asks you", "8 things need you"]


async def test_a_close_does_nothing_if_a_question_came_while_it_was_confirmed(hub, visit):
    room, a = await gather_in(hub, "a")
    page = await visit(hub, f"#/room/{room}")
    await press(page, "Force close")
    await page.wait_for_selector("dialog")
    await a.signal(room, "waiting_user", text="Wait!")
    await confirm(page, "Force close")
    await expect(page.locator(".toast.bad")).to_contain_text("nothing was done")
    assert (await a.status(room)).state == "open"
    await press(page, "Force close")
    await expect(page.get_by_role("dialog")).to_contain_text("This leaves 1 unanswered question.")


async def test_completing_warns_of_work_in_hand_and_ends_the_board(hub, visit):
    team, _ = await team_at_work(hub, "first", "second")
    page = await visit(hub, f"#/room/{team}/board")
    await press(page, "Complete")
    await expect(page.get_by_role("dialog")).to_contain_text("1 task in hand and 1 queued task")
    await confirm(page, "Complete")
    await expect(page.locator(".task .badge")).to_have_text(["Left unfinished"] * 2)
    await expect(page.locator(".details .badge")).to_have_text("Ended")
    await expect(page.locator(".member .status")).to_have_count(0)


async def test_a_chosen_chain_is_in_view_and_a_long_handoff_leads_to_its_entry(hub, visit):
    team, builder = await team_at_work(hub, "first", *["queued\n" * 9] * 6)
    await builder.handoff(team, "builder", "a long story\n" * 300, "reviewer")
    page = await visit(hub, f"#/room/{team}/board")
    card = page.locator(".task", has_text="a long story")
    await card.locator(".task-id").click()
    await expect(page.get_by_role("heading", name="Handoffs up to t8")).to_be_in_viewport()
    await card.get_by_role("link", name="Read the rest").click()
    await expect(page.locator(".target")).to_contain_text("a long story\n" * 300)


async def test_opening_a_topic_that_exists_says_that_the_caps_were_not_applied(hub, visit):
    await hub.bus().open("ci", "topic")
    page = await visit(hub, "#/rooms")
    await press(page.locator("main"), "Open a room")
    await page.get_by_label("Subject").fill("ci")
    await page.get_by_role("radio", name="topic").check()
    await page.get_by_label("Hard cap").fill("5")
    await page.keyboard.press("Escape")
    await press(page.locator("main"), "Open a room")
    await confirm(page, "Open")
    await expect(page.locator("dialog .problem")).to_contain_text("yours were not applied")


async def test_a_revoked_machine_and_its_agents_are_cut_off(machine, machines, visit):
    laptop = machines("laptop")
    await laptop.cli("enroll", (await machine.cli("invite", "laptop"))["invite"])
    room, _ = await gather_in(machine, "a")
    await laptop.bus("away").join(room)
    await machine.cli("revoke", "laptop", "--yes")
    page = await visit(machine, "#/network")
    await expect(page.locator(".tile", has_text="Cut off")).to_contain_text("Revoked")
    await expect(page.locator("tr", has_text="away")).to_contain_text("offline")
    await go(page, f"#/room/{room}")
    await expect(page.locator(".member", has_text="away")).to_contain_text("offline")


async def test_times_keep_their_day_and_an_expiry_its_minutes(hub, visit):
    room, a = await gather_in(hub, "a", subject="Ünï 計画")
    await a.send(room, "hello")
    await a.claim(room, ["src/**"], ttl=7190)
    page = await visit(hub, f"#/room/{room}", locale="en-US", timezone_id="UTC")
    at = (await a.recap(room)).entries[0].at
    await expect(page.locator(".entry time")).to_contain_text(f"{at:%b} {at.day}, ")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Markdown").click()
    assert (await download.value).suggested_filename == f"Ünï 計画 ({room}).md"
    await go(page, f"#/room/{room}/claims")
    await expect(page.locator("table.rows")).to_contain_text("in 1 h 5")


async def test_extend_on_a_card_that_is_out_of_date_does_nothing(hub, visit):
    room, a = await gather_in(hub, "a", hard_cap=1)
    await a.send(room, "the only one")
    page = await visit(hub)
    await page.wait_for_selector(".need.cap_reached")
    await page.route("**/api/changes*", lambda route: None)  # its news is late, as in a second tab
    await a.signal(room, "fold")
    await page.wait_for_event("request", lambda request: "/api/changes" in request.url)
    await a.vote(room, "extend", force=True)
    await press(page, "Extend by 20")
    await expect(page.locator(".toast.bad")).to_contain_text("21")
    assert (await a.status(room)).hard_cap == 21


async def test_a_stalled_ballot_is_turned_down_and_prune_names_only_those_who_hold_up_work(hubs, visit):
    hub = await hubs(stale_after=2)
    await gather_in(hub, "ended", subject="over")
    claimed, holder, _ = await gather_in(hub, "holder", "idle", subject="claimed")
    await holder.claim(claimed, ["src/**"])
    voted, a = await gather_in(hub, "a", subject="voted")
    await a.vote(voted, "extend")
    page = await visit(hub)
    await press(page.locator(".need.stale"), "Prune")
    await expect(page.get_by_role("dialog")).to_contain_text("Remove holder?")
    await confirm(page, "Prune")
    await press(page.locator(".need.ballot"), "Turn down")
    await expect(page.locator(".need.ballot, .need:has-text('holder')")).to_have_count(0)
    assert [row.name for row in (await a.status(claimed)).members] == ["idle"]
    status = await a.status(voted)
    assert (status.ballots, status.hard_cap) == ([], 20)


async def test_a_redacted_entry_goes_from_every_tab_and_from_the_draft_that_quotes_it(hub, visit):
    room, a = await gather_in(hub, "a")
    await a.signal(room, "waiting_user", text="Is hunter2 the password?")
    await a.send(room, "See above.", reply_to=1)
    page = await visit(hub)
    await page.get_by_placeholder("Answer a").fill("Never ask that")
    tabs = [page, *[await page.context.new_page() for _ in range(2)]]
    for tab in tabs[1:]:
        await tab.goto(f"{page.url.partition('#')[0]}#/room/{room}")
        await expect(tab.locator(".reply-link")).to_contain_text("hunter2")
    await press(tab, "Redact entry 1")
    await confirm(tab, "Redact")
    await expect(tab.get_by_role("dialog")).to_contain_text("backups")
    for tab in tabs:
        await expect(tab.locator("main")).to_contain_text("[redacted]")
        await expect(tab.locator("body")).not_to_contain_text("hunter2")
    await expect(page.get_by_placeholder("Answer a")).to_have_value("Never ask that")
    await until(lambda: page.evaluate("!JSON.stringify(localStorage).includes('hunter2')"))


async def test_erased_text_leaves_search_a_source_and_an_archived_room_and_folds_nothing(hubs, visit):
    hub = await hubs(archive_after=1)
    room, a = await gather_in(hub, "a")
    for body in ("It is hunter2.", "a long story\n" * 60, "The other is swordfish."):
        await a.send(room, body)
    await a.vote(room, "close", force=True)

    async def is_archived():
        return (await a.status(room)).state == "archived"

    await until(is_archived)
    search = await visit(hub, "#/search?query=hunter2")
    source = await visit(hub, f"#/room/{room}")
    await expect(search.locator(".hit")).to_have_count(1)
    await press(source, "Show all 60 lines")
    await press(source, "Source of entry 1")
    await a.redact(room, 1)
    await expect(search.get_by_text("Nothing found")).to_be_visible()
    await expect(source.locator("body")).not_to_contain_text("hunter2")
    await expect(source.get_by_role("button", name="Show less")).to_be_visible()
    await search.get_by_label("Search for").fill("swordfish")
    await expect(search.locator(".hit")).to_have_count(1)
    await a.delete(room)
    await expect(search.locator(".hit")).to_have_count(0)
    await expect(source.get_by_text("There is no such room")).to_be_visible()


async def test_new_cards_leave_the_box_that_is_typed_in_where_it_is(hub, visit):
    room, a = await gather_in(hub, "a")
    await a.signal(room, "waiting_user", "low", "First?")
    page = await visit(hub)
    box = page.locator(".need", has_text="First?").locator("textarea")
    await box.click()
    for n in range(8):
        await a.signal(room, "waiting_user", "high", f"Urgent {n}?")
    await expect(page.locator(".need")).to_have_count(9)
    await expect(box).to_be_in_viewport()


async def test_a_refusal_in_agents_brings_its_button_and_goes_with_its_cause(hub, visit):
    api = await listed(hub, "api")
    for n in range(20):
        await api.named("").ask("api", f"Question {n}", person=True)
    page = await visit(hub, "#/agents?to=api")
    await page.get_by_placeholder("Write to api").fill("One more")
    await press(page, "Send")
    await press(page.locator(".composer .problem"), "Extend by 20")
    await expect(page.locator(".composer")).to_contain_text("Not sent yet.")
    assert [room.hard_cap for room in (await api.rooms()).rooms] == [40]
