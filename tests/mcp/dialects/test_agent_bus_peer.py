"""One script, played against the real agent-bus-mcp and against the dialect."""

import asyncio
import re

import jsonschema
import pytest

from benchmarks import peer
from tests.support.host import Host

TIMES = ("created_at", "closed_at", "updated_at", "now", "age_seconds")
OWN = ("package_version", "suggested_agent_names", "rank")  # docs/reference/dialects.md lists these
ADDED = "earlier"  # names the entries that a dropped call may have hidden
ID = re.compile(r"\b(?:[0-9a-f]{32}|[0-9a-f]{10})\b")


class Play:
    """Records each result with ids numbered in order of appearance, and times reduced to their type."""

    def __init__(self, start):
        self.start = start
        self.record = []
        self._ids = {}

    async def __call__(self, host, tool, /, **arguments):
        result = await host.raw(tool, **arguments)
        # What breaks a tool's schema, the peer refuses in text alone.
        found = result.get("structuredContent") or {"error": {"code": "INVALID_ARGUMENT"}}
        assert result["isError"] == ("error" in found)
        (listed,) = (each for each in host.tools if each["name"] == tool)
        jsonschema.validate(result.get("structuredContent", {}), listed["outputSchema"])
        self.record.append((tool, self._plain(arguments), self._plain(found)))
        return found

    def _plain(self, value, key=""):
        if key in TIMES + OWN:
            return type(value).__name__
        if key == "error":
            return value["code"]
        if isinstance(value, dict):
            return {name: self._plain(item, name) for name, item in value.items() if name != ADDED}
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        if isinstance(value, str):
            return ID.sub(lambda found: f"<{self._ids.setdefault(found[0], len(self._ids))}>", value)
        return value


def text(body, **fields):
    return {"content_markdown": body, **fields}


async def script(call):
    codex, grok = await call.start(), await call.start()
    await call(codex, "ping")
    topic = (await call(codex, "topic_create", name="readiness", metadata={"k": [1]}))["topic_id"]
    await call(grok, "topic_create", name="readiness")
    await call(grok, "topic_create", name="readiness", mode="other")
    await call(grok, "topic_resolve", name="readiness")
    for name in ("missing", "", topic):
        await call(grok, "topic_resolve", name=name)

    async def sync(host, **arguments):
        return await call(host, "sync", **{"topic_id": topic, "wait_seconds": 0} | arguments)

    await sync(codex)
    await call(codex, "cursor_reset", topic_id=topic)
    for arguments in ({}, {"topic_id": topic, "name": "readiness"}, {"topic_id": "x"}, {"name": "x"}):
        await call(codex, "topic_join", agent_name="codex", **arguments)
    for name in (" ", "x" * 65, "a\nb"):
        await call(codex, "topic_join", agent_name=name, topic_id=topic)
    token = (await call(codex, "topic_join", agent_name=" codex ", name="readiness"))["reclaim_token"]
    await call(codex, "topic_join", agent_name="codex", topic_id=topic, reclaim_token="ignored")
    await call(grok, "topic_join", agent_name="codex", topic_id=topic)
    await call(grok, "topic_join", agent_name="codex", topic_id=topic, reclaim_token="wrong")
    for blank in ("", " "):
        await call(grok, "topic_join", agent_name="grok", topic_id=topic, reclaim_token=blank)
    await call(grok, "topic_join", agent_name="grok", topic_id=topic)

    first = await sync(
        codex,
        outbox=[
            text("Is it ready?", message_type="question", client_message_id="q", metadata={"n": 1}),
            text("Another body", client_message_id="q"),
            text("# Status\n\n日本語 and `code`", reply_to="elsewhere", unknown=1),
        ],
    )
    await sync(codex, outbox=[text("Once more", client_message_id="q")])
    await sync(codex, include_self=True, max_items=1)
    await sync(grok, max_items=1)
    for manual in ({}, {}, {"ack_through": 9}, {"ack_through": -1}, {"ack_through": 0}, {"ack_through": 2}):
        await sync(grok, auto_advance=False, **manual)
    for wrong in ({"ack_through": 1}, {"max_items": 0}, {"max_items": 21}, {"wait_seconds": -1}):
        await sync(grok, **wrong)
    await sync(grok, wait_seconds=1)
    for wrong in (
        {},
        text(""),
        text("x" * 65537),
        text("x", message_type=""),
        text("x", message_type="x" * 33),
        text("x", client_message_id=""),
        text("x", client_message_id="x" * 129),
        text("x", reply_to=1),
        text("x", metadata=[1]),
    ):
        await sync(grok, outbox=[text("This must not be stored"), wrong])
    await sync(grok, outbox=[text("x")] * 51)
    await sync(grok, outbox=[text("Nor this")], auto_advance=False, ack_through=99)
    question = first["sent"][0]["message"]["message_id"]
    await sync(grok, outbox=text("Ready.", message_type="answer", reply_to=question, metadata={}))
    await sync(grok, outbox='[{"content_markdown": "as a string"}]', include_self=True)
    await sync(grok, outbox=[text("y" * 65536)])
    await sync(codex, include_self=True, max_items=3)
    await sync(codex)
    # Ours stores a receipt at its reader's next call, which counts as activity.
    await grok.raw("topic_presence", topic_id=topic)
    await sync(codex, outbox=[text(f"number {n}") for n in range(25)])
    await call(grok, "topic_presence", topic_id=topic, limit=1)
    await sync(grok)
    await sync(grok)
    await call(grok, "topic_presence", topic_id=topic)
    for wrong in ({"topic_id": "x"}, {"limit": 0}, {"window_seconds": 0}):
        await call(grok, "topic_presence", **{"topic_id": topic} | wrong)

    codex.process.stdin.close()
    await codex.process.wait()
    codex = await call.start()
    await sync(codex)
    await call(codex, "topic_join", agent_name="codex", topic_id=topic)
    await call(codex, "topic_join", agent_name="codex", topic_id=topic, reclaim_token=token)
    await sync(codex)
    await sync(codex, include_self=True, max_items=2)
    for seq in (99, -1, 0, 28, 2):
        await call(codex, "cursor_reset", topic_id=topic, last_seq=seq)
        await sync(codex, include_self=True, max_items=2)
    await sync(codex)

    await call(grok, "messages_search", query="string", mode="fts")
    await call(grok, "messages_search", query="string", mode="fts", topic_id=topic, include_content=True)
    await call(grok, "messages_search", query="absent", mode="fts")
    await call(grok, "messages_search", query="")
    await call(grok, "messages_search", query="x", limit=0)

    second = (await call(grok, "topic_create", name="readiness", mode="new"))["topic_id"]
    await call(codex, "topic_resolve", name="readiness")
    await call(codex, "topic_close", topic_id=second)
    await call(codex, "topic_resolve", name="readiness")
    await sync(grok, outbox=[text("Last words")])
    await call(grok, "topic_close", topic_id=topic, reason="done")
    await call(codex, "topic_close", topic_id=topic, reason="again")
    await call(codex, "topic_close", topic_id="x")
    await sync(codex, outbox=[text("Too late")])
    await sync(codex)
    await sync(codex)
    await call(codex, "topic_resolve", name="readiness")
    await call(codex, "topic_resolve", name="readiness", allow_closed=True)
    await call(codex, "topic_join", agent_name="late", name="readiness")
    await call(codex, "topic_join", agent_name="late", name="readiness", allow_closed=True)
    await call(codex, "topic_create", name="readiness")
    for status in ("open", "closed", "all", "other"):
        await call(codex, "topic_list", status=status)
    return call.record


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_one_script_gives_the_same_results_as_the_real_agent_bus(hub, tmp_path):
    if not peer.python():
        pytest.skip("agent-bus-mcp needs Python 3.12 or newer")
    program = await asyncio.to_thread(peer.install)
    environment = peer.environment(tmp_path / "peer.sqlite", HOME=hub.env["HOME"], PYTHONPATH="")

    async def start_peer():
        host = Host(await hub.spawn(program=[program], env=environment, stderr=asyncio.subprocess.DEVNULL))
        hub.stack.push_async_callback(host.kill)
        return await host.initialize()

    def start_ours():
        return hub.mcp("--dialect", "agent-bus")

    theirs, ours = await script(Play(start_peer)), await script(Play(start_ours))
    assert len(ours) > 100
    for their_step, our_step in zip(theirs, ours, strict=True):
        assert our_step == their_step

    async def arguments(host):
        tools = (await host.request("tools/list"))["result"]["tools"]
        schemas = {tool["name"]: tool["inputSchema"] for tool in tools}
        return {name: (set(s["properties"]), set(s.get("required", ()))) for name, s in schemas.items()}

    async def results(host):
        return {tool["name"]: set(tool["outputSchema"]["properties"]) for tool in host.tools}

    assert await results(await start_ours()) == await results(await start_peer())
    their_tools = await arguments(await start_peer())
    their_tools["messages_search"][0].remove("model")  # ours is a setting of the hub
    assert await arguments(await start_ours()) == their_tools
