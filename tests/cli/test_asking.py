"""`natsbus ask` as a person types it at a terminal."""

import json
import os
import signal

import pytest

from tests.hosts import windows
from tests.support.agents import state_of, until_state
from tests.support.runners import SHOUT, held, started
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def terminal():
    screen, terminal = os.openpty()
    with os.fdopen(screen) as lines, os.fdopen(terminal, "w") as stdout:
        yield lines, stdout


@pytest.fixture
def typed(hub, terminal):
    async def ask(*arguments):
        lines, stdout = terminal
        process = await hub.spawn("ask", *arguments, "--json", stdout=stdout)
        _, err = await process.communicate()
        assert b"Traceback" not in err, err.decode()
        return json.loads(lines.readline())

    return ask


async def test_a_person_does_not_ask_under_the_name_of_the_agent_in_that_folder(hub, typed):
    await hub.run("offer", "shout", "--", *SHOUT)
    alone = (await typed("shout", "one"))["entries"][0]["to"]
    window = windows.Claude(hub)
    await window.open()
    assert (await window.call("status"))["name"] == alone
    await until(lambda: state_of(hub.bus(), alone))
    assert (await typed("shout", "two"))["entries"][0]["to"] == f"{alone}-0"
    assert (await typed("shout", "three", "--as", "ann"))["entries"][0]["to"] == "ann"
    assert (await typed(alone, "Are you there?", "--timeout", 0))["to"] == alone


async def test_a_persons_follow_ups_do_not_count_as_unwatched_and_a_scripts_do(hub, typed):
    await hub.run("offer", "shout", "--", *SHOUT)
    for _ in range(5):
        assert not (await typed("shout", "more"))["surface_to_user"]
    assert not (await hub.bus().needs()).needs
    answers = [await hub.cli("ask", "shout", "more") for _ in range(5)]
    assert answers[-1]["surface_to_user"]


async def test_a_person_is_told_what_to_do_about_a_failed_or_paused_offer(hub, typed):
    await hub.run("offer", "broken", "--", "false")
    for _ in range(3):
        assert "Mend that, and ask again" in (await typed("broken", "Hello?"))["next"]
    await until_state(hub.bus(), "broken", "paused")
    assert "`natsbus offer broken --resume`" in (await typed("broken", "Hello?"))["next"]


async def test_a_long_wait_says_how_to_get_the_answer_after_ctrl_c(hub, terminal):
    gate = hub.cwd / "gate"
    await hub.run("offer", "echo", "--", *held(gate))
    process = await hub.spawn("ask", "echo", "Late.", stdout=terminal[1])
    _, *poll = (await process.stderr.readline()).decode().split("`")[1].split()
    await started(gate)
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 130
    gate.touch()
    assert "Late." in (await hub.run(*poll)).out
