"""The console's server, over plain HTTP."""

import asyncio
import json
import signal
import socket
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil

from tests.support.rooms import bodies, gather_in, is_, member
from tests.support.waiting import until
from tests.web.browser import start_console


class Answer(NamedTuple):
    status: int
    headers: dict
    text: str


class Console:
    def __init__(self, url):
        self.url = urlsplit(url)

    async def fetch(self, target, body=None, **headers):
        def ask():
            connection = HTTPConnection(self.url.netloc)
            try:
                connection.request("GET" if body is None else "POST", target, body, headers)
                response = connection.getresponse()
                return Answer(response.status, dict(response.headers), response.read().decode())
            finally:
                connection.close()

        return await asyncio.to_thread(ask)

    async def call(self, verb, **arguments):
        return json.loads((await self.fetch(f"/api/{verb}?{self.url.query}", json.dumps(arguments))).text)


async def test_only_its_own_page_with_the_token_gets_in(hub):
    room, a = await gather_in(hub, "a")
    process, printed = await start_console(hub)
    console = Console(printed["url"])
    key, say = console.url.query, json.dumps({"room": room, "body": "hello"})
    listening = [c.laddr.ip for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"]

    page = await console.fetch(f"/?{key}")
    assert page.status == 200 and "default-src 'none'" in page.headers["content-security-policy"]
    for wrong in ("", "token=", "token=%C3%A9", "ticket=", key[:-1]):
        assert (await console.fetch(f"/?{wrong}")).status == 401
        assert (await console.fetch(f"/export.md?room={room}&{wrong}")).status == 401
        assert (await console.fetch(f"/api/say?{wrong}", say)).status == 401
    refusal = (await console.fetch(f"/export.md?room=%3Ci%3Enone&{key}")).text
    assert "viewport" in refusal and "&lt;i&gt;none" in refusal and "<i>" not in refusal
    foreign = [{"Host": "remote.invalid"}, {"Host": "localhost.remote.invalid"}, {"Origin": "null"}]
    for headers in (*foreign, {"Origin": "http://remote.invalid"}, {"Origin": "http://127.0.0.1:1"}):
        assert (await console.fetch(f"/api/say?{key}", say, **headers)).status == 403
    assert (await console.fetch(f"/api/say?{key}")).status == 405
    assert (await console.fetch("/static/../gate.py")).status == 404
    assert bodies(await a.recap(room)) == []

    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert (await console.fetch(f"/api/say?{key}", say, **tunnel)).status == 200
    for verb, body in [("say", "["), ("say", "[]"), ("say", '{"room": 1}'), ("delete", say), ("wait", "{}")]:
        answer = await console.fetch(f"/api/{verb}?{key}", body)
        assert (answer.status, json.loads(answer.text)["error"]["code"]) == (400, "invalid")
    assert (await console.call("say", room=room, body="x" * 300_000))["error"]["code"] == "too_large"

    export = await console.fetch(f"/export.jsonl?room={room}&{key}")
    assert [(e["body"], e["person"]) for e in map(json.loads, export.text.splitlines())] == [("hello", True)]
    assert export.headers["content-disposition"].endswith(f"filename*=UTF-8''plan%20%28{room}%29.jsonl")
    assert (await console.fetch(f"/export.md?room=nowhere&{key}")).status == 404

    process.send_signal(signal.SIGINT)
    assert await process.communicate() == (b"", b"")
    assert all(key[6:] not in log.read_text() for log in hub.home.glob("logs/*"))


async def test_on_a_machine_of_agents_it_only_looks_and_looking_leaves_no_trace(hubs, machines):
    hub = await hubs(stale_after=0.4)
    laptop = hub.admit(machines("laptop", **{"as": "builder"}))
    builder, looker = laptop.bus("builder"), hub.bus().named("")
    room = (await builder.open("work", "pair")).room
    await builder.next_task(room, "builder", timeout=0)
    await looker.say(room, "unread")
    _, printed = await start_console(laptop)
    console = Console(printed["url"])
    assert printed["read_only"] and not (await console.call("ping"))["as_person"]
    assert "--person" in printed["next"]
    await until(lambda: is_(looker, room, "builder", "stale"))

    assert bodies(await console.call("recap", room=room)) == ["unread"]
    assert "You are the builder" in (await console.call("system_prompt", room=room, role="builder"))["prompt"]
    for verb in ("status", "board", "backlog", "claims", "changes"):
        assert "error" not in await console.call(verb, room=room)
    acts = {
        "say": {"body": "x"},
        "task": {"body": "x"},
        "prune": {},
        "complete": {},
        "signal": {"type": "pause", "person": False},
        "vote": {"motion": "close", "force": False},
        "backlog": {"action": "add", "content": "x"},
    }
    for verb, arguments in acts.items():
        assert (await console.call(verb, room=room, **arguments))["error"]["code"] == "forbidden"
    assert (await console.call("open", subject="x"))["error"]["code"] == "forbidden"

    seat = await member(looker, room, "builder")
    assert (seat.presence, seat.seen, seat.unread) == ("stale", 0, 1)
    (entry,) = (await builder.wait(room, seen=1)).entries
    assert not entry.repeat, "it was never handed over, so that `seen` proved nothing"


async def test_the_browser_is_started_with_a_ticket_that_works_once(hub, tmp_path):
    script, visited = tmp_path / "browser", tmp_path / "visited"
    script.write_text(f'#!/bin/sh\necho "$1" > "{visited}"\n')
    script.chmod(0o700)
    process = await hub.spawn("web", "--port", 0, "--json", env={"BROWSER": str(script)})
    console = Console(json.loads(await process.stdout.readline())["url"])
    ticket = urlsplit(await until(lambda: visited.exists() and visited.read_text().strip())).query
    assert console.url.query[6:] not in ticket
    assert (await console.fetch(f"/?{ticket}")).headers["location"] == f"/?{console.url.query}"
    assert (await console.fetch(f"/?{ticket}")).status == 401


async def test_a_port_in_use_is_refused(machine):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = (await machine.cli("web", "--no-open", "--port", taken.getsockname()[1]))["error"]
    assert error["code"] == "invalid" and "in use" in error["message"]
