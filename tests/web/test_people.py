"""On a shared site, each person sees what is theirs and acts as themselves."""

import pytest

from tests.support.agents import listed
from tests.support.rooms import gather_in
from tests.support.sites import enrolled
from tests.web.browser import go, look, press

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect
pytestmark = pytest.mark.slow


async def test_a_colleague_has_her_own_needs_name_and_buttons(hubs, machines, visit):
    hub = await hubs(person="olga")
    laptop = hub.admit(machines("laptop"), person="alice")
    shared, backend = await gather_in(hub, "backend", subject="shared")
    team = (await backend.open("Olga's team", "pair")).room
    frontend = await listed(laptop, "frontend")
    await listed(hub, "api")
    await frontend.join(shared)
    await backend.signal(shared, "waiting_user", text="Which port?")
    await frontend.signal(shared, "waiting_user", text="Which colour?")
    await backend.task(team, "Olga's task")
    await frontend.task(team, "Alice's task")
    page = await visit(laptop)
    await expect(page.locator(".need h2")).to_have_text(["frontend asks you"])
    await page.get_by_placeholder("Answer frontend").fill("Blue, a note")
    await press(page, "Answer")
    await expect(page.get_by_text("Nothing needs you")).to_be_visible()
    await backend.say(shared, "8080, a note", reply_to=1)

    await go(page, f"#/room/{shared}")
    await expect(page.locator(".entry.person header strong")).to_have_text(["You", "olga"])
    await expect(page.locator(".entry.asking .badge")).to_have_text(["Asks its user", "Asks you"])
    redactable = await page.get_by_title("Redact").evaluate_all("all => all.map((each) => each.title)")
    assert redactable == ["Redact entry 2", "Redact entry 3"]
    await expect(page.get_by_role("button", name="Pause")).to_be_visible()
    await go(page, f"#/room/{team}/board")
    await expect(page.locator(".task")).to_contain_text(["From you", "From olga"])
    await expect(page.locator(".task:has(button)")).to_contain_text(["Alice's task"])
    await expect(page.locator(".room-head .button")).to_have_text(["Search"])
    await expect(page.locator(".task:has(button)")).to_have_count(1)
    await go(page, "#/agents")
    await expect(page.locator(".agent-row:has-text('api') .badge")).to_have_text("olga’s")
    await expect(page.locator(".agent-row:has-text('frontend') .badge")).to_have_text("Yours")
    for sender, body in [("You", "Blue"), ("olga", "8080")]:
        await go(page, f"#/search?query=note&sender={sender}")
        await expect(page.locator(".hit:only-child")).to_contain_text(body)


async def test_a_guest_and_a_token_are_shown_as_such_and_a_guest_is_asked_nothing(hubs, machines, visit):
    hub = await hubs(person="olga")
    room, a = await gather_in(hub, "a", subject="ci-health", kind="topic")
    await hub.cli("token", "ci", "--room", room)
    guest = await enrolled(hub, machines("visitor"), rooms=[room])
    await a.say(room, "From the owner")
    await a.signal(room, "waiting_user", text="Well?")
    for command in ("machines", "needs"):
        assert "ci-health" in (await hub.run(command)).out
    page = await visit(hub, "#/network")
    await expect(page.locator(".owned > h3")).to_have_text(["olgaYou", "visitor"])
    for name, mark in [("ci", "Token"), ("visitor", "Guest")]:
        tile = page.locator(f".owned .tile:has(h3:text('{name}'))")
        await expect(tile.locator(".badge")).to_have_text(mark)
        await expect(tile.get_by_role("link")).to_have_text("ci-health")
    await expect(page.locator(".tile", has_text="Token")).to_contain_text("Expires")

    page = await visit(guest, f"#/room/{room}")
    await expect(page.locator(".entry.person header strong")).to_have_text("olga")
    await expect(page.locator(".foot-note")).to_contain_text("a guest")
    await go(page, "#/")
    await expect(page).to_have_title("Needs you · natsbus")
    await expect(page.locator("main")).to_contain_text("a guest takes part through its agents")


async def test_a_held_ask_is_read_whole_and_decided_and_allowing_is_stopped(hubs, machines, visit, tmp_path):
    hub = await hubs(person="olga")
    laptop = hub.admit(machines("laptop"), person="alice")
    api = await listed(hub, "api")
    await listed(laptop, "api")  # her own of that name must get nothing
    hers, page = await visit(laptop, "#/agents"), await visit(hub)

    async def ask(text):
        await go(hers, "#/agents?to=olga/api")
        await hers.get_by_placeholder("Write to olga/api").fill(text)
        await press(hers, "Send")
        await hers.wait_for_selector(".entry")

    async def delivered():
        (room,) = (await api.rooms()).rooms
        return [entry.body[:5] for entry in (await api.recap(room.room)).entries if entry.kind == "message"]

    await ask("First, <b>read</b> this.\n" + "And so on.\n" * 700 + "The catch.")
    await expect(hers.locator(".entry .badge")).to_contain_text(["Held"])
    await expect(page.locator(".need.held h2")).to_have_text("alice asks api")
    await expect(page.locator(".need .meta")).to_contain_text("alice and api")
    await expect(page.locator(".need > .buttons button")).to_have_text(["Read all of it", "Decline"])
    await press(page, "Read all of it")
    await expect(page.get_by_role("dialog")).to_contain_text("The catch.")
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("button", name="Allow once")).to_be_visible()
    await press(page, "Decline")
    await expect(page.locator(".need")).to_have_count(0)
    for text, label in [("Twice", "Allow once"), ("Third", "Always")]:
        await ask(text)
        await expect(page.locator(".need.held")).to_contain_text(text)
        await look(page, {"held": ("#/", ".need.held")}, tmp_path)
        await press(page, label)
        await expect(page.locator(".need.held")).to_have_count(0)
    await ask("Forth")
    assert await delivered() == ["Twice", "Third", "Forth"]
    await look(page, {"allowed": ("#/agents", ".allowances"), "people": ("#/network", ".owned h3")}, tmp_path)
    await go(page, "#/agents")
    await press(page, "Stop allowing alice")
    await expect(page.locator(".allowances")).to_have_count(0)
    await ask("Fifth")
    await expect(page).to_have_title("(1) Agents · natsbus")
