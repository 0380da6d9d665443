"""The native tools, through real `natsbus mcp` processes."""

import asyncio
import json
import os
import socket
import sys

import psutil
import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.support.host import Host
from tests.support.rooms import bodies, gather_in, is_, member
from tests.support.waiting import until

TOOLS = """ask open_room join_room leave_room send wait recap vote signal status inbox search
next_task delegate handoff backlog claim packet ready fetch"""


@pytest.mark.slow
async def test_it_starts_with_no_bus_lists_flat_tools_and_recovers_when_the_bus_comes(machine):
    host = Host(await machine.spawn("mcp", env={"NATSBUS_SERVER_BIN": "no-such-server"}))
    assert (await host.request("server/discover"))["error"]["code"] == -32601
    await host.initialize()
    listing = (await host.request("tools/list"))["result"]
    assert {tool["name"] for tool in listing["tools"]} == set(TOOLS.split())
    assert len(json.dumps(listing, separators=(",", ":"))) <= 11_500
    assert len(host.greeting["instructions"]) < 600
    destructive = {tool["name"] for tool in listing["tools"] if tool["annotations"].get("destructiveHint")}
    assert destructive == {"leave_room", "vote", "claim", "delegate"}
    read_only = {tool["name"] for tool in listing["tools"] if tool["annotations"].get("readOnlyHint")}
    assert read_only == {"inbox", "recap", "search"}
    for tool in listing["tools"]:
        assert set(tool["annotations"]) in ({"readOnlyHint"}, {"destructiveHint"})
        assert set(tool["inputSchema"]) <= {"type", "properties", "required"}
        for field in tool["inputSchema"]["properties"].values():
            assert set(field) <= {"type", "description", "enum", "items"} and isinstance(field["type"], str)
        assert tool["inputSchema"]["properties"].get("seen", {"description": True}).get("description")
        assert not {"new", "force", "person", "guard"} & set(tool["inputSchema"]["properties"])
    assert (await host.call("status"))["error"]["code"] == "unavailable"
    await machine.cli("up")
    assert (await host.call("status"))["ok"]
    host.process.stdin.close()
    assert await host.process.wait() == 0


async def test_the_official_client_is_served_while_its_wait_is_open(hub):
    room, a = await gather_in(hub, "a")
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "natsbus", "mcp", "--as", "b"], env=hub.env
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        await client.list_tools()

        async def call(tool, **arguments):
            return json.loads((await client.call_tool(tool, {"room": room, **arguments})).content[0].text)

        await call("join_room")
        waiting = asyncio.create_task(call("wait", seen=0))
        await until(lambda: is_(a, room, "b", "waiting"))
        assert (await call("status"))["messages"] == 0
        await a.send(room, "hello")
        assert bodies(await waiting) == ["hello"]
        assert (await call("send", body="hi", seen=1))["seq"] == 2


async def test_abandoned_cancelled_and_killed_waits_lose_nothing(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    host = await hub.mcp()
    name = (await host.call("join_room", room=room))["name"]

    async def park(seen):
        reply = host.request("tools/call", name="wait", arguments={"room": room, "seen": seen})
        await until(lambda: is_(a, room, name, "waiting"))
        return reply

    abandoned = await park(0)
    await a.send(room, "one")
    await abandoned
    assert bodies(await host.call("wait", room=room, seen=0)) == ["one"]

    (await park(1)).cancel()
    host.notify("notifications/cancelled", requestId=host.last_id)
    await until(lambda: is_(a, room, name, "live"))
    await a.send(room, "two")
    assert (await member(a, room, name)).unread == 1
    assert bodies(await host.call("wait", room=room, seen=1)) == ["two"]

    (await park(2)).cancel()
    await host.kill()
    host = await hub.mcp()
    await until(lambda: is_(a, room, name, "live"))
    await a.send(room, "three")
    rejoined = await host.call("join_room", room=room)
    assert (rejoined["name"], rejoined["unread"], len((await a.status(room)).members)) == (name, 1, 2)
    assert bodies(await host.call("wait", room=room)) == ["three"]


@pytest.mark.slow
async def test_it_exits_when_its_host_dies_and_leaves_stdin_open(hub):
    launcher = "import subprocess, sys; subprocess.run([sys.executable, '-m', 'natsbus', 'mcp'])"
    host = await Host(await hub.spawn(program=[sys.executable, "-c", launcher])).initialize()
    (server,) = psutil.Process(host.process.pid).children()
    with os.fdopen(os.dup(host.process.stdin.transport.get_extra_info("pipe").fileno()), "wb"):
        host.process.kill()
        await until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.slow
async def test_two_agents_in_one_directory_are_two_members(hub):
    room, a = await gather_in(hub, "a")
    first = await hub.mcp()
    second = await hub.mcp()
    one, other = await first.call("join_room", room=room), await second.call("join_room", room=room)
    assert one["name"] != other["name"] and f"your name is {other['name']}" in other["next"]
    await a.send(room, "private", to=one["name"])
    assert (await second.call("wait", room=room, timeout=0))["entries"] == []
    assert bodies(await first.call("wait", room=room)) == ["private"]
    assert (await hub.cli("inbox"))["name"] == one["name"], "a background command line acts for the first"


async def test_a_long_wait_ends_before_the_host_gives_up_and_reports_progress(hub):
    room, _ = await gather_in(hub, "b")
    assert hub.settings.max_wait < 60
    host = await hub.mcp("--as", "b", env={"NATSBUS_MAX_WAIT": "1.5"})
    arguments = {"room": room, "timeout": 20 * 3600}
    reply = await host.request("tools/call", name="wait", arguments=arguments, _meta={"progressToken": "p"})
    assert "awaiting_counterpart" in reply["result"]["content"][0]["text"]
    assert [
        n["params"]["progressToken"] for n in host.notifications if n["method"] == "notifications/progress"
    ] == ["p"]


@pytest.mark.slow
async def test_results_fit_the_page_and_bad_calls_get_clear_errors(hub):
    room, a, _ = await gather_in(hub, "a", "b", kind="topic")
    host, long = await hub.mcp("--as", "b"), 'é"\x01😀\n' * 5000
    await a.send(room, long)
    await a.send(room, "after it")

    async def call(tool, **arguments):
        text = (await host.raw(tool, **arguments))["content"][0]["text"]
        assert len(text.encode()) <= 8192
        return json.loads(text)

    first = await call("wait", room=room, seen=0)
    assert first["entries"][0]["truncated"] and f'recap(room="{room}", after=0, offset=' in first["next"]
    assert bodies(await call("wait", room=room, seen=first["seen"])) == ["after it"]
    page, read = {"after": 0, "offset": 0, "more": True}, []
    while page["more"]:
        page = await call("recap", room=room, after=page["after"], offset=page["offset"])
        read += bodies(page)
    assert "".join(read) == long + "after it"

    await asyncio.gather(*(a.named(f"member number {n}").join(room) for n in range(100)))
    assert (await call("status", room=room))["more"] and (await call("status"))["more"]

    for arguments, cause in [
        ({"body": "x"}, "`seen` is missing"),
        ({"body": "x", "seen": "soon"}, "`seen` is wrong"),
        ({"body": "x", "seen": 2, "guard": False}, "no argument 'guard'"),
    ]:
        assert cause in (await host.call("send", room=room, **arguments))["error"]["message"]
    assert (await host.call("send", room=room, body="x", seen="2", to=None))["seq"] == 3
    wrong = await host.call("signal", room=room, type="fold", severity="dire")
    assert wrong["error"]["next"] == "Use one of low, med, high."
    assert "Tools:" in (await host.request("tools/call", name="shout"))["error"]["message"]
    assert (await host.request("tools/call", name="send", arguments={"body": "\ud800"}))["error"][
        "code"
    ] == -32700
    assert "at most" in (await host.request("tools/call", name="x" * 40_000_000))["error"]["message"]
    host.process.stdin.write(b"not json\n\n")
    assert (await host.call("inbox"))["rooms"] == []


async def test_a_team_works_through_the_tools(hub):
    user = hub.bus()
    room = (await user.open("work", "pair")).room
    await user.task(room, "big task " * 3000)
    host = await hub.mcp()
    raw = (await host.raw("next_task", room=room, role="Builder"))["content"][0]["text"]
    assert len(raw) <= 8192 and json.loads(raw)["task"]["truncated"]
    assert (await host.call("claim", room=room, globs=["src/**"]))["claims"][0]["holder"] == "builder"
    assert "src/**" in (await host.call("next_task", room=room, role="builder", prompt=True))["prompt"]
    assert (await host.call("claim", room=room, action="release"))["claims"] == []
    item = (await host.call("backlog", room=room, action="add", content="later"))["task"]
    assert (await host.call("backlog", room=room))["tasks"] == [item]
    done = await host.call("handoff", room=room, role="builder", next_role="reviewer", message="built")
    assert (await host.call("next_task", room=room, role="reviewer"))["task"]["id"] == done["task"]["id"]
    assert [row.name for row in (await user.status(room)).members] == ["builder", "reviewer"]


async def test_one_socket_for_stdin_and_stdout_stays_blocking_so_that_no_reply_is_cut(machine):
    ours, theirs = socket.socketpair()
    with theirs:
        server = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "natsbus", "mcp", stdin=theirs, stdout=theirs, env=machine.env
        )
        reader, writer = await asyncio.open_connection(sock=ours)
        try:
            writer.write(b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
            assert json.loads(await reader.readline())["id"] == 1
            assert os.get_blocking(theirs.fileno())
        finally:
            writer.close()
            await server.wait()


async def test_a_prompt_a_reason_and_a_refusal_fit_the_smallest_page(hub):
    room, rival = await gather_in(hub, "rival", subject="long " * 20, kind="pair")
    host, glob = await hub.mcp(env={"NATSBUS_PAGE_BYTES": "2048"}), "😀" * 300

    async def call(tool, **arguments):
        text = (await host.raw(tool, room=room, **arguments))["content"][0]["text"]
        assert len(text.encode()) <= 2048
        return json.loads(text)

    await hub.bus().task(room, "big task " * 3000)
    await call("next_task", role="builder")
    await call("claim", globs=[f"{n}/{'deep/' * 40}*" for n in range(50)])
    assert "get-system-prompt" in (await call("next_task", role="builder", prompt=True))["next"]
    await rival.claim(room, [glob])
    assert "rival holds" in (await call("claim", globs=[glob]))["error"]["message"]
    await rival.signal(room, "pause", text="😀" * 2000)
    assert len((await call("status"))["members"]) == 2


async def test_suggestions_name_the_room_and_little_surrounds_a_delivered_message(hub):
    host = await hub.mcp("--as", "backend")
    opened = await host.call("open_room", subject="plan")
    room, a = opened["room"], hub.bus("frontend")
    assert f'ask(room="{room}", to="AGENT", body="BODY")' in opened["next"]
    await host.call("join_room", room=room)
    await a.join(room)
    await a.send(room, "x" * 1024)
    assert f'wait(room="{room}", seen=0)' in (await host.call("inbox"))["next"]
    reply = await host.request("tools/call", name="wait", arguments={"room": room, "seen": 0})
    assert 0 < len(json.dumps(reply, separators=(",", ":"))) + 1 - 1024 < 450
