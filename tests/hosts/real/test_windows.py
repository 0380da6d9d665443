"""An agent in a window of each real host. Scenes share a window, since each is slow to start."""

import asyncio
import threading

import pytest

from tests.hosts.real.desk import PATIENCE
from tests.hosts.real.model import Fail, Shell, Use, obey, suggested
from tests.hosts.real.programs import PROGRAMS
from tests.hosts.real.scene import Peer, stays_silent, thinking
from tests.support.agents import until_state
from tests.support.rooms import bodies, member
from tests.support.waiting import until


async def test_an_idle_agent_is_woken_and_a_busy_one_is_told_at_its_next_tool_call(desk):
    window = await desk.open()
    peer = await Peer.of(desk, window)
    for _ in range(3):
        await peer.wakes(window)
    screen = await window.screen()
    assert "natsbus" in screen and "error" not in screen.lower()

    sent = threading.Event()

    def work(_):
        sent.wait(PATIENCE)
        told = yield Shell("true")
        read = yield suggested(told.text)
        yield Shell("true")
        return f"Worked, and read {bodies(read.result)[0]}."

    await window.start(work)
    body, position = await peer.write()
    await asyncio.sleep(0.5)  # the model is still thinking
    sent.set()
    await window.shows(f"Worked, and read {body}.")
    await stays_silent(desk)
    assert [len(request.notices) for request in desk.model.requests[position:]] == [1, 0, 0]
    assert not await peer.unread()

    think, may_end = thinking()
    await window.start(think)
    written = await peer.write()
    may_end.set()
    await peer.read_in(window, *written)
    await stays_silent(desk)


async def test_an_agent_is_woken_after_esc_and_after_an_api_error(desk):
    window = await desk.open()
    peer = await Peer.of(desk, window)

    async def presence_is(wanted):
        return ((await member(peer.bus, peer.room, peer.agent)).presence == "waiting") == wanted

    async def interrupt():
        desk.model.forget()
        await window.interrupt()
        if desk.program.name != "gemini":  # which tells no hook of it, and can be woken all the same
            await until_state(peer.bus, peer.agent, "idle")

    def wait(_):
        yield Use("wait", {"room": peer.room})

    await window.start(wait)
    await until(lambda: presence_is(True), PATIENCE)
    await interrupt()
    await peer.wakes(window)

    over = threading.Event()

    def read_or_work(request):
        return Shell("true") if request.pushed else suggested(request.notices[0])

    def read_and_think(request):
        yield read_or_work(request)
        over.wait(PATIENCE)

    desk.model.on_notice = read_and_think
    _, position = await peer.write()
    await until(lambda: desk.model.requests[position + 1 :], PATIENCE)
    await interrupt()
    over.set()
    desk.model.on_notice = obey
    await peer.wakes(window)

    def read_and_fail(request):
        yield read_or_work(request)
        yield Fail()

    desk.model.on_notice = read_and_fail
    await peer.write()
    await window.shows("A scripted failure")
    desk.model.on_notice = obey
    await peer.wakes(window)


async def test_mail_follows_the_window_through_a_compaction_a_new_conversation_and_a_restart(desk):
    window = await desk.open()
    peer = await Peer.of(desk, window)
    briefed = f"- {peer.room} (open)"

    await window.compact()
    if desk.program.name == "codex":
        # It reports the compaction only in the woken turn, where that may have swallowed the message.
        body, position = await peer.write()
        assert bodies((await desk.request(lambda request: request.holds(briefed), position)).pushed) == [body]
        await desk.request(lambda request: request.notices, position)
        await window.turn()
    assert (await peer.wakes(window)).holds(briefed) or desk.model.requests[-1].holds(briefed)

    await window.turn()
    await window.clear()
    told = await peer.wakes(window)
    assert not told.holds("Finished")

    await window.quit()
    body, position = await peer.write()
    await stays_silent(desk, position)
    window = await desk.open()
    if desk.program.name == "gemini":  # nothing can wake it before its first prompt, which brings the mail
        await until_state(peer.bus, peer.agent, "unreachable")
        await window.enter("Good morning", lambda: desk.model.requests[position:])
    told = await peer.read_in(window, body, position)
    assert told.holds(briefed) and not told.holds("I have read")
    await peer.wakes(window)


async def test_two_windows_in_one_folder_keep_their_own_mail_also_when_resumed(desk):
    first = await desk.open()
    one = await Peer.of(desk, first)
    second = await desk.open()
    await second.turn()
    await one.wakes(first)
    other = await Peer.of(desk, second)
    assert other.agent == f"{one.agent}-2"
    await one.wakes(first)
    await other.wakes(second)

    await first.quit()
    await second.quit()
    await one.write()
    resumed = await desk.resume()
    await resumed.shows("I have read")
    if desk.program.name == "gemini":
        await resumed.turn()
    told = await other.wakes(resumed)
    assert not told.holds(one.room)
    await stays_silent(desk)
    assert await one.unread() == 1


async def test_two_opencode_sessions_that_run_at_once_keep_their_own_names_and_mail(hub, desks):
    desk = await desks(hub, PROGRAMS["opencode"])
    window = await desk.open()
    one = await Peer.of(desk, window)
    second_has_joined, first_has_ended = threading.Event(), threading.Event()

    def work(_):
        second_has_joined.wait(PATIENCE)
        yield Use("send", {"room": one.room, "body": "from the first", "seen": 0})
        first_has_ended.set()
        return "Sent."

    await window.start(work)
    await window.clear()
    other = await Peer.of(desk, window)
    second_has_joined.set()
    assert other.agent == f"{one.agent}-2"
    assert [entry.sender for entry in (await one.bus.wait(one.room, timeout=PATIENCE)).entries] == [one.agent]

    await until(first_has_ended.is_set, PATIENCE)
    await one.write()
    await stays_silent(desk)
    await other.wakes(window)
    assert await one.unread() == 1


async def test_mail_in_the_moment_after_a_clear_goes_to_copilots_new_session(hub, desks):
    desk = await desks(hub, PROGRAMS["copilot"])
    window = await desk.open()
    peer = await Peer.of(desk, window)
    await peer.wakes(window)
    await window.turn()
    await window.clear()
    told = await peer.read_in(window, *await peer.write())
    assert not told.holds("Finished")


@pytest.mark.parametrize("name", ["codex", "gemini"])
async def test_an_installation_for_one_project_wakes_an_open_window_and_no_closed_one(hub, desks, name):
    desk = await desks(hub, PROGRAMS[name], "--project")
    window = await desk.open()
    peer = await Peer.of(desk, window)
    await peer.wakes(window)
    await window.enter(desk.program.quit, window.has_closed)
    await peer.write()
    await stays_silent(desk)
    assert await peer.unread() == 1
