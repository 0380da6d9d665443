"""Arguments as models really give them, through real `natsbus mcp` processes."""

import json
from datetime import UTC, datetime

import pytest

from natsbus.mcp.advice import for_mcp
from tests.support.rooms import bodies, gather_in
from tests.support.waiting import until


async def test_what_a_model_means_is_understood(hub):
    host, user = await hub.mcp(), hub.bus()
    assert (await host.call("open_room", subject=404, kind="", hard_cap="null"))["kind"] == "chat"
    assert (await host.call("status", room="", wait_for_previous=True))["ok"]
    room = (await host.call("open_room", subject="work", kind="pair"))["room"]
    await user.task(room, "build it")
    taken = await host.call("next_task", room=room, role=["builder"], prompt="false", timeout="1h")
    assert taken["task"]["holder"] == "builder"

    async def globs(**arguments):
        return [claim["glob"] for claim in (await host.call("claim", room=room, **arguments))["claims"]]

    assert await globs(globs="docs/**") == ["docs/**"]
    assert await globs(globs='["a.py", "b.py"]', action="Claim", shared="False") == [
        "docs/**",
        "a.py",
        "b.py",
    ]
    assert await globs(globs="docs/**", action="release") == ["a.py", "b.py"]
    await globs(globs="a.py", ttl="2d")
    latest = max(claim.expires_at for claim in (await user.claims(room)).claims)
    assert round((latest - datetime.now(UTC)).total_seconds() / 3600) == 48

    handoff = {"room": room, "role": "builder", "next_role": "", "task_id": 1}
    message = "Use AKIAIOSFODNN7EXAMPLE, or ghp_" + "a1" * 18
    refusal = (await host.call("handoff", message=message, **handoff))["error"]
    assert (
        "GitHub" in refusal["message"] and "allow_secret" in refusal["next"] and "--" not in refusal["next"]
    )
    assert (await host.call("handoff", message=message, allow_secret="true", **handoff))["task"][
        "role"
    ] == "any"

    packet = {"to": "b", "task_id": 7, "summary": "Done", "status": "In progress", "proof": '["a", "b"]'}
    sent = (await host.call("packet", action="send", **packet))["packet"]
    assert (sent["task_id"], sent["status"], sent["proof"]) == ("7", "in_progress", ["a", "b"])


async def test_what_could_be_misread_is_refused_and_changes_nothing(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    host = await hub.mcp("--as", "a")
    for tool, arguments, cause in [
        ("join_room", {"as": {"name": "b"}}, "`as` is wrong. It must be text."),
        ("join_room", {"as": True}, "`as` is wrong"),
        ("send", {"body": "x", "seen": 0, "too": "b"}, "no argument 'too'"),
        ("send", {"body": "x", "seen": 0, "to": ["a", "b"]}, "`to` is wrong"),
        ("send", {"body": 1.10, "seen": 0}, "`body` is wrong"),
        ("send", {"body": "x", "seen": ""}, "`seen` is missing"),
        ("claim", {"globs": "a.py, b.py"}, "one item or several"),
        ("claim", {"globs": '["a.py", '}, "`globs` is wrong"),
        ("claim", {"action": "drop"}, "'drop' is not one of its values"),
        ("wait", {"timeout": "soon"}, "such as 90, 90s"),
    ]:
        assert cause in (await host.call(tool, room=room, **arguments))["error"]["message"]
    status = await a.status(room)
    assert (status.head, len(status.members), (await a.claims(room)).claims) == (0, 1, [])


async def test_a_dialect_reads_arguments_the_same_way(hub):
    host = await hub.mcp("--dialect", "cbc")
    room = (await host.call("cbc_open_room", subject="plan", hard_cap="", soft_cap="5"))["room_id"]
    assert (await host.call("cbc_join_room", room_id=room, **{"as": 7}))["handle"] == "7"
    await host.call("cbc_send", room_id=room, body=42, human="false", wait_for_previous=True)
    assert bodies(await hub.bus().recap(room)) == ["42"]
    assert (await host.call("cbc_signal", room_id=room, type="Fold", severity=""))["seq"] == 2


async def test_json_that_is_no_request_is_told_apart_from_what_is_no_json(machine):
    host = await machine.mcp()
    wrong_id = json.dumps({"jsonrpc": "2.0", "id": 1.5, "method": "ping"})
    lines = ["{", "5", "[]", '{"jsonrpc": "2.0", "id": "x"}', wrong_id]
    host.process.stdin.write("".join(f"{line}\n" for line in lines).encode())

    async def all_answered():
        return len(host.notifications) == len(lines)

    await until(all_answered)
    answers = [(answer["id"], answer["error"]["code"]) for answer in host.notifications]
    assert answers == [(None, -32700), (None, -32600), (None, -32600), ("x", -32600), (None, -32600)]


def test_what_needs_a_shell_is_left_to_the_user():
    assert (
        for_mcp("Wait. Run `natsbus up` on the hub.") == "Wait. For your user: Run `natsbus up` on the hub."
    )
    assert for_mcp("Give its task_id (--task-id).") == "Give its task_id."


@pytest.mark.slow
async def test_an_unreachable_bus_does_not_advise_the_tools_that_just_failed(machine):
    host = await machine.mcp(env={"NATSBUS_URL": f"nats://{machine.settings.listen}"})
    error = (await host.call("status"))["error"]
    assert (
        error["code"] == "unavailable" and "your user" in error["next"] and "MCP tools" not in error["next"]
    )


async def test_a_blank_role_does_not_make_an_agent_on_the_hub_the_person(hub):
    room, person = await gather_in(hub, "b", kind="pair")
    task = (await person.task(room, "Keep this")).task
    host = await hub.mcp("--as", "b")
    for action in ("drop", "reassign"):
        given = {"room": room, "role": " ", "action": action, "task_id": task.id, "agent": "b"}
        assert (await host.call("delegate", **given))["error"]["code"] == "forbidden"
    assert [(each.status, each.holder) for each in (await person.board(room)).active] == [("pending", "")]


@pytest.mark.slow
async def test_a_status_that_is_refused_does_not_set_its_about_line(hub):
    host, bus = await hub.mcp("--as", "a"), hub.bus("b")
    await host.call("status", about="before")
    assert (await host.call("status", room="nowhere", about="after"))["error"]["code"] == "room_not_found"
    assert [agent.about for agent in (await bus.agents()).agents] == ["before"]
