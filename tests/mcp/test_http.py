"""MCP over HTTP, against the real server process."""

import asyncio
import json
import re
import shutil
import sys
from datetime import timedelta

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from msgspec.structs import replace

from natsbus.protocol.invitation import read_invitation
from natsbus.protocol.limits import REQUEST_BYTES
from tests.docs.pages import ROOT, blocks
from tests.support.agents import listed, until_state
from tests.support.hosted import converses, routes_to, serve_http
from tests.support.rooms import bodies
from tests.support.waiting import free_port, until

TYPESCRIPT = ROOT / "tests/typescript"


class Hosted:
    def __init__(self, http, url, token):
        self.http, self.url, self.token = http, url, token

    def post(self, body, **headers):
        given = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        if self.token:
            given["Authorization"] = f"Bearer {self.token}"
        return self.http.post(self.url, content=body, headers=given | headers)

    def request(self, method="tools/list", headers=(), **params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        return self.post(body, **dict(headers))

    async def status(self, **headers):
        return (await self.request(headers=headers)).status_code

    async def call(self, tool, **arguments):
        reply = (await self.request("tools/call", name=tool, arguments=arguments)).json()
        return json.loads(reply["result"]["content"][0]["text"])


@pytest.fixture
async def client(hub):
    """`client(token)` talks to one server, which runs on the hub."""
    address = f"127.0.0.1:{free_port()}"
    url = await serve_http(hub, "--origin", "https://bus.example:8443", address=address)
    assert url == "https://bus.example:8443/mcp"
    async with httpx2.AsyncClient(timeout=60, trust_env=False) as http:
        yield lambda token: Hosted(http, f"http://{address}/mcp", token)


async def token(hub, name, **options):
    return (await hub.bus().token(name, **options)).token


async def test_two_tokens_are_two_agents_with_their_own_answers_and_no_way_to_the_servers_files(hub, client):
    backend = await listed(hub, "backend")
    one, two = [client(await token(hub, name)) for name in ("one", "two")]
    asks = [
        asyncio.create_task(each.call("ask", to="backend", body=body))
        for each, body in ((one, "1"), (two, "2"))
    ]
    (hub.cwd / "long.txt").write_text("é" * 20_000)
    (hub.cwd / "picture.png").write_bytes(b"\x89PNG\xff")
    for _ in asks:
        asked = await backend.wait()
        files = [str(hub.cwd / name) for name in ("long.txt", "picture.png")]
        sent = await backend.send(asked.room, f"for {asked.entries[0].sender}", seen=asked.seen, files=files)
    first, second = await asyncio.gather(*asks)
    assert (bodies(first), bodies(second)) == (["for one"], ["for two"])
    assert (await one.call("recap", room=second["room"]))["error"]["code"] == "room_not_found"
    assert second["room"] not in str(await one.call("status", **{"as": "two"}))
    await until_state(backend, "one", "unreachable")

    fetched = await one.call("fetch", room=first["room"], seq=sent.seq)
    assert [file.get("text") for file in fetched["files"]] == ["é" * 20_000, None]
    refusal = await one.call("send", room=first["room"], body="x", files=[str(hub.cwd / "long.txt")])
    assert "no argument 'files'" in refusal["error"]["message"] and not (hub.home / "files").exists()
    tools = (await one.request()).json()["result"]["tools"]
    assert "ask" in (names := {tool["name"] for tool in tools}) and not names & {"packet", "ready"}
    arguments = {name for tool in tools for name in tool["inputSchema"]["properties"]}
    assert not [name for name in arguments if re.search("file|path|root|folder|dir|into|secret", name)]

    leaving = asyncio.create_task(two.call("wait", room=second["room"], seen=second["seen"]))
    await until_state(backend, "two", "waiting")
    leaving.cancel()
    await backend.ask("two", "Still there?", timeout=0)
    assert bodies(await two.call("wait"))[-1] == "Still there?"

    await listed(hub, "web")
    for to in ("backend,web", ["backend", "web"]):
        several = await one.call("ask", to=to, body="Both?", timeout=0)
        assert [row["to"] for row in several["answers"]] == ["backend", "web"]

    for mode in ("legacy", "2026-07-28"):
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {one.token}"}, trust_env=False)
        async with http, mcp.Client(streamable_http_client(one.url, http_client=http), mode=mode) as official:
            assert json.loads((await official.call_tool("status", {})).content[0].text)["name"] == "one"


async def test_each_bad_request_gets_its_status_and_no_token_is_logged(hub, hubs, client):
    good, brief = await token(hub, "good"), await token(hub, "brief", ttl=timedelta(seconds=3))
    assert await client(brief).status() == 200
    read = read_invitation(good, "token")
    foreign = read_invitation(await token(await hubs("lab"), "good"), "token")
    wrong = [
        "",
        "secret",
        good[:-20],
        foreign.line("token"),
        replace(foreign, site=read.site).line("token"),
        replace(read, name="hub").line("token"),
        *(replace(read, seed=seed).line("token") for seed in ("none", "SUA" + "A" * 55)),
    ]
    assert await client(good).status() == 200
    assert await asyncio.gather(*(client(each).status() for each in wrong)) == [401] * len(wrong)
    assert (await client("").request()).headers["www-authenticate"].startswith("Bearer")
    assert await client(replace(read, urls=("tls://127.0.0.1:1",), ca="").line("token")).status() == 200

    for host in ("bus.example", "bus.example:8443"):
        assert await client(good).status(Host=host, Origin="https://bus.example:8443") == 200
    assert await client(good).status(Host="other.example") == 421
    for given in (good, ""):
        assert await client(given).status(Origin="https://other.example") == 403
    listing = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert (await client(good).post(listing.ljust(REQUEST_BYTES))).status_code == 200
    assert (await client(good).post(listing.ljust(REQUEST_BYTES + 1))).status_code == 413

    async def is_refused(given):
        return await client(given).status() == 401

    await hub.bus().revoke("good")
    await until(lambda: is_refused(good))
    await until(lambda: is_refused(brief))
    for file in filter(lambda file: file.is_file(), hub.home.rglob("*")):
        assert not any(secret.encode() in file.read_bytes() for secret in (good[20:60], read.seed))


@pytest.mark.slow
async def test_a_hub_that_is_down_is_no_bad_token_and_wrong_options_are_refused(machine):
    good = (await machine.cli("token", "good"))["token"]
    async with httpx2.AsyncClient(trust_env=False) as http:
        hosted = Hosted(http, await serve_http(machine), good)
        assert await hosted.status() == 200
        await machine.cli("down")
        assert await hosted.status() == 503
        await machine.cli("up")
        assert (await hosted.call("status"))["name"] == "good"
    taken = hosted.url.split("/")[2]
    for options, said in {
        ("--http", "0.0.0.0:14290"): "--origin",
        ("--http", "14290"): "HOST:PORT",
        ("--http", taken): "--http",
        ("--http", "127.0.0.1:0", "--dialect", "cbc"): "--dialect",
        ("--origin", "https://bus.example"): "--http",
    }.items():
        ran = await machine.run("mcp", *options)
        assert ran.status == 1 and said in ran.err


@pytest.mark.slow
@pytest.mark.parametrize("language", ["python", "js"])
async def test_an_official_client_asks_and_is_asked_directly_and_behind_nginx(hub, language):
    if language == "js" and not (shutil.which("node") and (TYPESCRIPT / "node_modules").exists()):
        pytest.skip("needs Node, and `npm install` in tests/typescript")
    runs = {"python": [sys.executable, "-c"], "js": ["node", "--input-type=module", "--eval"]}[language]
    program = [*runs, blocks("docs/http.md", language)[0]]
    for number, route in enumerate(await routes_to(hub)):
        await converses(hub, f"assistant-{number}", route, program, cwd=TYPESCRIPT)
