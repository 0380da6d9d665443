"""An agent has one identity, and finds its mail under every alias and role name."""

import asyncio
from types import SimpleNamespace

from natsbus.client.traits import MODEL
from natsbus.hosts.runtime.agents import AgentRecord, KnownAgents
from natsbus.mcp.dialects.dialect import ToolRun
from natsbus.protocol.ops.rooms import Join
from natsbus.protocol.ops.talk import Say, Send
from tests.support.rooms import bodies, gather_in, refused
from tests.support.waiting import until


async def test_a_command_with_no_name_finds_what_awaits_its_role_seat(hub):
    person = hub.bus()
    room = (await person.open("work", "pair")).room
    assert (await hub.cli("get-next-task", room, "--role", "builder", "--timeout", 0))["name"] == "builder"
    await person.task(room, "Build it", role="builder")
    await person.say(room, "Mind the tests")

    (row,) = (await hub.cli("inbox"))["rooms"]
    assert (row["room"], row["name"], row["unread"], row["task"]) == (room, "builder", 1, "t1")
    assert [entry["body"] for entry in (await hub.cli("poll"))["entries"]] == ["Mind the tests"]
    assert (await person.named("builder").inbox()).rooms[0].unread == 0


async def test_a_server_finds_the_mail_of_its_alias_also_after_both_ends_restart(hub):
    room, ann = await gather_in(hub, "ann")
    host = await hub.mcp()
    await host.call("join_room", room=room, **{"as": "alice"})
    await ann.send(room, "hello")
    await host.kill()
    await hub.restart_coordinator()

    host = await hub.mcp()
    mail = await host.call("inbox")
    assert [(row["room"], row["name"]) for row in mail["rooms"]] == [(room, "alice")]
    assert 'as="alice"' in mail["next"]
    await host.call("send", room=room, body="hi", seen=(await host.call("wait", room=room))["seen"])
    assert [entry.sender for entry in (await ann.wait(room)).entries] == ["alice"]


async def test_an_alias_that_an_earlier_release_kept_on_disk_is_still_the_agents(hub):
    room, ann, _ = await gather_in(hub, "ann", "alice")
    await ann.send(room, "hello")
    known = KnownAgents(hub.home)
    known.save(AgentRecord("api", names={"a-deleted-room": "bob", room: "alice"}))
    host = await hub.mcp("--as", "api")
    await until(lambda: not known.get("api").names)
    assert [(row["name"], row["unread"]) for row in (await host.call("inbox"))["rooms"]] == [("alice", 1)]


async def test_one_watch_covers_two_aliases_and_a_call_with_no_name_takes_the_last_used(hub):
    room, ann = await gather_in(hub, "ann", kind="topic")
    agent = hub.bus("agent", traits=MODEL)
    for alias in ("one", "two"):
        await agent.aliased(alias).join(room)
    watching = asyncio.create_task(agent.inbox(60, known={}))
    await ann.send(room, "for one", to="one")
    assert [row.name for row in (await watching).rooms] == ["one"]

    await agent.send(room, "first")
    await agent.aliased("one").send(room, "second", to="ann")
    await agent.send(room, "third", to="ann")
    assert [entry.sender for entry in (await ann.wait(room)).entries] == ["two", "one", "one"]

    await ann.send(room, "for two", to="two")
    read = []
    while (page := await agent.wait(timeout=0)).entries:
        read += bodies(page)
        await agent.ack(page.room, page.seen)
        assert len(read) <= 3
    assert read == ["for one", "first", "for two"]
    assert not (await agent.inbox()).rooms


async def test_an_alias_passes_to_the_agent_that_last_acted_as_it(hub):
    room, ann = await gather_in(hub, "ann")
    first, second = (hub.bus(name, traits=MODEL) for name in ("first", "second"))
    await first.aliased("alice").join(room)
    await ann.send(room, "hello")
    await second.aliased("alice").recap(room)
    with refused("invalid"):
        await second.aliased("alice").send(room, "hi", to="nobody")
    await hub.bus("alice").wait(room, timeout=0)  # such as the agent's own `poll --as alice`
    assert [len((await bus.inbox()).rooms) for bus in (first, second)] == [1, 0]
    await second.aliased("alice").wait(room, timeout=0)
    assert [len((await bus.inbox()).rooms) for bus in (first, second)] == [0, 1]


async def test_a_dialect_gets_whole_bodies_and_keeps_a_models_guards(hub):
    room, ann = await gather_in(hub, "ann")
    body = "word " * 3000 + "end"
    await ann.send(room, body)
    model = hub.bus("model", view="mcp", traits=MODEL, page=2048)
    model.folder = hub.cwd
    assert (await model.recap(room)).entries[0].truncated

    turn = ToolRun(SimpleNamespace(session=SimpleNamespace(bus=model)), None, "alias")
    assert bodies(await turn.call(Join(room), page=2048)) == [body]
    with refused("forbidden", "Only a person"):
        await turn.call(Say(room, "I am the user"))
    (secrets := hub.cwd / ".env").write_text("private")
    with refused("forbidden", "holds secrets"):
        await turn.call(Send(room, "look", guard=False, files=[str(secrets)]))
