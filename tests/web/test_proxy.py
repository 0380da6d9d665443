"""The console on a phone, behind nginx ending TLS."""

import json
import shutil
import socket
from asyncio.subprocess import DEVNULL
from contextlib import suppress

import pytest

from natsbus.transport.http_server import proxy_origin
from tests.support.rooms import gather_in, refused
from tests.support.waiting import free_port, until
from tests.web.browser import SPILLS, press, start_console
from tests.web.test_server import Console

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
NAME = "desk.localhost"  # a browser resolves it to loopback, and the console takes it for any other name
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {keys}/server.pem;
        ssl_certificate_key {keys}/server.pem;
        location / {{ proxy_pass http://127.0.0.1:{console}; {host} }}
    }}
}}
"""


@pytest.mark.parametrize(
    ("given", "origin"),
    [
        (" HTTPS://Desk.Example:443/", "https://desk.example"),
        ("https://[fd00::1]:8443", "https://[fd00::1]:8443"),
    ],
)
def test_an_origin_is_read_as_a_browser_sends_it(given, origin):
    assert proxy_origin(given) == origin


@pytest.mark.parametrize(
    "given", ["", "desk", "http://desk", "https://desk/bus", "https://me@desk", "https://*"]
)
def test_what_is_no_https_origin_is_refused(given):
    with refused("invalid", "--origin"):
        proxy_origin(given)


async def test_an_origin_admits_that_one_and_keeps_every_guard(hub):
    room, _ = await gather_in(hub, "a")
    _, printed = await start_console(hub, "--port", 0, "--origin", "https://desk.example:8443")
    console = Console(printed["url"])
    assert printed["origin_url"] == f"https://desk.example:8443/?{console.url.query}"

    async def status(host, origin, key=console.url.query):
        body = json.dumps({"room": room})
        return (await console.fetch(f"/api/status?{key}", body, Host=host, Origin=origin)).status

    for host in ("desk.example:8443", "desk.example", console.url.netloc):
        assert await status(host, "https://desk.example:8443") == 200
        assert await status(host, "https://desk.example:8443", key="token=wrong") == 401
        for origin in ("https://desk.example", "http://desk.example:8443", "https://other.example", "null"):
            assert await status(host, origin) == 403
    assert await status("other.example", "https://desk.example:8443") == 403


@pytest.mark.slow
@pytest.mark.skipif(not NGINX, reason="needs nginx")
@pytest.mark.parametrize("host", ["", "proxy_set_header Host $host;"])
async def test_a_question_is_answered_from_a_phone_through_nginx(hub, visit, tmp_path, host):
    room, a = await gather_in(hub, "a")
    port, console = free_port(), free_port()
    _, printed = await start_console(hub, "--port", console, "--origin", f"https://{NAME}:{port}")
    file = tmp_path / "nginx.conf"
    file.write_text(CONFIGURATION.format(port=port, console=console, keys=hub.hub.keys, host=host))
    await hub.spawn(program=[NGINX, "-p", tmp_path, "-c", file, "-e", "error.log"], stdout=DEVNULL)

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    await until(listens)
    phone = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}
    page = await visit(hub, url=printed["origin_url"], ignore_https_errors=True, **phone)
    await page.wait_for_selector("text=Nothing needs you")
    await a.signal(room, "waiting_user", text="Ship it?")
    await page.get_by_placeholder("Answer a").fill("Yes.")
    assert not await page.evaluate(SPILLS)
    await press(page, "Answer")
    (answer,) = (await a.wait(room, timeout=60)).entries
    assert (answer.body, answer.person, answer.reply_to) == ("Yes.", True, 1)

    response = await page.goto(f"https://{NAME}:{port}/")
    assert response.status == 401
    assert "default-src 'none'" in response.headers["content-security-policy"]
