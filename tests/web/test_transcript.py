"""The transcript shows all that was written, and keeps the person's place."""

import asyncio

import pytest

from tests.support.rooms import gather_in
from tests.support.storage import begin_gap, snapshot
from tests.web.browser import SPILLS, go, press

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("program", ["chromium", "firefox-esr"])]

CODE_LIKE = "__init__.py 2*3*4 *.pyc and *.log\nC:\\Users\\_me\\.x &#x202e;\n- old\n+ new\n    10. deep"
RECORD_COPIES = "navigator.clipboard.writeText = async (text) => { window.copied = text; }; 0"


async def long_room(hub, entries=150):
    room, a = await gather_in(hub, "a", kind="topic")
    await asyncio.gather(*(a.send(room, "line\nline") for _ in range(entries)))
    return room, a


async def test_code_like_text_is_whole_and_its_source_can_be_copied(hub, visit):
    room, a = await gather_in(hub, "a", kind="topic")
    source = "**Bold** `code` \u202e"
    for body in (CODE_LIKE, source, "w" * 100_000):
        await a.send(room, body)
    await a.signal(room, "pause", text="until \u202enoon")
    page = await visit(hub, f"#/room/{room}")
    assert await page.locator("[data-seq='1'] .markdown").inner_text() == CODE_LIKE
    await expect(page.locator(".entry.event")).to_contain_text("until \\u202enoon")
    assert await page.locator("[data-seq='3'] pre").evaluate("(pre) => pre.scrollWidth <= pre.clientWidth")
    assert not await page.evaluate(SPILLS)
    await page.evaluate(RECORD_COPIES)
    await press(page, "Source of entry 2")
    await expect(page.locator(".source")).to_have_text("**Bold** `code` \\u202e")
    await press(page.get_by_role("dialog"), "Copy")
    assert await page.evaluate("copied") == source


async def test_a_long_entry_says_that_there_is_more_and_a_hit_in_it_is_marked_and_in_view(hub, visit):
    room, a = await gather_in(hub, "a", kind="topic")
    await a.send(room, "\n".join(f"{n}. do step {n}" for n in range(1, 41)))
    await a.send(room, "the filler\n" * 200 + "the needle\n" + "the filler\n" * 200)
    page = await visit(hub, f"#/room/{room}")
    last_step = page.get_by_text("40. do step 40")
    await press(page, "Show all 40 lines")
    await last_step.scroll_into_view_if_needed()
    await expect(last_step).to_be_in_viewport(ratio=0.9)
    await go(page, "#/search?query=the+needle")
    await page.locator(".hit").click()
    await expect(page.locator(".target mark", has_text="needle")).to_be_in_viewport()


async def test_emptying_the_box_does_not_stop_the_following(hub, visit):
    room, a = await long_room(hub, 40)
    page = await visit(hub, f"#/room/{room}")
    await expect(page.locator("[data-seq='40']")).to_be_in_viewport()
    await page.get_by_placeholder("Write to the room").click()
    for key in ("a", "Enter", "b", "Backspace", "Backspace", "Backspace"):
        await page.keyboard.press(key, delay=30)
    for n in range(3):
        await a.send(room, f"after {n}\n\n\nmore")
        await expect(page.get_by_text(f"after {n}")).to_be_in_viewport()


async def test_the_start_is_one_press_away_and_back_returns_to_the_place(hub, visit):
    room, _ = await long_room(hub)
    page = await visit(hub, f"#/room/{room}")
    await page.get_by_role("link", name="First entry").click()
    await expect(page.locator("[data-seq='1']")).to_be_in_viewport()
    await page.keyboard.press("End")
    await expect(page.locator("[data-seq='150']")).to_be_in_viewport()
    await page.keyboard.press("Home")
    await expect(page.locator("[data-seq='1']")).to_be_in_viewport()

    await go(page, f"#/room/{room}/70")
    await expect(page.locator(".target")).to_have_attribute("data-seq", "70")
    entry = page.locator("[data-seq='78']")
    await entry.evaluate("(entry) => entry.scrollIntoView()")
    place = (await entry.bounding_box())["y"]
    await go(page, "#/rooms")
    await page.wait_for_selector(".room-row")
    for come_back in (page.go_back, page.reload):
        await come_back()
        await expect(entry).to_be_in_viewport()
        assert (await entry.bounding_box())["y"] == pytest.approx(place, abs=2)


async def test_a_link_to_a_missing_entry_says_so_and_marks_none(hub, visit):
    room, _ = await long_room(hub, 3)
    page = await visit(hub, f"#/room/{room}/99")
    await expect(page.get_by_text("This room has no entry 99.")).to_be_visible()
    await expect(page.locator(".entry")).to_have_count(3)
    await expect(page.locator(".target")).to_have_count(0)


async def test_an_open_tab_and_a_fresh_one_show_a_restored_room_and_count_no_gap(hub, visit):
    room, a = await long_room(hub, 60)
    put_back = await snapshot(hub)
    await a.send(room, "undone")
    page = await visit(hub, f"#/room/{room}")
    await expect(page.get_by_text("undone")).to_be_in_viewport()
    await put_back()
    await expect(page.get_by_text("undone")).to_have_count(0)
    first = (await a.send(room, "after the gap", reply_to=60)).seq
    await expect(page.locator(f"[data-seq='60'] + [data-seq='{first}']")).to_be_in_viewport()

    await go(page, "#/rooms")
    await page.wait_for_selector(".room-row")
    await asyncio.gather(*(a.send(room, "line\nline") for _ in range(59)))
    await expect(page.locator(".room-row")).to_contain_text("59 new")
    await expect(page.locator(".room-row")).to_contain_text("120 entries")

    fresh = await visit(hub, f"#/room/{room}/61", viewport={"width": 390, "height": 800})
    await expect(fresh.get_by_text("This room has no entry 61.")).to_be_visible()
    await expect(fresh.locator(f"[data-seq='{first + 59}']")).to_be_in_viewport()
    await go(fresh, f"#/room/{room}/{first}")
    await expect(fresh.locator("[data-seq='60'] + .target")).to_be_in_viewport()
    assert not await fresh.evaluate(SPILLS)


async def test_a_topic_that_starts_above_a_gap_has_a_first_entry(hub, visit):
    await begin_gap(hub)
    room, a = await long_room(hub, 100)
    first = (await a.recap(room, limit=1)).entries[0].seq
    page = await visit(hub, f"#/room/{room}")
    await page.get_by_role("link", name="First entry").click()
    await expect(page.locator(f".target[data-seq='{first}']")).to_be_in_viewport()
    await page.keyboard.press("End")
    await expect(page.locator(f"[data-seq='{first + 99}']")).to_be_in_viewport()
    await page.keyboard.press("Home")
    await expect(page.locator(f"[data-seq='{first}']")).to_be_in_viewport()
