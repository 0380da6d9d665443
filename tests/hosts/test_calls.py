"""What an exchange costs agents in their windows: the tool calls, and what a typed prompt gives back."""

import asyncio
import json
import re

import pytest

from tests.hosts.test_pushing import Claude
from tests.support.rooms import bodies, gather_in, refused
from tests.support.waiting import until


class Counted(Claude):
    """It counts its model's calls, and follows each with the hook that its host would run."""

    calls = 0

    async def use(self, tool, **arguments):
        self.calls += 1
        result = await self.text_of(tool, arguments)
        assert await self.after_tool(result) == ""  # a notice would cost another call
        return json.loads(result)

    async def answer(self, reply):
        """Do only what the wake's `next` says. Gives the question."""
        prompt, page = await self.pushed()
        await self.fire("UserPromptSubmit", prompt=prompt)
        written = re.fullmatch(r"Reply: send\((.*)\)", page["next"])[1]
        arguments = json.loads("{" + re.sub(r"(\w+)=", r'"\1":', written) + "}")
        await self.use("send", **arguments | {"body": reply})
        assert await self.stop() == ""
        return page["entries"][0]


async def window_of(hub, machines, name):
    machine = hub.admit(machines(name))
    machine.cwd = machine.cwd / name  # which its agent is named after
    machine.cwd.mkdir()
    window = Counted(machine)
    machine.configure(approve="files")
    await window.open()
    await window.stop()
    await until(lambda: is_idle(hub, name))
    return window


async def is_idle(hub, name):
    return any(row.name.startswith(name) and row.state == "idle" for row in (await hub.bus().agents()).agents)


async def is_read(bus, room):
    """Whether the hook of a push's prompt has run, which moves the cursor once the turn has ended."""
    return any(member.name != bus.name and member.unread < 20 for member in (await bus.status(room)).members)


@pytest.mark.slow
async def test_a_question_with_a_file_takes_two_calls_and_a_brief_to_two_agents_three(hub, machines):
    windows = front, web, mobile = await asyncio.gather(
        *(window_of(hub, machines, name) for name in ("front", "web", "mobile"))
    )
    (front.project / "trace.txt").write_text("KeyError: name")
    await front.fire("UserPromptSubmit", prompt="Ask web why this fails")
    answered, question = await asyncio.gather(
        front.use("ask", to="web", body="Why?", files=["trace.txt"]), web.answer("It was renamed")
    )
    assert (question["files"][0]["text"], bodies(answered)) == ("KeyError: name", ["It was renamed"])
    assert sum(window.calls for window in windows) == 2

    room, _ = await gather_in(hub, "opener")
    for arguments in ({"to": ["web", "mobile"]}, {"to": "web,mobile", "room": room}):
        before = sum(window.calls for window in windows)
        answered, *_ = await asyncio.gather(
            front.use("ask", body="Ready?", **arguments), web.answer("w"), mobile.answer("m")
        )
        assert [bodies(row) for row in answered["answers"]] == [["w"], ["m"]]
        assert sum(window.calls for window in windows) - before == 3
        assert (await front.call("inbox"))["rooms"] == []

    sent = await front.use("send", room=room, body="Thanks", to="opener", seen=answered["seen"])
    assert "end your turn" in sent["next"] and "wait(" not in sent["next"]


async def test_a_typed_prompt_starts_the_count_again_and_a_peers_message_does_not(hub, machines):
    window, script = await window_of(hub, machines, "web"), hub.bus("script")
    for _ in range(20):
        room = (await script.ask("web", "Again?", timeout=0)).room
    prompt, _ = await window.pushed()
    await window.fire("UserPromptSubmit", prompt=prompt)
    await window.stop()
    await until(lambda: is_read(script, room))
    with refused("cap_reached"):
        await script.ask("web", "Again?", timeout=0)
    await window.fire("UserPromptSubmit", prompt="Carry on with the script")

    async def is_lifted():
        return (await script.status(room)).hard_cap == 40

    await until(is_lifted)
    assert (await script.ask("web", "Again?", timeout=0)).room == room


async def test_a_notice_says_when_its_seen_has_passed_entries_for_others(hub, machines):
    window = await window_of(hub, machines, "web")
    room, a, _ = await gather_in(hub, "a", "b")
    window.describe(status="busy")
    name = (await window.call("join_room", room=room))["name"]
    await a.send(room, "for b", to="b")
    await a.send(room, "for web", to=name)
    notice = await until(window.after_tool)
    assert "seen=1" in notice and "addressed to others" in notice
    heard = await window.use("wait", room=room, seen=1)
    assert "Reply:" not in heard["next"]
    await a.send(room, "for web again", to=name)
    assert "others" not in await until(window.after_tool)
