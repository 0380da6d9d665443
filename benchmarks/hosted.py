"""A call over `mcp --http`, beside a bare SDK server over HTTP and the same call over stdio."""

import asyncio
import http.client
import json
import statistics
import sys
from pathlib import Path

from benchmarks.measure import print_table, text, timed
from tests.support.hosted import serve_http
from tests.support.https import accepts
from tests.support.waiting import free_port, until

WAITING = 200
CALLS = 300
HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


class Client:
    def __init__(self, address, token=""):
        self._http = http.client.HTTPConnection(address)
        self._headers = HEADERS | {"Authorization": f"Bearer {token}"}

    def begin(self, tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        self._http.request("POST", "/mcp", body, self._headers)

    async def call(self, tool, **arguments):
        self.begin(tool, **arguments)
        result = json.load(self._http.getresponse())["result"]
        assert not result["isError"], result
        return json.loads(result["content"][0]["text"])

    def close(self):
        self._http.close()


async def run(machines):
    hub = machines("hub", max_wait=600)
    bus = hub.bus()
    tokens = [(await bus.token(f"agent-{number}")).token for number in range(WAITING + 1)]
    address, port = (await serve_http(hub)).split("/")[2], free_port()
    await hub.spawn(Path(__file__).with_name("bare.py"), port, "http", program=[sys.executable])
    await until(lambda: accepts(port))
    callers = [Client(f"127.0.0.1:{port}"), await hub.mcp("--as", "local"), Client(address, tokens.pop())]
    rooms = ["none"]
    for number, caller in enumerate(callers[1:]):
        rooms.append((await caller.call("open_room", subject=f"topic {number}", kind="topic"))["room"])

    async def row(waiting):
        times = [[], [], []]
        for client in (callers[0], callers[2]):
            client.close()  # the server has dropped it while it was idle
        for _ in range(CALLS):
            for caller, room, its_times in zip(callers, rooms, times, strict=True):
                its_times.append(await timed(caller.call("send", room=room, body=text(), seen=0)))
        bare, stdio, hosted = map(statistics.median, times)
        return [waiting, bare, stdio, hosted, hosted / (bare + stdio)]

    rows = [await row(0)]
    waiters = [Client(address, token) for token in tokens]
    for waiter in waiters:
        await waiter.call("inbox")
        waiter.begin("wait")
    await asyncio.sleep(1)
    rows.append(await row(WAITING))
    header = [
        "Waiting clients",
        "Bare SDK over HTTP",
        "natsbus over stdio",
        "natsbus over HTTP",
        "Ratio to their sum",
    ]
    print_table("A send of 1 KB over HTTP, median ms", header, rows)
