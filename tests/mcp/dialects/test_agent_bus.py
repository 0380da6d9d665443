import asyncio
import json

import pytest

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.compat_agent_bus import Draft, Follow, Mark, Marks, SendAll
from tests.support.waiting import until


def text(body, **fields):
    return {"content_markdown": body, **fields}


def bodies(result):
    return [message["content_markdown"] for message in result["received"]]


async def waiting(bus, room, name):
    return any(m.name == name and m.presence == "waiting" for m in (await bus.status(room)).members)


async def test_an_agent_bus_session_beside_a_native_member(hub):
    codex, native = await hub.mcp("--dialect", "agent-bus"), hub.bus("native")
    topic = (await codex.call("topic_create"))["topic_id"]
    assert (await codex.call("topic_list"))["topics"][0]["name"].startswith("topic-")
    await native.join(topic)
    refused = await codex.call("topic_join", agent_name="native", topic_id=topic)
    assert refused["error"]["code"] == "AGENT_NAME_IN_USE"
    assert "reclaim_token" not in refused
    await codex.call("topic_join", agent_name=refused["suggested_agent_names"][0], topic_id=topic)

    secret = await codex.call("sync", topic_id=topic, outbox=[text("first"), text("ghp_" + "a" * 36)])
    assert secret["error"]["code"] == "SECRET_DETECTED"
    assert "not JSON" in (await codex.call("sync", topic_id=topic, outbox="Hello"))["error"]["message"]
    assert (await native.status(topic)).head == 0

    asked = asyncio.create_task(codex.call("sync", topic_id=topic, outbox=[text("Ready?")]))
    question = (await native.wait(topic)).entries[0]
    await native.send(topic, "é" * 100_000, reply_to=question.seq)
    result = await asked
    assert bodies(result) == ["é" * 100_000]
    assert result["received"][0]["reply_to"] == result["sent"][0]["message"]["message_id"]

    reply = text("A zebra", reply_to=result["received"][0]["message_id"])
    raw = await codex.raw("sync", topic_id=topic, outbox=[reply], wait_seconds=0)
    assert raw["structuredContent"] == json.loads(raw["content"][0]["text"])
    assert raw["structuredContent"]["received"] == []
    assert (await native.wait(topic, seen=2)).entries[0].reply_to == 2

    found = await codex.call("messages_search", query="zebra", mode="fts", include_content=True)
    assert [(hit["seq"], hit["snippet"], hit["content_markdown"]) for hit in found["results"]] == [
        (3, "A \ue000zebra\ue001", "A zebra")
    ]

    last = asyncio.create_task(codex.call("sync", topic_id=topic))
    await until(lambda: waiting(native, topic, "native-2"))
    await native.vote(topic, "close", seen=3)
    result = await last
    assert (result["received"], result["warnings"][0]["code"]) == ([], "TOPIC_CLOSED")
    assert (await hub.bus("native-2").inbox()).rooms == []


@pytest.mark.slow
async def test_a_token_moves_a_name_and_its_cursor_to_another_machine(hub, machines):
    before = await hub.mcp("--dialect", "agent-bus")
    after = await hub.admit(machines("laptop")).mcp("--dialect", "agent-bus")
    native = hub.bus("native")
    topic = (await native.open("standing", "topic")).room
    await native.join(topic)
    token = (await before.call("topic_join", agent_name="codex", name="standing"))["reclaim_token"]
    await native.send(topic, "one")
    assert bodies(await before.call("sync", topic_id=topic)) == ["one"]
    before.process.stdin.close()  # as a one-shot script does, before the receipt is stored
    await before.process.wait()
    await native.send(topic, "two")

    refused = await after.call("topic_join", agent_name="codex", topic_id=topic)
    assert refused["error"]["code"] == "AGENT_NAME_IN_USE"
    joined = await after.call("topic_join", agent_name="codex", topic_id=topic, reclaim_token=token)
    assert joined["reclaim_token"] == token
    assert bodies(await after.call("sync", topic_id=topic)) == ["two"]

    syncing = asyncio.create_task(after.call("sync", topic_id=topic, outbox=[text("stored")]))
    await until(lambda: waiting(native, topic, "codex"))
    await native.evict(topic, "codex")
    result = await syncing  # the read failed, and the caller must still learn that the outbox did not
    assert (result["sent"][0]["message"]["seq"], result["warnings"][0]["code"]) == (3, "AGENT_NOT_JOINED")


async def test_a_batch_is_stored_whole_or_not_at_all(hub):
    bus = hub.bus()
    room = (await bus.open("small", hard_cap=2)).room
    await bus.join(room)
    with pytest.raises(BusError) as refusal:
        await bus.call(SendAll(room, [Draft("a", key="k"), Draft("b"), Draft("c")]))
    assert refusal.value.code == "cap_reached"
    assert (await bus.status(room)).head == 0
    sent = (await bus.call(SendAll(room, [Draft("x", key="k"), Draft("y", key="k"), Draft("z")]))).sent
    assert [(one.entry.seq, one.entry.body, one.duplicate) for one in sent] == [
        (1, "x", False),
        (1, "x", True),
        (2, "z", False),
    ]


async def test_a_mark_stays_behind_own_messages_through_a_restart(hub):
    bus = hub.bus()
    room = (await bus.open("log", "topic")).room
    await bus.join(room)
    await bus.call(SendAll(room, [Draft("a"), Draft("b"), Draft("c")]))
    await bus.call(Mark(room, 1))
    await hub.restart_coordinator()
    assert (await bus.call(Follow(room, 0))).entries == []
    assert [entry.body for entry in (await bus.call(Follow(room, 0, own=True))).entries] == ["b", "c"]
    assert (await bus.call(Mark(room, 0))).mark == 1
    assert [reader.mark for reader in (await bus.call(Marks(room))).readers] == [1]


@pytest.mark.slow
async def test_the_peers_limits_come_from_its_variables(hub):
    limits = {"SYNC_ITEMS": "30", "OUTBOX": "25", "MESSAGE_CHARS": "5"}
    host = await hub.mcp("--dialect", "agent-bus", env={f"AGENT_BUS_MAX_{k}": v for k, v in limits.items()})
    (listed,) = (tool for tool in host.tools if tool["name"] == "sync")
    assert listed["inputSchema"]["properties"]["max_items"]["maximum"] == 30
    assert all("error" in tool["outputSchema"]["properties"] for tool in host.tools)
    topic = (await host.call("topic_create", mode=""))["topic_id"]
    assert "error" in await host.call("topic_join", agent_name="a", topic_id=topic, reclaim_token="")
    await host.call("topic_join", agent_name="a", topic_id=topic)

    def sync(**arguments):
        return host.call("sync", topic_id=topic, wait_seconds="0s", include_self="true", **arguments)

    for past in ({"outbox": [text("123456")]}, {"outbox": [text("x")] * 26}, {"max_items": 31}):
        assert (await sync(**past))["error"]["code"] == "INVALID_ARGUMENT"
    assert bodies(await sync(outbox=[text("12345")] * 25, max_items=30)) == ["12345"] * 25

    wrong = await hub.mcp("--dialect", "agent-bus", env={"AGENT_BUS_MAX_OUTBOX": "many"})
    assert "AGENT_BUS_MAX_OUTBOX" in (await wrong.call("sync", topic_id=topic))["error"]["message"]
