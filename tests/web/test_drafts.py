"""What the person types is kept whatever happens, and goes where the screen says, once."""

import time

import pytest

from tests.support.agents import listed
from tests.support.rooms import bodies, gather_in
from tests.support.waiting import free_port, until
from tests.web.browser import confirm, go, press, start_console

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("program", ["chromium", "firefox-esr"])]

LOSE_THE_NEXT_ANSWER = """(verb) => {
    const plainFetch = fetch;
    window.fetch = async (url, request) => {
        const response = await plainFetch(url, request);
        if (!url.includes(verb) || !JSON.parse(request.body).key) return response;
        window.fetch = plainFetch;
        throw new TypeError("lost");
    };
}"""


async def posted(bus, room):
    return [(e.body, e.to, e.reply_to) for e in (await bus.recap(room)).entries if e.person]


async def test_a_draft_is_whole_after_another_view_a_reload_and_a_restart(hub, visit):
    room, backend, frontend = await gather_in(hub, "backend", "frontend")
    await backend.signal(room, "waiting_user", text="Which port?")
    await frontend.signal(room, "waiting_user", text="Which colour?")
    port = free_port()
    process, printed = await start_console(hub, "--port", port)
    page = await visit(hub, f"#/room/{room}", url=printed["url"])
    box = page.get_by_placeholder("Answer backend")
    await press(page.locator(".strip-row", has_text="backend"), "Answer")
    await page.get_by_label("Recipient").select_option("backend")
    await box.fill("Port 8080")

    async def is_whole():
        await expect(box).to_have_value("Port 8080")
        await expect(page.get_by_label("Recipient")).to_have_value("backend")
        await expect(page.locator(".replying")).to_contain_text("Which port?")

    await go(page, "#/")
    await expect(page.get_by_placeholder("Answer backend")).to_have_value("Port 8080")
    await page.go_back()
    await is_whole()
    await page.reload()
    await is_whole()
    process.terminate()
    await process.wait()
    _, printed = await start_console(hub, "--port", port)
    await page.goto(f"{printed['url']}#/room/{room}")
    await is_whole()
    await press(page, "Post")
    await expect(page.locator(".strip-row")).to_contain_text(["frontend asks you"])
    await expect(page.get_by_placeholder("Write to the room")).to_be_focused()
    assert await posted(backend, room) == [("Port 8080", "backend", 1)]


async def test_a_double_click_posts_one_draft_though_the_next_slides_under_the_pointer(hub, visit):
    room, a, b = await gather_in(hub, "a", "b")
    page = await visit(hub)
    for agent in (b, a):
        await agent.signal(room, "waiting_user", text="Well?")
        await page.get_by_placeholder(f"Answer {agent.name}").fill(f"For {agent.name}")
    await expect(page.locator(".need h2")).to_have_text(["b asks you", "a asks you"])
    await page.clock.install()
    await page.clock.pause_at(time.time() + 60)  # so that the second click is soon, however slow this is
    spot = await page.get_by_role("button", name="Answer").first.bounding_box()
    await page.mouse.click(spot["x"] + 9, spot["y"] + 9)
    await expect(page.locator(".need")).to_have_count(1)
    assert await page.get_by_role("button", name="Answer").bounding_box() == spot
    await page.mouse.click(spot["x"] + 9, spot["y"] + 9)
    await page.clock.resume()
    await page.get_by_placeholder("Answer a").fill("Second thoughts")
    await press(page, "Answer")
    await expect(page.locator(".need")).to_have_count(0)
    assert await posted(a, room) == [("For b", "", 1), ("Second thoughts", "", 2)]


async def test_a_card_keeps_its_text_and_focus_whatever_the_agents_do(hub, visit):
    room, a, b = await gather_in(hub, "a", "b")
    await a.signal(room, "waiting_user", "low", "First?")
    page = await visit(hub)
    first = page.locator(".need", has_text="First?")
    await first.locator("textarea").click()
    await page.keyboard.type("no ")
    await a.signal(room, "waiting_user", "high", "Second?")
    await expect(page.locator(".need").first).to_contain_text("Second?")
    await page.keyboard.type("more ")
    await a.say(room, "from the terminal", reply_to=1)
    await expect(first).to_contain_text("No longer waiting")
    await page.keyboard.type("rooms")
    await b.vote(room, "close", force=True)
    await expect(first).to_contain_text("The room has ended")
    await expect(first.locator("textarea")).to_be_focused()
    await page.reload()
    await expect(first.locator("textarea")).to_have_value("no more rooms")
    await press(first, "Discard")
    await confirm(page, "Discard")
    await expect(page.get_by_text("Nothing needs you")).to_be_visible()


async def test_a_soft_caps_card_replies_to_the_entry_that_it_shows(hub, visit):
    room, a = await gather_in(hub, "a", soft_cap=2, hard_cap=6)
    await a.send(room, "one")
    page = await visit(hub)
    await page.get_by_placeholder("Steer them").click()
    await page.keyboard.type("Stop")
    for body in ("two", "three"):
        await a.send(room, body)
        await expect(page.locator(".need.soft_cap", has_text=body)).to_be_visible()
    await page.keyboard.press("Control+Enter")
    await expect(page.locator(".need")).to_have_count(0)
    assert await posted(a, room) == [("Stop", "", 3)]

    await a.send(room, "five", (await a.wait(room)).seen)
    await page.get_by_placeholder("Steer them").click()
    await a.send(room, "six")
    await expect(page.locator(".need.cap_reached")).to_be_visible()
    await page.keyboard.type("no more")
    await expect(page.get_by_placeholder("Steer them")).to_have_value("no more")


async def test_a_closed_or_deleted_room_keeps_its_draft(hub, visit):
    room, a = await gather_in(hub, "a")
    page = await visit(hub, f"#/room/{room}")
    box = page.get_by_placeholder("Write to the room")
    await box.fill("A long thought")
    await a.vote(room, "close")
    await expect(page.locator(".composer")).to_contain_text("cannot be sent any more")
    await expect(box).to_be_focused()
    await a.delete(room)
    await go(page, "#/")
    await expect(page.locator(".draft")).to_contain_text("A long thought")


async def test_a_teams_drafts_keep_their_choices_and_accept_asks_first(hub, visit):
    builder = hub.bus("builder")
    team = (await builder.open("team", "pair")).room
    await builder.task(team, "Do it.")
    await builder.next_task(team, "builder")
    await builder.handoff(team, "builder", "Done.", "user")
    page = await visit(hub, f"#/room/{team}/backlog")
    await page.get_by_label("Priority").select_option("10")
    await page.get_by_placeholder("Something for later").fill("Later")
    await go(page, f"#/room/{team}/board")
    await page.get_by_label("Who starts").select_option("reviewer")
    await page.get_by_placeholder("What should the team do?").fill("Review")
    await page.get_by_placeholder("Reply to builder").fill("One more thing")
    await page.reload()
    await press(page, "Accept")
    await expect(page.get_by_role("dialog")).to_contain_text("One more thing")
    await confirm(page, "Cancel")
    await expect(page.get_by_placeholder("Reply to builder")).to_have_value("One more thing")
    assert (await builder.board(team)).needs_user
    await press(page, "Give task")
    await expect(page.get_by_placeholder("What should the team do?")).to_have_value("")
    await go(page, f"#/room/{team}/backlog")
    await press(page, "Add")
    await expect(page.locator(".item")).to_contain_text("Priority 10")
    assert [task.role for task in (await builder.board(team)).active] == ["reviewer"]


@pytest.mark.parametrize(("tab", "verb", "label"), [("", "say", "Post"), ("/backlog", "backlog", "Add")])
async def test_a_send_whose_answer_was_lost_is_stored_once_even_after_a_reload(hub, visit, tab, verb, label):
    bus = hub.bus()
    team = (await bus.open("team", "pair")).room
    page = await visit(hub, f"#/room/{team}{tab}")
    await page.locator("textarea").fill("Only once")
    await page.evaluate(LOSE_THE_NEXT_ANSWER, verb)
    await press(page, label)
    await expect(page.locator(".composer :is(.problem, .aside)")).to_be_visible()
    await page.reload()
    await press(page, label)
    await expect(page.locator("textarea")).to_have_value("")
    assert [entry.body for entry in (await bus.recap(team)).entries] == ["Only once"]


async def test_a_refusal_goes_with_its_cause_and_a_known_outage_refuses_at_once(hub, visit):
    room, a = await gather_in(hub, "a", hard_cap=1)
    await a.send(room, "the only one")
    page = await visit(hub, f"#/room/{room}")
    problem = page.locator(".composer .problem")
    await page.get_by_placeholder("Write to the room").fill("Mine")
    await press(page, "Post")
    await expect(problem).to_contain_text("Press “Extend by 20”")
    await a.vote(room, "extend", force=True)
    await expect(problem).to_have_count(0)
    await hub.stop_coordinator()
    await expect(page.locator("#outage")).to_contain_text("Cut off")
    await press(page, "Post")
    await press(page, "Pause")
    await expect(problem).to_contain_text("The console is cut off.")
    await expect(page.locator(".toast.bad")).to_contain_text("The console is cut off.")
    await hub.start_coordinator()
    await expect(page.locator(".composer .problem, .toast.bad")).to_have_count(0)
    await expect(page.locator(".composer")).to_contain_text("Not sent yet.")
    await press(page, "Post")

    async def is_stored():
        return (await a.status(room)).messages == 2

    await until(is_stored)
    assert bodies(await a.recap(room)) == ["the only one", "Mine"]


async def test_the_box_for_one_agent_reaches_no_other(hub, visit):
    api = await listed(hub, "api")
    await listed(hub, "other", repository="mono", folder="services/api")
    page = await visit(hub, "#/agents?to=api")
    await expect(page.locator("[data-key='other']")).to_contain_text("mono · services/api")
    await page.get_by_placeholder("Write to api").fill("Only for you")

    async def unlist_first(route):
        await api.unlist("api")
        await route.continue_()

    await page.route("**/api/ask*", unlist_first)
    async with page.expect_response("**/api/ask*") as answered:
        await press(page, "Send")
    assert "No listed agent" in await (await answered.value).text()
    assert (await api.rooms()).rooms == []
