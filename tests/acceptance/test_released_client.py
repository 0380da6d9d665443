"""A machine that still runs the released natsbus works with today's hub."""

import pytest

from tests.support.released import released_program
from tests.support.rooms import bodies


@pytest.mark.slow
async def test_a_released_client_holds_a_conversation_and_works_in_a_team(hub, machines, tmp_path):
    program = released_program(tmp_path / "released")
    laptop, new = hub.admit(machines("laptop")), hub.bus("new")
    where = await laptop.run("-c", "import natsbus; print(natsbus.__file__)", program=program[:3])
    assert where.out.startswith(str(tmp_path))
    old = await laptop.mcp("--as", "old", program=program)
    old.tools = []  # so that `next` is not checked against them: it may name a tool that came later

    room = (await old.call("open_room", subject="plan"))["room"]
    await old.call("join_room", room=room)
    sent = await old.call("send", room=room, body="Which port?", seen=0)
    await new.send(room, "8080", seen=(await new.join(room)).seen)
    heard = await old.call("wait", room=room, seen=sent["seen"])
    assert bodies(heard) == ["8080"]
    await old.call("vote", room=room, motion="close", seen=heard["seen"])
    await new.vote(room, "close", seen=(await new.wait(room)).seen)
    assert (await laptop.cli("status", room, program=program))["state"] == "closed"

    team = (await new.open("work", "pair")).room
    entry = (await new.task(team, "Build it")).task.role
    assert (await old.call("next_task", room=team, role=entry))["task"]["body"] == "Build it"
    await old.call("handoff", room=team, role=entry, message="Built", next_role="user")
    assert [task["body"] for task in (await laptop.cli("board", team, program=program))["needs_user"]] == [
        "Built"
    ]
