"""Attached files in the console."""

import base64

import pytest

from tests.support.rooms import gather_in
from tests.web.browser import SPILLS, press, start_console
from tests.web.test_server import Console

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
PAGE = b"<svg xmlns='http://www.w3.org/2000/svg'><script>window.pwn = 1</script></svg>"


def written(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in files]


async def test_the_page_can_name_no_path_and_no_file_is_served_as_a_page(hub, tmp_path):
    room, a = await gather_in(hub, "a")
    paths = written(tmp_path, {"a.svg": PAGE, "b.html": PAGE, "c.js": PAGE, "d.PNG": PAGE, "empty": b""})
    console = Console((await start_console(hub))[1]["url"])
    for files in ([str(paths[0])], str(paths[0])):
        assert (await console.call("say", room=room, body="x", files=files))["error"]["code"] == "invalid"
    assert (await console.call("fetch", room=room, seq=1))["error"]["code"] == "invalid"

    await a.send(room, "Files", files=paths)
    query = f"room={room}&seq=1&{console.url.query}"
    for number, path in enumerate(paths):
        status, headers, text = await console.fetch(f"/file/{number}?{query}")
        assert (status, text, headers["x-content-type-options"]) == (200, path.read_text(), "nosniff")
        assert headers["content-type"] == ("image/png" if number == 3 else "application/octet-stream")
        assert headers["content-disposition"].startswith("inline" if number == 3 else "attachment")
    assert (await console.fetch(f"/file/5?{query}")).status == 400
    assert (await console.fetch(f"/file/0?room={room}&seq=1")).status == 401


@pytest.mark.slow
@pytest.mark.parametrize("program", ["chromium", "firefox-esr"])
async def test_files_are_part_of_a_draft_and_arrive_whole(hub, visit, tmp_path):
    from playwright.async_api import expect

    room, a = await gather_in(hub, "a")
    files = {"shot.gif": PIXEL, "dump.bin": bytes(range(256)) * 12_000, "wrong.txt": b"no"}
    page = await visit(hub, f"#/room/{room}")
    await page.locator("input[type=file]").set_input_files(written(tmp_path, files))
    await press(page, "Remove wrong.txt")
    await expect(page.locator(".file[aria-busy=true]")).to_have_count(0)
    await page.reload()
    await expect(page.locator(".composer .file")).to_contain_text(["shot.gif", "dump.bin"])
    await press(page, "Post")
    await expect(page.locator(".entry img")).to_have_js_property("naturalWidth", 1)
    await expect(page.locator(".composer .file")).to_have_count(0)
    assert not await page.evaluate(SPILLS)
    fetched = await a.fetch(room, 1, into=tmp_path / "got")
    assert [(tmp_path / "got" / file.name).read_bytes() for file in fetched.files] == [*files.values()][:2]
    link = await page.get_by_role("link", name="dump.bin").evaluate("(link) => link.href")
    assert await (await page.request.get(link)).body() == files["dump.bin"]
