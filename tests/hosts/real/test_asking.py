"""Agents in real hosts on two machines ask each other by name."""

import pytest

from tests.hosts.real.model import Use, read_mail
from tests.hosts.real.programs import VARIANTS
from tests.hosts.real.scene import PUSHED_TO, stays_silent
from tests.support.agents import until_state
from tests.support.rooms import bodies


def answer(request):
    read = yield from read_mail(request)
    yield Use("send", {"room": read["room"], "body": f"Answer to {bodies(read)[0]}", "seen": read["seen"]})
    return "I have answered."


@pytest.mark.parametrize(
    ("asking", "asked"),
    [("claude", "codex"), ("codex", "claude"), ("copilot", "opencode"), ("gemini", "claude-auto")],
)
async def test_an_idle_agent_that_has_made_no_call_is_asked_and_answers_in_the_fewest_calls(
    hub, machines, desks, asking, asked
):
    laptop = hub.admit(machines("laptop"))
    laptop.cwd = laptop.cwd.rename(laptop.cwd.with_name("backend"))
    front, back = await desks(hub, VARIANTS[asking]), await desks(laptop, VARIANTS[asked])
    window, other_window = await front.open(), await back.open()
    back.model.on_notice = answer
    onlooker = hub.bus()
    (name,) = back.names()
    await until_state(onlooker, name, "idle")
    listed = next(agent for agent in (await onlooker.agents()).agents if agent.name == name)
    assert (listed.machine, listed.host, listed.repository, listed.branch) == (
        "laptop",
        back.program.name,
        "backend",
        "main",
    )

    _, answered = await window.turn(Use("ask", {"to": "backend", "body": "which key?"}))
    assert bodies(answered.result) == ["Answer to which key?"]
    await other_window.shows("I have answered.")
    await stays_silent(front)
    steps = [request.answer for desk in (front, back) for request in desk.model.requests]
    calls = ["ask", "send"] if back.program.name in PUSHED_TO else ["ask", "wait", "send"]
    assert [step.tool for step in steps if isinstance(step, Use)] == calls
    assert len(steps) == len(calls) + 2
    assert not any(row.unread for row in (await onlooker.status(answered.result["room"])).members)

    await other_window.quit()
    await until_state(onlooker, name, "offline")
