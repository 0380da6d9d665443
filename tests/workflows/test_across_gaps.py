"""Commands and dialects count a restored room's entries, and not its numbers."""

import json

from tests.support.rooms import gather_in
from tests.support.storage import begin_gap, snapshot


async def room_with_gap(hub, kind="topic"):
    """Its entries are "kept 0", "kept 1" and, after a gap, "new"."""
    room, a = await gather_in(hub, "a", kind=kind)
    for number in range(2):
        await a.send(room, f"kept {number}")
    await begin_gap(hub)
    return room, a, (await a.send(room, "new")).seq


async def next_said(watch):
    while (event := json.loads(await watch.stdout.readline()))["event"] != "said":
        pass
    return event["entry"]["body"]


async def test_watch_goes_back_across_a_gap_and_on_through_a_restore(hub):
    room, a, _ = await room_with_gap(hub)
    put_back = await snapshot(hub)
    watch = await hub.spawn("watch", room, "--last", 2, "--json")
    assert [await next_said(watch) for _ in range(2)] == ["kept 1", "new"]
    await a.send(room, "undone")
    assert await next_said(watch) == "undone"
    await put_back()
    await a.send(room, "after")
    assert await next_said(watch) == "after"


async def test_export_delete_and_gc_count_entries(hub):
    room, a, seq = await room_with_gap(hub)
    assert [entry["seq"] for entry in (await hub.cli("recap", room))["entries"]] == [1, 2, seq]
    assert "its 3 entries" in (await hub.cli("delete", room))["error"]["message"]
    await a.vote(room, "close")
    entries = len((await a.recap(room)).entries)
    listed = await hub.cli("gc", "--older-than", "0", "--dry-run")
    assert [row["entries"] for row in listed["rooms"]] == [entries]


async def test_agent_bus_replies_by_id_across_a_gap(hub):
    room, a, seq = await room_with_gap(hub)
    put_back = await snapshot(hub)
    host = await hub.mcp("--dialect", "agent-bus")
    await host.call("topic_join", agent_name="b", topic_id=room)
    await a.send(room, "undone")
    ids = [message["message_id"] for message in (await host.call("sync", topic_id=room))["received"]]
    await put_back()
    await host.call("topic_join", agent_name="b", topic_id=room)
    await a.send(room, "after")
    outbox = [{"content_markdown": "answer", "reply_to": each} for each in ids]
    sent = (await host.call("sync", topic_id=room, outbox=outbox, wait_seconds=0))["sent"]
    assert [each["message"]["reply_to"] for each in sent] == ids
    assert [entry.reply_to for entry in (await a.recap(room)).entries[-4:]] == [1, 2, seq, 0]


async def test_cbc_resumes_with_recent_messages_from_both_sides_of_a_gap(hub):
    room, *_ = await room_with_gap(hub, "chat")
    host = await hub.mcp("--dialect", "cbc")
    joined = await host.call("cbc_join_room", room_id=room, **{"as": "a"})
    assert [message["body"] for message in joined["recent_messages"]] == ["kept 0", "kept 1", "new"]


async def test_results_with_long_seqs_fit_the_smallest_page(hub):
    room, a = await gather_in(hub, "a", subject="long " * 20, kind="pair")
    await begin_gap(hub)
    host = await hub.mcp("--as", "b", env={"NATSBUS_PAGE_BYTES": "2048"})
    (file := hub.cwd / "notes.txt").write_text("notes")

    async def call(tool, **arguments):
        text = (await host.raw(tool, room=room, **arguments))["content"][0]["text"]
        assert len(text.encode()) <= 2048 and "error" not in json.loads(text), text
        return json.loads(text)

    await hub.bus().task(room, "big task " * 3000, files=[str(file)])
    assert (await call("next_task", role="builder"))["task"]["truncated"]
    await a.send(room, "big message " * 3000, to="b", type="question", files=[str(file)])
    assert (await call("wait", seen=0))["entries"][-1]["truncated"]
    assert (await call("recap"))["more"]
