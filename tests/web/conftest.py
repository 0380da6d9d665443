import shutil
from contextlib import AsyncExitStack

import pytest

from tests.web.browser import launched, start_console

WIDE = {"width": 1360, "height": 860}
PATIENCE_MS = 120_000  # the search index yields to every other process, so on a busy machine it starts late


@pytest.fixture
def program():
    """A module whose tests should run in Firefox too overrides this."""
    return "chromium"


@pytest.fixture(scope="module")
async def browsers():
    """A module's tests share each browser, since starting one costs more than most tests do."""
    started = {}
    async with AsyncExitStack() as stack:

        async def browser(program):
            if program not in started:
                started[program] = await stack.enter_async_context(launched(program))
            return started[program]

        yield browser


@pytest.fixture
async def visit(browsers, program):
    """`await visit(machine, "#/rooms")` gives a page of its console. A script's error fails the test."""
    api = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra")
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    api.expect.set_options(timeout=PATIENCE_MS)
    faults, urls = [], {}

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:  # that is a refusal
            faults.append(message.text)

    async def open_page(machine, address="", script="", url="", **options):
        if not url and machine not in urls:
            urls[machine] = (await start_console(machine))[1]["url"]
        context = await browser.new_context(**{"viewport": WIDE} | options)  # which has its own storage
        contexts.push_async_callback(context.close)
        context.set_default_timeout(PATIENCE_MS)
        await context.add_init_script(script)
        context.on("weberror", lambda fault: faults.append(fault.error.stack))
        context.on("console", note)
        page = await context.new_page()
        await page.goto((url or urls[machine]) + address)
        return page

    browser = await browsers(program)
    async with AsyncExitStack() as contexts:
        yield open_page
    assert not faults
