"""The console as a user starts it, and a browser to look at it with."""

import json
import shutil
from contextlib import asynccontextmanager

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SPILLS = """[...document.querySelectorAll("body, .scroll, .scroller, .details, .room-head, dialog")]
    .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.className || box.tagName)"""
SCREENS = {"wide": {"width": 1360, "height": 860}, "phone": {"width": 375, "height": 760}}
BRIGHTNESS = r"Number(getComputedStyle(document.body).backgroundColor.match(/\d+/))"


async def start_console(machine, *arguments):
    """Its process, and what it printed."""
    process = await machine.spawn("web", "--no-open", "--json", *(arguments or ("--port", 0)))
    line = await process.stdout.readline()
    assert line, (await process.stderr.read()).decode()
    return process, json.loads(line)


@asynccontextmanager
async def launched(program):
    """`program` is chromium or firefox-esr. Firefox is driven as it is installed, through WebDriver BiDi."""
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        path = shutil.which(program)
        if program == "chromium":
            browser = await playwright.chromium.launch(executable_path=path, args=FLAGS)
        else:
            browser = await playwright.firefox.launch(executable_path=path, channel="moz-firefox")
        try:
            yield browser
        finally:
            await browser.close()


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).click()


async def confirm(page, name):
    await press(page.get_by_role("dialog"), name)


async def go(page, address):
    await page.evaluate("(address) => location.assign(address)", address)


async def look(page, views, folder):
    """`views` gives each one's address, and something that it shows once it is whole."""
    for name, (address, sign) in views.items():
        await page.goto(page.url.partition("#")[0] + address)
        await page.wait_for_selector(sign, state="attached")
        for theme in ("light", "dark"):
            await page.emulate_media(color_scheme=theme)
            assert (await page.evaluate(BRIGHTNESS) > 128) == (theme == "light")
            for screen, size in SCREENS.items():
                await page.set_viewport_size(size)
                await page.screenshot(path=folder / f"{name}-{theme}-{screen}.png", animations="disabled")
                assert not await page.evaluate(SPILLS), (name, screen)
