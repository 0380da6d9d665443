"""The console's search finishes by itself."""

import pytest

from natsbus.coordinator.search.index_process import IndexProcess
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.search import Found
from natsbus.search.semantic import LOADING
from tests.support.rooms import gather_in

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect


@pytest.mark.slow
async def test_it_asks_again_until_the_answer_is_whole(hub, visit, monkeypatch):
    room, a = await gather_in(hub, "a")
    await a.send(room, "a needle")
    page = await visit(hub, "#/search")
    setbacks = {
        "The index is away": BusError("unavailable", "The index is away.", "Wait."),
        "Nothing found so far": Found([], "words", partial=True),
        LOADING: Found([], "words", fell_back=LOADING),
    }

    async def unready(*_):
        if isinstance(setback, BusError):
            raise setback
        return setback

    monkeypatch.setattr(IndexProcess, "ask", unready)
    setback = setbacks["The index is away"]
    await page.get_by_label("Search for").fill("needle")
    for sign in setbacks:
        setback = setbacks[sign]
        await expect(page.locator("main")).to_contain_text(sign)
    monkeypatch.undo()
    await expect(page.locator(".hit mark")).to_have_text("needle")
    await expect(page.get_by_text("1 hit.", exact=True)).to_be_visible()
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await expect(page.locator(".entry.target")).to_contain_text("a needle")
