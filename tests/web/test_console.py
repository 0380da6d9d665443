"""The person steps in through real Chromium while scripted agents run."""

import asyncio
import re

import pytest

from tests.support.rooms import gather_in, member
from tests.support.sites import linked_sites
from tests.support.waiting import until
from tests.web.browser import confirm, press
from tests.web.hostile import HOSTILE

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect
pytestmark = pytest.mark.slow

WITHHOLD_PAUSED = """
const plainFetch = fetch;
window.fetch = async (url, request) => {
    const response = await plainFetch(url, request);
    return JSON.parse(request.body).type === "pause" ? new Promise(() => {}) : response;
};
"""


async def test_the_person_answers_gives_a_task_and_forces_a_close(hub, visit):
    chat, backend, frontend = await gather_in(hub, "backend", "frontend")
    team = (await backend.open("Checkout", "pair")).room

    async def ask_until_closed():
        await backend.signal(chat, "waiting_user", text="Keep the **old** API?")
        answer = await backend.wait(chat, timeout=200)
        sent = await backend.send(chat, f"Understood: {answer.entries[0].body}", answer.seen)
        return answer.entries[0], (await backend.wait(chat, sent.seen, 200)).status

    async def build():
        builder = backend.named("builder")
        task = (await builder.next_task(team, "builder", 200)).task
        await builder.handoff(team, "builder", f"Done: {task.body} Ship it?", "user")
        return (await builder.next_task(team, "builder", 200)).task.body

    page = await visit(hub)
    await expect(page.get_by_text("Nothing needs you")).to_be_visible()
    asking, building = asyncio.create_task(ask_until_closed()), asyncio.create_task(build())

    await expect(page.locator(".need .markdown strong")).to_have_text("old")
    await expect(page).to_have_title("(1) Needs you · natsbus")
    await page.get_by_placeholder("Answer backend").press_sequentially("Keep it.")
    await press(page, "Answer")
    await expect(page).to_have_title("Needs you · natsbus")

    await page.get_by_role("link", name="Checkout").click()
    await page.get_by_role("link", name="Board", exact=True).click()
    await page.get_by_placeholder("What should the team do?").fill("Add guest checkout.")
    await press(page, "Give task")
    await expect(page.locator(".chain > li")).to_contain_text(["Add guest checkout.", "Ship it?"])
    await page.get_by_placeholder("Reply to builder").fill("Ship it.")
    await press(page, "Reply")
    assert await building == "Ship it."

    await page.get_by_role("link", name="plan").click()
    await expect(page.locator(".entry.person .markdown")).to_have_text("Keep it.")
    await expect(page.locator(".entry.agent .markdown")).to_have_text("Understood: Keep it.")
    await press(page, "Force close")
    await confirm(page, "Force close")
    await expect(page.get_by_text("This room is closed.").first).to_be_visible()
    answer, ending = await asking
    assert (answer.person, answer.reply_to, ending) == (True, 1, "closed")
    assert (await member(frontend, chat, "frontend")).seen == 0


async def test_hostile_markdown_stays_text(hub, visit):
    name, subject = "<img src=x onerror=pwn=1>", "<b onmouseover=pwn=1>pwn"
    room, agent = await gather_in(hub, name, subject=subject, kind="topic")
    for body in HOSTILE:
        await agent.send(room, body, type="<i>pwn", human=True)
    await agent.signal(room, "waiting_user", text="\n\n".join(HOSTILE))
    page = await visit(hub, "#/rooms")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    home = page.url.partition("#")[0]

    for address, sign in [
        ("#/", ".need"),
        ("#/search?query=pwn", ".hit"),
        (f"#/room/{room}", ".entry.asking"),
    ]:
        await page.goto(home + address)
        await page.wait_for_selector(sign)
        await expect(page.locator("main")).to_contain_text(HOSTILE[0])
        await expect(page.locator("main")).to_contain_text(name)
        assert not await page.locator(
            "main :is(script, img, iframe, style, b, i, [onerror], .person)"
        ).count()
        assert await page.evaluate("window.pwn") is None
    links = await page.locator(".markdown a").evaluate_all("links => links.map((a) => [a.host, a.rel])")
    assert {tuple(link) for link in links} == {("remote.invalid", "noopener noreferrer")}
    assert await page.locator(".entry.relayed").count() == len(HOSTILE)
    assert all(url.startswith(home.partition("?")[0]) for url in requested)


async def test_each_other_need_is_answered_in_place(hubs, visit):
    hub = await hubs(stale_after=3)
    capped, a = await gather_in(hub, "a", subject="capped", hard_cap=1)
    chatty, _ = await gather_in(hub, "a", subject="chatty", soft_cap=2)
    stuck, _ = await gather_in(hub, "a", subject="stuck")
    paused, _, _ = await gather_in(hub, "a", "gone", subject="paused")
    team, builder = (await a.open("team", "pair")).room, a.named("builder")
    await a.send(capped, "the only one")
    await a.send(chatty, "on and on")
    await a.vote(stuck, "extend")
    await a.send(paused, "mail for the one that has gone", to="gone")
    await a.signal(paused, "pause", text="lunch")
    await a.task(team, "do it")
    await builder.next_task(team, "builder")
    await builder.handoff(team, "builder", "done", "user")
    await builder.leave(team)

    async def listen(room):
        seen = None
        while True:
            seen = (await a.wait(room, seen)).seen

    for room in (capped, chatty, stuck, paused):
        hub.stack.callback(asyncio.create_task(listen(room)).cancel)
    page = await visit(hub)
    await expect(page.locator(".need")).to_have_count(6)
    presses = [
        ("handed", "Accept"),
        ("cap_reached", "Extend by 20"),
        ("soft_cap", "Let them go on"),
        ("ballot", "Extend by 20"),
        ("paused", "Wake"),
    ]
    for kind, label in presses:
        await press(page.locator(f".need.{kind}"), label)
        await expect(page.locator(f".need.{kind}")).to_have_count(0)
    await press(page, "Prune")
    await confirm(page, "Prune")
    await expect(page.get_by_text("Nothing needs you")).to_be_visible()
    first, second, third = [await a.status(room) for room in (capped, stuck, paused)]
    assert (first.hard_cap, second.hard_cap, third.state) == (21, 40, "open")
    assert [row.name for row in third.members] == ["a"]


async def test_a_team_is_opened_and_run_by_keyboard_and_buttons(hub, visit):
    page = await visit(hub, permissions=["clipboard-read", "clipboard-write"])
    await page.wait_for_selector("text=natsbus demo")
    await page.keyboard.press("o")
    await expect(page.get_by_label("Subject")).to_be_focused()
    await page.keyboard.type("Guest checkout")
    for key in ("Tab", "ArrowRight", "ArrowRight", "Enter"):
        await page.keyboard.press(key)
    await press(page.locator(".role").first, "Copy prompt")
    await expect(page.locator(".toast")).to_contain_text("Copied")
    assert "You are the builder" in await page.evaluate("navigator.clipboard.readText()")

    builder = hub.bus("builder")
    (team,) = [row.room for row in (await builder.rooms()).rooms]
    await page.get_by_role("link", name="Backlog").click()
    await page.get_by_placeholder("Something for later").fill("Label the coupon field")
    await press(page, "Add")
    await press(page, "Promote")
    assert (await builder.next_task(team, "builder")).task.body == "Label the coupon field"
    await page.get_by_role("link", name="Claims").click()
    await builder.claim(team, ["src/coupon/**"])
    await expect(page.locator("table.rows")).to_contain_text("src/coupon/**")

    await page.get_by_role("link", name="Transcript").click()
    await press(page, "Reply to entry 1")
    await page.get_by_label("Recipient").select_option("builder")
    await page.get_by_placeholder("Write to the room").fill("ghp_" + "a" * 36)
    await press(page, "Post")
    await confirm(page, "Post it anyway")
    delivery = await builder.wait(team)
    assert [(entry.to, entry.reply_to) for entry in delivery.entries] == [("builder", 1)]
    await expect(page.locator(".member")).to_contain_text("1 unread")
    await builder.ack(team, delivery.seen)
    await expect(page.locator("[data-seq='2'] .readers")).to_have_text("builder read to here")

    async with page.expect_download() as download:
        await page.get_by_role("link", name="Markdown").click()
    assert "> Label the coupon field" in (await (await download.value).path()).read_text()
    await press(page, "Pause")
    await press(page.locator(".room-head"), "Wake")
    await press(page, "Complete")
    await confirm(page, "Complete")
    await expect(page.get_by_text("This room is closed.")).to_be_visible()
    notices = [entry.type for entry in (await builder.recap(team)).entries if entry.kind == "notice"]
    assert notices == ["paused", "woken", "closed"]


SEQS = "[...document.querySelectorAll('.entry')].map((entry) => Number(entry.dataset.seq))"
TO_THE_TOP = """() => {
    const scroller = document.querySelector(".scroller"), entry = document.querySelector(".entry");
    scroller.scrollTop = 0;
    return [Number(entry.dataset.seq), entry.getBoundingClientRect().top];
}"""


async def test_a_long_room_scrolls_back_with_no_gap_or_jump_and_search_leads_into_it(hub, visit):
    room, a = await gather_in(hub, "a", kind="topic")
    await a.send(room, "😀 see src/auth/token.py")
    for _ in range(6):
        await asyncio.gather(*(a.send(room, "line\n" * (1 + n % 4)) for n in range(100)))
    await a.send(room, "the last", reply_to=1)
    page = await visit(hub, f"#/room/{room}")
    await expect(page.get_by_text("the last")).to_be_in_viewport()
    assert len(await page.evaluate(SEQS)) <= 120

    while (place := await page.evaluate(TO_THE_TOP))[0] > 1:
        await page.wait_for_selector(f"[data-seq='{place[0] - 1}']")
        assert (await page.locator(f"[data-seq='{place[0]}']").bounding_box())["y"] == pytest.approx(
            place[1], abs=1
        )
        seqs = await page.evaluate(SEQS)
        assert seqs == list(range(seqs[0], seqs[-1] + 1)) and len(seqs) <= 240
    await a.send(room, "meanwhile")
    await expect(page.locator(".figure strong")).to_have_text("603")
    await expect(page.locator("[data-seq='1']")).to_be_in_viewport()
    await press(page, "Latest")
    await expect(page.get_by_text("meanwhile")).to_be_in_viewport()
    await asyncio.gather(*(a.send(room, "burst") for _ in range(100)))
    await expect(page.locator("[data-seq='703']")).to_be_in_viewport()

    await page.keyboard.press("/")
    await page.get_by_label("Search for").fill("auth/token.py")
    await expect(page.locator(".hit mark")).to_have_text("auth/token.py")
    await page.locator(".hit").click()
    await expect(page.locator(".target")).to_contain_text("src/auth/token.py")
    await page.goto(page.url.rpartition("/")[0] + "/602")
    await page.locator(".reply-link").click()
    await expect(page.locator(".target[data-seq='1']")).to_be_in_viewport()


async def test_a_press_is_not_lost_to_the_late_answer_of_the_one_before(hub, visit):
    room, _ = await gather_in(hub, "a")
    page = await visit(hub, f"#/room/{room}", script=WITHHOLD_PAUSED)
    await press(page, "Pause")
    await press(page.locator(".room-head"), "Wake")
    await expect(page.locator(".entry.event")).to_contain_text(["paused the room", "woke the room"])


async def test_it_says_when_it_is_cut_off_and_comes_back_by_itself(hub, visit):
    room, a = await gather_in(hub, "a")
    await a.send(room, "before")
    page = await visit(hub, f"#/room/{room}")
    await page.wait_for_selector(".entry")
    await hub.stop_coordinator()
    await expect(page.locator("#outage")).to_contain_text("no coordinator is serving")
    await expect(page).to_have_title(re.compile("Cut off"))
    await hub.start_coordinator()
    await expect(page.locator("#outage")).to_be_hidden()
    await page.context.set_offline(True)
    await expect(page.locator("#outage")).to_contain_text("server does not answer")
    await a.send(room, "after")
    await page.context.set_offline(False)
    await expect(page.locator(".entry .markdown")).to_have_text(["before", "after"])
    await a.delete(room)
    await expect(page.get_by_text("There is no such room")).to_be_visible()


async def test_on_a_machine_of_agents_there_is_nothing_to_press(hub, machines, visit):
    room, a = await gather_in(hub, "a")
    await a.signal(room, "waiting_user", text="Well?")
    await a.signal(room, "pause")
    page = await visit(hub.admit(machines("laptop")))
    await expect(page.locator(".need")).to_have_count(2)
    assert not await page.locator(".need :is(button, textarea)").count()
    await page.get_by_role("link", name="plan").first.click()
    await expect(page.locator(".foot-note")).to_contain_text("Read-only")
    await page.wait_for_selector(".entry")
    assert not await page.locator("main :is(button:not(.room-id, [title^=Source]), textarea)").count()


async def test_many_tabs_in_the_background_all_get_the_news(hub, visit):
    room, a = await gather_in(hub, "a")
    page = await visit(hub, script="Object.defineProperty(document, 'hidden', { value: true })")
    tabs = [page, *[await page.context.new_page() for _ in range(7)]]
    for tab in tabs[1:]:
        await tab.goto(page.url)
    await until(lambda: page.evaluate("async () => (await navigator.locks.query()).pending.length === 7"))
    await a.signal(room, "waiting_user", text="Well?")
    for tab in tabs:
        await expect(tab).to_have_title(re.compile(r"^\(1\)"))


async def test_a_linked_site_shows_only_what_it_shares_and_is_read_only(machines, visit):
    home, lab, _ = await linked_sites(machines)
    (room, a), _ = await gather_in(home, "a"), await gather_in(home, "a", subject="private")
    await a.share(room, "lab")
    page = await visit(lab, "#/network")
    await page.get_by_role("link", name="Link up").click()
    await expect(page.locator(".recent .place")).to_have_text(["plan"])
    await page.get_by_role("link", name="plan").click()
    await a.say(room, "from their person")
    await expect(page.locator(".entry.person header strong")).to_have_text(re.compile(r"\w+@home"))
    await expect(page.locator(".foot-note")).to_contain_text("Read-only")
    await page.keyboard.press("m")
    await expect(page.locator("table.rows")).to_contain_text("a@home")
